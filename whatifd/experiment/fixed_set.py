"""A run on a fixed set: every case of the source, replayed until the verdict on them is settled."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from whatifd.experiment.after_harm import RunAfterHarm, runs_counted, with_control
from whatifd.experiment.results import CaseResults
from whatifd.experiment.run import Evidence
from whatifd.experiment.task import Task
from whatifd.replay.case import Case
from whatifd.store.repeats import RunScores
from whatifd.verdict.facts import CohortPlan
from whatifd.verdict.fixed_set.schedule import CASE_SIZES, rounds_for
from whatifd.verdict.outcome import CaseKey


@dataclass(kw_only=True)
class FixedSetRun(RunAfterHarm):
    """It has no probes, since the source has no other traces."""

    @property
    def is_probed(self) -> bool:
        return False

    def first_look(self) -> list[Task]:
        tasks = []
        for cohort, traces in self.selection.take_all().items():
            results = [self._unplayed(case) for cases in traces for case in cases]
            self.plans[cohort] = CohortPlan((len(traces),), ran_out=True)
            self.scores.results += results
            first = rounds_for(len(results) or 1, self.config.target.repeats)[0]
            tasks += [self.session.plan_repeats(result, self._variants, first) for result in results]
        return tasks

    def next_tasks(self) -> list[Task] | None:
        wanted = self._if_checked().decide().repeats
        # Repeats, since a recheck would let a reworded tool call pass.
        results = [result for result in self.scores.results if result.key in wanted]
        return [self.session.plan_repeats(each, self._variants, wanted[each.key]) for each in results] or None

    def evidence(self) -> Evidence:
        found = super().evidence()
        made = {pair.key: len(pair.candidate) for pair in found.pairs}
        return replace(found, facts=replace(found.facts, fixed_set=made))

    def _repeats_after_harm(self, runs: Sequence[RunScores], evidence: Evidence) -> dict[CaseKey, int]:
        """A few passes in a row can clear a case that often fails, so one that fell gets more."""
        sizes, wanted = Counter(pair.case.cohort for pair in evidence.pairs), {}
        doubted = self.earlier.cases_in_doubt(runs, evidence.own, evidence.pairs)
        for pair in evidence.pairs:
            rounds = rounds_for(sizes[pair.case.cohort], self.config.target.repeats)
            least = rounds[min(runs_counted(runs), len(rounds) - 1)]
            wanted[pair.key] = max(least, CASE_SIZES[-2]) if pair.key in doubted else least
        return wanted

    def _unplayed(self, case: Case) -> CaseResults:
        return with_control(super()._unplayed(case))
