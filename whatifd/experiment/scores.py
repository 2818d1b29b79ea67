"""What a session found: scores by case, variant, repeat and metric."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from whatifd.base.usage import Usage
from whatifd.config import Config
from whatifd.experiment.evidence import arm_stats, failures_of
from whatifd.experiment.results import CaseResults, Pair
from whatifd.experiment.suite import Suite
from whatifd.replay.variant import Variant
from whatifd.verdict.facts import Facts
from whatifd.verdict.records import Finding

NOT_CHECKED = Finding(
    code="run_not_finished",
    severity="blocks_ship",
    message="This run was not taken to its end, so it has not passed all the checks that Ship needs.",
    fix="For a verdict on this change, run whatifd fork.",
)


@dataclass
class Scores:
    """`results` has an entry for each case. Scores are no verdict: that takes a `Run`."""

    config: Config
    results: list[CaseResults] = field(default_factory=list)

    def pairs(self, control: Variant, candidate: Variant) -> list[Pair]:
        return [result.pair(control.name, candidate.name) for result in self.results]

    def facts(self, pairs: Sequence[Pair], suite: Suite) -> Facts:
        """The config's limits, and what these results tell. A `Run` replaces the finding with its checks."""
        config, traces, used = self.config, suite.traces, _full_price(pairs)
        return Facts(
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
            findings=[NOT_CHECKED],
        )


def _full_price(results: Sequence[Pair]) -> Usage:
    """What the results cost when they were made, in this run or an earlier one."""
    attempts = [attempt for result in results for _, attempt in result.attempts()]
    grades = {id(grade): grade.usage for attempt in attempts for grade in attempt.grades.values()}
    replays = (used for a in attempts if a.replay for used in (a.replay.usage, a.replay.user_usage) if used)
    return sum([*grades.values(), *replays], Usage())
