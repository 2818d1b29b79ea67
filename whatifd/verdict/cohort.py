"""One cohort's outcomes, assessed on the suite score and on each metric."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from zlib import crc32

import numpy as np

from whatifd.base.estimate import TOLERANCE
from whatifd.stats import Sample, numbered
from whatifd.stats.intervals import Integers
from whatifd.stats.saddlepoint import Floats
from whatifd.verdict.assess import Assessment, Standing, State
from whatifd.verdict.facts import Facts
from whatifd.verdict.groups import groups_of
from whatifd.verdict.levels import levels_for
from whatifd.verdict.outcome import Arm, ArmScores, Missing, Outcome
from whatifd.verdict.rules import NoHarm, Rescue, Rule
from whatifd.verdict.table import Table

_UNSCORED = ArmScores(recorded=None, control=(Missing.UNKNOWN,), candidate=(Missing.UNKNOWN,))


class Cohort:
    """A cohort at one look. `suite`, `metrics` and `gates` are its assessments."""

    def __init__(self, name: str, outcomes: Sequence[Outcome], facts: Facts) -> None:
        # In an order of their own, so that a choice among cases is fair and does not follow the caller's.
        outcomes = sorted(outcomes, key=_shuffled)
        self.name, self.outcomes, self.facts = name, outcomes, facts
        self.plan = facts.plan(name)
        self.groups = groups_of(outcomes, facts.reached)
        has_groups = bool(self.groups) or facts.is_probed
        self.levels = levels_for(
            facts.policy,
            self.plan.sizes,
            len(facts.gates),
            has_groups=has_groups,
            rivals=facts.rivals,
            only_for_harm=sum(look.only_for_harm for look in self.plan.earlier),
        )
        self.clusters = numbered(outcome.cluster for outcome in outcomes)
        self._weights = np.array([outcome.weight for outcome in outcomes], dtype=float)
        self._causes = {row: outcome.causes for row, outcome in enumerate(outcomes) if outcome.causes}
        self._turns = None
        if any(outcome.step for outcome in outcomes):
            self._turns = numbered((outcome.trace_id, outcome.turn) for outcome in outcomes)
        self._own_repeats = None
        if facts.own_repeats is not None:
            self._own_repeats = np.array([facts.revisited.get(o.key, facts.own_repeats) for o in outcomes])
        self.table = self._table([outcome.scores for outcome in outcomes])
        self.suite = self._assess(self.table, Rescue if name == "failure" else NoHarm)
        self.metrics = {
            metric.name: self._assess(self._metric_table(metric.name), NoHarm)
            for metric in (facts.metrics if len(facts.metrics) > 1 else ())
        }
        self.gates = {name: self.metrics[name] for name in facts.gates}

    @cached_property
    def traces(self) -> int:
        return len({outcome.trace_id for outcome in self.outcomes})

    @cached_property
    def is_only_for_harm(self) -> bool:
        """Whether this is an early look at a small source, whose clusters could not pass if every case tied.

        No score has a say in that, so its share of the budget for a pass can go to the later looks.
        """
        plan = self.plan
        is_early = plan.has_revisit and plan.has_more_traces and self.name == "baseline"
        if not (is_early and self.outcomes and all(look.only_for_harm for look in plan.earlier)):
            return False
        ties = Sample.of(np.zeros(len(self.outcomes)), self.clusters, self._weights)
        return not ties.above(-self.facts.policy.critical_mean_drop, self.levels.ship)

    @cached_property
    def usable_units(self) -> int:
        return int(np.count_nonzero(np.bincount(self.clusters[self.table.usable])))

    @cached_property
    def state(self) -> State:
        return self._state(self.suite.standing, [gate.standing for gate in self.gates.values()])

    @property
    def rechecks(self) -> list[tuple[Outcome, Arm]]:
        deciding = [self.suite, *(self.gates.values() if self.name == "baseline" else ())]
        arms: tuple[Arm, Arm] = ("control", "candidate")
        wanted = np.any([assessment.rechecks for assessment in deciding], axis=0)
        return [(self.outcomes[row], arms[arm]) for arm, row in np.argwhere(wanted).tolist()]

    @cached_property
    def copies_once(self) -> tuple[Integers, Floats] | None:
        """Clusters and weights in which those that hold the same conversations are one, if any do."""
        if not any(outcome.content for outcome in self.outcomes):
            return None
        contents = defaultdict(set)
        for outcome in self.outcomes:
            contents[outcome.cluster].add(outcome.content or outcome.trace_id)
        labels = {cluster: frozenset(held) for cluster, held in contents.items()}
        copies = Counter(labels.values())
        if len(copies) == len(labels):
            return None
        each = [labels[outcome.cluster] for outcome in self.outcomes]
        return numbered(each), self._weights / [copies[label] for label in each]

    def state_at(self, growth: float) -> State:
        """The state that `growth` times as many cases like these would give."""
        gates = [gate.standing_at(growth) for gate in self.gates.values()]
        return self._state(self.suite.standing_at(growth), gates)

    def lets_through(self, gate: Standing) -> bool:
        """In the failure cohort a gate has only not to fall, since the change need not raise it."""
        if self.name == "failure":
            limit = -self.facts.policy.max_slice_drop - TOLERANCE
            fell_far = gate.rule.has_cases and gate.rule.delta.mean < limit
            return not fell_far and gate.state != "harmed" and gate.code != "worse_than_recordings"
        return gate.state == "passes"

    @cached_property
    def open_standings(self) -> list[tuple[str | None, Standing]]:
        """Whatever keeps the cohort from passing, with its gate's name, or `None` for the suite score."""
        suite = [] if self.suite.standing.state == "passes" else [(None, self.suite.standing)]
        gates = [(name, gate.standing) for name, gate in self.gates.items()]
        return [*suite, *(gate for gate in gates if not self.lets_through(gate[1]))]

    def _state(self, suite: Standing, gates: list[Standing]) -> State:
        if any(standing.state == "harmed" for standing in (suite, *gates)):
            return "harmed"
        return "passes" if suite.state == "passes" and all(map(self.lets_through, gates)) else "undecided"

    def assessment(self, gate: str | None) -> Assessment:
        return self.suite if gate is None else self.gates[gate]

    def _assess(self, table: Table, kind: type[Rule]) -> Assessment:
        if self.facts.control.mode in ("recorded", "baseline"):
            table = table.without_recorded()
        return Assessment(
            table,
            kind,
            self.facts,
            self.levels,
            self.copies_once,
            self._turns,
            self._own_repeats,
            may_pass=not self.is_only_for_harm,
        )

    def _metric_table(self, name: str) -> Table:
        return self._table([(o.metrics or {}).get(name, _UNSCORED) for o in self.outcomes])

    def _table(self, scores: Sequence[ArmScores]) -> Table:
        return Table.of(scores, self.clusters, self._weights, self._causes)


def _shuffled(outcome: Outcome) -> tuple[int, str, int, int]:
    return (
        crc32(outcome.trace_id.encode(errors="replace")),
        outcome.trace_id,
        outcome.turn or 0,
        outcome.step or 0,
    )
