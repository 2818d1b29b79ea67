"""A run on a fixed set: every case of the source, replayed until the verdict on them is settled."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from whatifd.experiment.after_harm import RunAfterHarm, runs_counted, with_control
from whatifd.experiment.base_change import BASE_REPEATS, base_candidate
from whatifd.experiment.looks import Looks
from whatifd.experiment.results import Attempt, CaseResults
from whatifd.experiment.run import Evidence, may_ship
from whatifd.experiment.suite import Suite
from whatifd.experiment.task import Task
from whatifd.replay.case import Case
from whatifd.replay.variant import UnreplayableError, Variant
from whatifd.store.repeats import RunScores
from whatifd.traces.matching import FAILING_BELOW
from whatifd.traces.trace import MUST_PASS
from whatifd.verdict.facts import CohortPlan
from whatifd.verdict.fixed_set.schedule import CASE_SIZES, rounds_for
from whatifd.verdict.fixed_set.trial import must_pass
from whatifd.verdict.outcome import CaseKey, Missing, Outcome

# The base commit's change has fixed a case if it passes this share of the replays.
_FIXED_SHARE = 0.75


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
    _fixed_at_base: set[CaseKey] = field(default_factory=set, init=False)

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
        made = {pair.key: len(pair.candidate) for pair in found.pairs}
        outcomes = list(map(self._tagged, found.outcomes))
        return replace(found, outcomes=outcomes, facts=replace(found.facts, fixed_set=made))

    async def probe(self) -> bool:
        """Find the fixes that the change undoes. The control lacks them too, being the recorded request."""
        if self.config.target.runs_users_code or not may_ship((evidence := self._if_checked()).decide()):
            return False
        cases = [
            pair.case
            for pair, outcome in zip(evidence.pairs, evidence.outcomes, strict=True)
            if not must_pass(outcome)
            and _share_passing(outcome.scores.candidate) < 1
            and _share_passing(outcome.scores.control) <= 0.5
        ]
        if not (cases and (base := base_candidate(self.arms))):
            return False
        results = [CaseResults(case) for case in cases if self._can_replay(base, case)]
        for count, least in zip(BASE_REPEATS, (1 / BASE_REPEATS[0], _FIXED_SHARE), strict=True):
            await self.session.finish([self.session.plan_repeats(each, [base], count) for each in results])
            results = [
                each for each in results if self._passes(each.repeats[base.name], evidence.suite) >= least
            ]
        self._fixed_at_base = {each.key for each in results}
        return bool(results)

    def _can_replay(self, variant: Variant, case: Case) -> bool:
        with suppress(UnreplayableError):
            self.session.runner(variant).job(case)
            return True
        return False

    def _passes(self, attempts: Sequence[Attempt], suite: Suite) -> float:
        """A score that is unknown counts as a pass, so that an outage hides no fix."""
        return _share_passing([1 if (s := suite.score(each)) is Missing.UNKNOWN else s for each in attempts])

    def _tagged(self, outcome: Outcome) -> Outcome:
        is_fixed = outcome.key in self._fixed_at_base
        return replace(outcome, slices=(*outcome.slices, f"tag:{MUST_PASS}")) if is_fixed else outcome

    def _repeats_after_harm(self, runs: Sequence[RunScores], evidence: Evidence) -> dict[CaseKey, int]:
        """A few passes in a row can clear a case that often fails, so one that fell gets more."""
        sizes, wanted = Counter(pair.case.cohort for pair in evidence.pairs), {}
        doubted = self.earlier.cases_in_doubt(runs, evidence.own, evidence.pairs)
        for pair in evidence.pairs:
            rounds = rounds_for(sizes[pair.case.cohort], self.config.target.repeats)
            least = rounds[min(runs_counted(self.earlier.of_this_work(runs)), len(rounds) - 1)]
            wanted[pair.key] = max(least, CASE_SIZES[-2]) if pair.key in doubted else least
        return wanted


def _share_passing(scores: Sequence[float | Missing]) -> float:
    return sum(not isinstance(score, Missing) and score >= FAILING_BELOW for score in scores) / len(scores)
