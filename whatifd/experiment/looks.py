"""A run's cases, taken look by look, and the replays that each step needs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from whatifd.base.faults import Fault
from whatifd.experiment.arms import Arms
from whatifd.experiment.features import EarlierScores
from whatifd.experiment.results import Attempt, CaseResults, Pair
from whatifd.experiment.revisit import visits
from whatifd.experiment.selection import Selection
from whatifd.experiment.session import Session
from whatifd.experiment.task import Task, reference_of
from whatifd.replay.case import Case, Replay
from whatifd.replay.variant import Variant
from whatifd.verdict.facts import CohortPlan, Facts
from whatifd.verdict.outcome import Arm, CaseKey
from whatifd.verdict.schedule import plan_for, with_revisit

_NO_RECORDING = Fault(kind="unknown", code="no_recording", summary="no recorded output or expected answer")


@dataclass
class Looks:
    """It decides nothing: a `Run` says which step comes next.

    `limits` is what the run is held to. `further_turns` are the cases that a revisit added, and `revisited`
    has the repeats that it gave each case.
    """

    session: Session
    arms: Arms
    selection: Selection
    earlier_scores: EarlierScores | None
    limits: Facts

    def __post_init__(self) -> None:
        self.config = self.arms.config
        self.variants = self.arms.variant("control"), self.arms.variant("candidate")
        self.results: list[CaseResults] = []
        self.plans: dict[str, CohortPlan] = {}
        self.further_turns: set[CaseKey] = set()
        self.revisited: dict[CaseKey, int] = {}

    def pair(self, result: CaseResults) -> Pair:
        return result.pair(*(variant.name for variant in self.variants))

    def first(self) -> list[Task]:
        tasks = []
        for cohort, limits in self.config.cohorts.items():
            self.selection.take(cohort, limits.limit)
            matched = self.selection.origin.matched.get(cohort, self.selection.listed.get(cohort))
            plan = plan_for(cohort, limits.limit, limits.max_limit, matched, self.limits)
            tasks += self.take(cohort, plan)
        return tasks

    async def finish(self, tasks: Sequence[Task]) -> None:
        await self.session.finish(tasks)

    def take(self, cohort: str, plan: CohortPlan) -> list[Task]:
        """The new work of one look. Where the traces run out, only a revisit can follow."""
        if plan.is_revisit:
            self.plans[cohort] = plan
            return self._revisit(cohort, plan.sizes[-1])
        traces = self.selection.take(cohort, plan.sizes[plan.look])
        done = plan.sizes[plan.look - 1] if plan.look else 0
        if plan.look and len(traces) == done:
            plan = CohortPlan(plan.sizes[: plan.look], plan.look - 1, plan.earlier[:-1], ran_out=True)
        elif len(traces) < plan.sizes[plan.look]:
            plan = CohortPlan((*plan.sizes[: plan.look], len(traces)), plan.look, plan.earlier, ran_out=True)
        elif len(traces) == self.selection.origin.matched.get(cohort):
            plan = replace(plan, ran_out=True)
        if plan.ran_out and not plan.can_grow and cohort in self.config.cohorts:
            plan = with_revisit(cohort, plan, self.config.cohorts[cohort].max_limit, self.limits)
        self.plans[cohort] = plan
        results = [self._added(case, cohort) for cases in traces[done:] for case in cases]
        return [self.session.plan(result, self.variants) for result in results]

    def _revisit(self, cohort: str, size: int) -> list[Task]:
        tasks, results = [], [result for result in self.results if result.case.cohort == cohort]
        for visit in list(visits(self.selection, results, size)):
            result = visit.result or self._added(visit.case, cohort)
            self.revisited[result.key] = repeats = visit.times * self.config.target.repeats
            if not visit.result:
                self.further_turns.add(result.key)
            tasks.append(self.session.plan_repeats(result, self.variants, repeats))
        return tasks

    def _added(self, case: Case, cohort: str) -> CaseResults:
        result = self.unplayed(case)
        result.recording_can_wait = cohort == "baseline" and self.arms.spare_recordings
        self.results.append(result)
        return result

    def score_recordings(self, cases: Collection[CaseKey]) -> list[Task]:
        results = [result for result in self.results if result.key in cases]
        for result in results:
            result.recording_can_wait = False
        return [self.session.plan(result, self.variants) for result in results]

    def unplayed(self, case: Case) -> CaseResults:
        """The case's results before any replay. A control that is not replayed is among them."""
        choice, reference = self.arms.choice, reference_of(case)
        if self.earlier_scores:
            attempts = self.earlier_scores.attempts(case)
            return CaseResults(case, repeats={"control": attempts or [Attempt()]}, is_new=attempts is None)
        if choice.is_replayed or (reference is None and choice.mode == "baseline"):
            return CaseResults.of(case)
        recorded = Attempt(reference, None if reference else Replay(fault=_NO_RECORDING))
        return CaseResults(case, recorded, {"control": [recorded] * self.config.target.repeats})

    def repeat(self, wanted: Mapping[CaseKey, int]) -> list[Task]:
        """Bring the cases that have fewer repeats up to those numbers."""
        return [
            self.session.plan_repeats(result, self.variants, wanted[result.key])
            for result in self.results
            if result.key in wanted and len(self.pair(result).candidate) < wanted[result.key]
        ]

    def recheck(self, wanted: Iterable[tuple[CaseKey, Arm]]) -> list[Task]:
        variants: defaultdict[CaseKey, list[Variant]] = defaultdict(list)
        for key, arm in wanted:
            variants[key].append(self.arms.variant(arm))
        return [
            self.session.plan_rechecks(result, variants[result.key])
            for result in self.results
            if result.key in variants
        ]
