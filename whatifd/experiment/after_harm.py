"""A run that follows one which saw harm, when something has been edited since, or the store is not read.

The edit may be a mend, or may have nothing to do with the harm. Only replays can tell which, so a pass
must hold on more of them. Otherwise any edit would be a fresh chance for the harm to pass by luck.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import ceil

import numpy as np

from whatifd.base.estimate import TOLERANCE
from whatifd.experiment.earlier_findings import FALLS_GONE, harm_remains, more_repeats_note
from whatifd.experiment.other_cases import move_of
from whatifd.experiment.results import Attempt, CaseResults, Pair
from whatifd.experiment.run import Evidence, Run, may_ship
from whatifd.experiment.suite import Suite
from whatifd.experiment.task import Task, reference_of
from whatifd.replay.case import Case
from whatifd.stats.flips import flip_chance
from whatifd.store.repeats import Fall, RunScores
from whatifd.verdict.outcome import CaseKey
from whatifd.verdict.records import Finding

_MOST_RUNS, _PAIRS, _BEYOND_CHANCE = 3, 24, 0.01
# Clear of the earlier run's repeats. Those picked the case, and the store would give them again.
_FIRST_REPEAT = 1000


def runs_counted(runs: Sequence[RunScores]) -> int:
    """Each adds as many repeats again."""
    return min(len(runs), _MOST_RUNS)


def most_retries(runs: Sequence[RunScores]) -> int:
    """The most pairs of replays that go to the cases which fell in those runs and which this one lacks."""
    return 2 * _PAIRS * runs_counted(runs)


def with_control(result: CaseResults) -> CaseResults:
    """A case that the baseline run lacks is judged too: by its recording, or else against a replay."""
    if not result.is_new:
        return result
    if (reference := reference_of(result.case)) is None:
        return CaseResults.of(result.case)
    recorded = Attempt(reference)
    return CaseResults(result.case, recorded, {"control": [recorded]})


@dataclass(kw_only=True)
class RunAfterHarm(Run):
    """Where no earlier run saw harm, it is a plain `Run`."""

    _after_harm: dict[str, Finding] = field(default_factory=dict, init=False)
    _retried: list[CaseResults] = field(default_factory=list, init=False)

    @property
    def replayed(self) -> list[Pair]:
        return [*super().replayed, *map(self.looks.pair, self._retried)]

    def begin(self) -> list[Task]:
        tasks = super().begin()
        self.earlier.narrow_to(self.cases)
        return tasks

    async def probe(self) -> bool:
        has_probed = await super().probe()
        await self._retry_falls()
        return has_probed or FALLS_GONE.code in self._after_harm

    @property
    def _wants_more(self) -> bool:
        """Where the cases that fell are gone, only more of today's traffic can hold others like them."""
        return super()._wants_more or FALLS_GONE.code in self._after_harm

    def evidence(self) -> Evidence:
        found = super().evidence()
        findings = [*found.facts.findings, *self._after_harm.values()]
        return replace(found, facts=replace(found.facts, findings=findings))

    def _repeats_after_harm(self, runs: Sequence[RunScores], evidence: Evidence) -> dict[CaseKey, int]:
        """How many repeats each case needs, after those runs."""
        times, facts = 1 + runs_counted(self.earlier.of_this_work(runs)), evidence.facts
        return {p.key: times * facts.revisited.get(p.key, self.config.target.repeats) for p in evidence.pairs}

    def _repeats_wanted(self) -> dict[CaseKey, int]:
        if not self.earlier.harmed or not may_ship((evidence := self._if_checked()).decide()):
            return super()._repeats_wanted()
        if not (runs := self.earlier.not_shown_mended(evidence.own, evidence.pairs)):
            return {}
        if self.earlier.of_this_work(runs):
            note = more_repeats_note(len(runs))
            self._after_harm[note.code] = note
        return self._repeats_after_harm(runs, evidence)

    async def _retry_falls(self) -> None:
        """Replay the cases that fell then and that this run lacks, as under another seed or window."""
        if not self.earlier.harmed or self.config.source.fixed_set:
            return
        evidence = self._if_checked()
        if not may_ship(evidence.decide()):
            return
        for earlier, falls in self.earlier.falls_to_retry(evidence.own, evidence.pairs)[:_MOST_RUNS]:
            found = list(self._cases_of(falls))
            if 2 * len(found) <= len(falls) and self.earlier.of_this_work([earlier]):
                self._after_harm[FALLS_GONE.code] = FALLS_GONE
            if still := await self._still_falling(found):
                finding = harm_remains(still)
                self._after_harm[finding.code] = finding
                self._after_harm.pop(FALLS_GONE.code, None)
                return

    async def _still_falling(self, found: Sequence[tuple[Fall, Case]]) -> list[CaseKey]:
        """Nothing, unless together they fall past the limit for a slice, and beyond chance."""
        rounds = range(_FIRST_REPEAT, _FIRST_REPEAT + ceil(_PAIRS / max(len(found), 1)))
        tries = [(fall, self._pair_of(case, repeat)) for fall, case in found for repeat in rounds]
        if not tries:
            return []
        self._retried += [task.result for _, task in tries]
        await self.session.finish([task for _, task in tries])
        pairs = [self.looks.pair(task.result) for _, task in tries]
        suite = Suite(self.config, [*self.pairs, *pairs])
        moves = [move_of(suite.outcome(pair), self.earlier.gates).deltas for pair in pairs]
        # A gate that has been renamed since is still among the scores.
        deltas = np.array(
            [move.get(fall.score, sum(move.values())) for (fall, _), move in zip(tries, moves, strict=True)]
        )
        limit = self.config.decision.max_slice_drop + TOLERANCE
        if deltas.mean() >= -limit or flip_chance(deltas.round(9)) > _BEYOND_CHANCE:
            return []
        by_case = deltas.reshape(len(found), -1).mean(axis=1)
        return [fall.key for (fall, _), delta in zip(found, by_case, strict=True) if delta < -limit]

    def _cases_of(self, falls: Sequence[Fall]) -> Iterator[tuple[Fall, Case]]:
        traces = self.earlier.traces_of(falls)
        for fall in falls:
            if trace := traces.get(fall.trace_id):
                cases = self.selection.cases_at(replace(trace, cohort="baseline"), fall.turn or 0)
                yield from ((fall, case) for case in cases if case.step == fall.step)

    def _pair_of(self, case: Case, repeat: int) -> Task:
        """One replay in each arm that is replayed."""
        result = CaseResults(case, repeats=with_control(self.looks.unplayed(case)).repeats)
        replayed = [variant for variant in self.looks.variants if variant.name not in result.repeats]
        result.repeats.update({variant.name: [Attempt()] for variant in replayed})
        task = self.session.plan(result, self.looks.variants)
        for variant in replayed:
            result.repeats[variant.name] = [task.add(case, self.session.runner(variant), repeat)]
        task.find_grades()
        return task
