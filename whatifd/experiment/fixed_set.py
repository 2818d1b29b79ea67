"""A run on a fixed set: every case of the source, replayed until the verdict on them is settled."""

from dataclasses import dataclass, replace

from whatifd.experiment.results import Attempt, CaseResults
from whatifd.experiment.run import Evidence, Run
from whatifd.experiment.task import Task, reference_of
from whatifd.replay.case import Case
from whatifd.verdict.facts import CohortPlan
from whatifd.verdict.fixed_set.schedule import rounds_for


@dataclass(kw_only=True)
class FixedSetRun(Run):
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

    def _unplayed(self, case: Case) -> CaseResults:
        """A case that the baseline run lacks is held to its recording, so that it too is judged."""
        result = super()._unplayed(case)
        if result.is_new and (reference := reference_of(case)):
            recorded = Attempt(reference)
            return CaseResults(case, recorded, {"control": [recorded]})
        return result
