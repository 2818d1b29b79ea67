"""A run on a fixed set: every case of the source, replayed until the verdict on them is settled."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from whatifd.experiment.accepted import load_shipped
from whatifd.experiment.after_harm import RunAfterHarm, runs_counted, with_control
from whatifd.experiment.looks import Looks
from whatifd.experiment.results import CaseResults
from whatifd.experiment.run import Evidence, may_ship
from whatifd.experiment.task import Task
from whatifd.experiment.undone import Undone, find_undone
from whatifd.replay.case import Case
from whatifd.store.repeats import RunScores
from whatifd.verdict.facts import CohortPlan
from whatifd.verdict.fixed_set.schedule import CASE_SIZES, rounds_for
from whatifd.verdict.outcome import CaseKey


class FixedLooks(Looks):
    """One look, at every case."""

    def first(self) -> list[Task]:
        tasks = []
        for cohort, traces in self.selection.take_all().items():
            results = [self.unplayed(case) for cases in traces for case in cases]
            self.plans[cohort] = CohortPlan((len(traces),), ran_out=True)
            self.results += results
            first = rounds_for(len(results) or 1, self.config.target.repeats)[0]
            tasks += [self.session.plan_repeats(result, self.variants, first) for result in results]
        return tasks

    def unplayed(self, case: Case) -> CaseResults:
        return with_control(super().unplayed(case))


@dataclass(kw_only=True)
class FixedSetRun(RunAfterHarm):
    """It has no probes, since the source has no other traces."""

    _looks_type = FixedLooks
    _undone: Undone | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._shipped = load_shipped(self.config.folder)  # Fail on a damaged file before paying.

    @property
    def is_probed(self) -> bool:
        return False

    def next_tasks(self) -> list[Task] | None:
        wanted = self._if_checked().decide().repeats
        # Repeats, since a recheck would let a reworded tool call pass.
        results = [result for result in self.looks.results if result.key in wanted]
        return [
            self.session.plan_repeats(each, self.looks.variants, wanted[each.key]) for each in results
        ] or None

    def evidence(self) -> Evidence:
        found = super().evidence()
        facts = replace(found.facts, fixed_set={pair.key: len(pair.candidate) for pair in found.pairs})
        if self._undone and self._undone.is_harm:
            facts = replace(facts, harm=[*facts.harm, self._undone.finding])
        elif self._undone:
            facts = replace(facts, findings=[*facts.findings, self._undone.finding])
        return replace(found, facts=facts)

    async def probe(self) -> bool:
        """Look for a fix that the change undoes. That lifts no block, so nothing more is to be settled."""
        if may_ship((evidence := self._if_checked()).decide()):
            self._undone = await find_undone(self.session, self.arms, self._shipped, evidence)
        return False

    def _repeats_after_harm(self, runs: Sequence[RunScores], evidence: Evidence) -> dict[CaseKey, int]:
        """A few passes in a row can clear a case that often fails, so one that fell gets more."""
        sizes, wanted = Counter(pair.case.cohort for pair in evidence.pairs), {}
        doubted = self.earlier.cases_in_doubt(runs, evidence.own, evidence.pairs)
        for pair in evidence.pairs:
            rounds = rounds_for(sizes[pair.case.cohort], self.config.target.repeats)
            least = rounds[min(runs_counted(self.earlier.of_this_work(runs)), len(rounds) - 1)]
            wanted[pair.key] = max(least, CASE_SIZES[-2]) if pair.key in doubted else least
        return wanted
