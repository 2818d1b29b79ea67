"""What a session found: scores by case, variant, repeat and metric."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from whatifd.base.usage import Usage
from whatifd.config import Config
from whatifd.experiment.evidence import arm_stats, failures_of
from whatifd.experiment.results import CaseResults, Pair
from whatifd.experiment.suite import Suite
from whatifd.replay.variant import Variant
from whatifd.verdict.facts import Facts
from whatifd.verdict.outcome import Outcome


class Paired(NamedTuple):
    """The arguments of `decide`."""

    outcomes: list[Outcome]
    facts: Facts


@dataclass
class Scores:
    """`results` has an entry for each case."""

    config: Config
    results: list[CaseResults] = field(default_factory=list)

    def pairs(self, control: Variant, candidate: Variant) -> list[Pair]:
        return [result.pair(control.name, candidate.name) for result in self.results]

    def pair(self, control: Variant, candidate: Variant) -> Paired:
        """The two variants' scores, with the config's limits and what else these results tell."""
        pairs = self.pairs(control, candidate)
        return self.paired(pairs, Suite(self.config, pairs))

    def paired(self, pairs: Sequence[Pair], suite: Suite) -> Paired:
        config, traces, used = self.config, suite.traces, _full_price(pairs)
        facts = Facts(
            shape=config.experiment_shape,
            policy=config.decision,
            floor=config.trust_floor,
            seed=config.selection.seed,
            metrics=suite.metrics,
            arms=list(arm_stats(pairs)),
            failures=list(failures_of(pairs)),
            tagged_failures=sum(trace.cohort == "baseline" and "failure" in trace.tags for trace in traces),
            cost_per_trace_usd=used.cost_usd and used.cost_usd / len(traces),
            calls_per_trace=used.model_calls / len(traces),
            accepts_gap=config.control.accept_gap,
        )
        return Paired([suite.outcome(pair) for pair in pairs], facts)


def _full_price(results: Sequence[Pair]) -> Usage:
    """What the results cost when they were made, in this run or an earlier one."""
    attempts = [attempt for result in results for _, attempt in result.attempts()]
    grades = {id(grade): grade.usage for attempt in attempts for grade in attempt.grades.values()}
    return sum(
        [*grades.values(), *(a.replay.usage for a in attempts if a.replay and a.replay.usage)], Usage()
    )
