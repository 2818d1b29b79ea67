"""Whether a change undoes, in whole or in part, what an accepted one did for a fixed set's cases.

The control lacks that fix too, so the arms tie. The accepted change is replayed in the control's place.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from whatifd.base.estimate import TOLERANCE
from whatifd.errors import ConfigError, RunStoppedError
from whatifd.experiment.accepted import Accepted, Shipped, accepted_changes
from whatifd.experiment.arms import Arms
from whatifd.experiment.results import CaseResults, Pair
from whatifd.experiment.run import Evidence
from whatifd.experiment.session import Session
from whatifd.experiment.suite import Suite
from whatifd.replay.case import Case
from whatifd.replay.variant import UnreplayableError, Variant
from whatifd.traces.trace import FAILING_BELOW
from whatifd.types.methodology import ControlMethod
from whatifd.verdict.cohort import Cohort
from whatifd.verdict.facts import Facts
from whatifd.verdict.fixed_set.cases import Cases
from whatifd.verdict.fixed_set.draws import Draws
from whatifd.verdict.fixed_set.schedule import CASE_SIZES, FEWEST_SCORES, FIRST_REPEATS
from whatifd.verdict.fixed_set.trial import case_level
from whatifd.verdict.fixed_set.words import FIX_UNDONE, named, on_gate
from whatifd.verdict.outcome import ArmScores, CaseKey, Missing, Outcome, case_label
from whatifd.verdict.records import Finding

_REPLAYED = ControlMethod(mode="replay", verified=True, description="An accepted change.")


@dataclass(frozen=True)
class Undone:
    """`is_harm` says that a merged change did better beyond chance, which gives Don't Ship."""

    finding: Finding
    is_harm: bool = False


async def find_undone(
    session: Session, arms: Arms, shipped: Sequence[Shipped], evidence: Evidence
) -> Undone | None:
    if not _falling_short(evidence):
        return None
    try:
        changes = accepted_changes(arms, shipped, [pair.case.trace.trace_id for pair in evidence.pairs])
    except ConfigError as error:
        return _not_checked(
            "Some cases fall short in both arms, and only the base commit can tell if they had been fixed.",
            str(error),
        )
    for accepted in changes:
        if undone := await _FixCheck(session, arms, accepted, evidence).run():
            return undone
    return None


def _falling_short(evidence: Evidence) -> list[Pair]:
    """The cases that both arms leave room to do better on."""
    top = 1 - evidence.facts.policy.critical_mean_drop - TOLERANCE
    short = {
        outcome.key
        for outcome in evidence.outcomes
        for scores in (_of(outcome, metric) for metric in (None, *evidence.facts.gates))
        if max(_mean(scores.control), _mean(scores.candidate)) < top
    }
    return [pair for pair in evidence.pairs if pair.key in short]


def _not_checked(message: str, fix: str) -> Undone:
    return Undone(Finding(code="earlier_fix_not_checked", severity="blocks_ship", message=message, fix=fix))


class _FixCheck:
    """One accepted change against the candidate, on the suite score and on each gate."""

    def __init__(self, session: Session, arms: Arms, accepted: Accepted, evidence: Evidence) -> None:
        self._session, self._accepted, self._evidence = session, accepted, evidence
        self._arms, self._candidate = arms, arms.candidate.variant
        self._before = Variant(
            f"accepted {accepted.shipped.run_id}" if accepted.shipped else "base change",
            arms.control.variant.code,
            accepted.edits,
            self._candidate.original,
        )
        self._metrics = [None, *evidence.facts.gates]
        self._limit = evidence.facts.policy.critical_mean_drop + TOLERANCE

    async def run(self) -> Undone | None:
        try:
            (self._before,) = self._session.admit([self._before])
        except ConfigError:  # It was made for another runner.
            return None
        try:
            results = await self._contested()
            return self._lost(results) or await self._settle(results)
        except RunStoppedError as stop:
            if stop.code != "model_not_found" or self._before.edits.model == self._candidate.edits.model:
                stop.cause += f" It stopped while comparing the change with {self._accepted.name}."
                raise
        return await self._without_its_model()

    async def _without_its_model(self) -> Undone | None:
        """Its model is retired. That may have been the fix, so each case must pass. The rest can be tried."""
        results = self._results()
        for size in (FIRST_REPEATS, *CASE_SIZES[:2]):
            await self._replay(results, [self._candidate], size)
            outcomes = self._outcomes(results, control=self._candidate)
            results = [result for result, new in zip(results, outcomes, strict=True) if self._fails(new)]
        if results:
            names = ", ".join(case_label(*result.key) for result in results)
            return _not_checked(
                f"The model of {self._accepted.name} is not found, and may have passed these: {names}.",
                f"Mend the change. If they never passed, {self._way_out}.",
            )
        edits = replace(self._accepted.edits, model=self._candidate.edits.model)
        if edits == self._candidate.edits:
            return None
        return await _FixCheck(
            self._session, self._arms, replace(self._accepted, edits=edits), self._evidence
        ).run()

    def _fails(self, outcome: Outcome) -> bool:
        return any(_mean(_of(outcome, metric).candidate) <= FAILING_BELOW for metric in self._metrics)

    def _results(self) -> list[CaseResults]:
        """The candidate's replays of the cases that fall short."""
        return [
            CaseResults(pair.case, repeats={self._candidate.name: list(pair.candidate)})
            for pair in _falling_short(self._evidence)
            if self._can_replay(pair.case)
        ]

    async def _contested(self) -> list[CaseResults]:
        """The cases in which a few replays of the accepted change beat both arms, or were lost."""
        outcomes = {outcome.key: outcome for outcome in self._evidence.outcomes}
        results = self._results()
        await self._replay(results, [self._before], FIRST_REPEATS)
        return [
            result
            for result, new in zip(results, self._outcomes(results), strict=True)
            if self._is_lost(result)
            or any(self._beats(_of(new, m).control, _of(outcomes[result.key], m)) for m in self._metrics)
        ]

    async def _settle(self, results: list[CaseResults]) -> Undone | None:
        """By the rule for one case against its control."""
        evidence = self._evidence
        facts = Facts(policy=evidence.facts.policy, metrics=evidence.facts.metrics)
        level = case_level(facts, len(evidence.pairs), looks=len(CASE_SIZES))
        for size in CASE_SIZES[1:]:
            if not results:
                return None
            await self._replay(results, [self._before, self._candidate], size)
            if lost := self._lost(results):
                return lost
            cohort = Cohort("baseline", self._outcomes(results), facts)
            keys, still_open = [outcome.key for outcome in cohort.outcomes], set[CaseKey]()
            for metric in self._metrics:
                draws = Draws.of((cohort.metrics[metric] if metric else cohort.suite).table, _REPLAYED)
                cases = Cases(draws, facts.policy, level, np.zeros(len(keys), bool), accepts_gap=True)
                mask = cases.harmed if (is_harmed := bool(cases.harmed.any())) else cases.unsettled
                if is_harmed or (size == CASE_SIZES[-1] and mask.any()):
                    finding = self._finding(f"{on_gate(metric)}: {named(draws, keys, mask)}")
                    return Undone(finding, is_harm=is_harmed and not self._accepted.shipped)
                still_open.update(keys[row] for row in np.flatnonzero(mask))
            results = [result for result in results if result.key in still_open]
        return None

    def _beats(self, before: Sequence[float | Missing], scores: ArmScores) -> bool:
        """Its best score is set against the candidate, so that its bad luck excuses nothing."""
        best = max((score for score in before if not isinstance(score, Missing)), default=0)
        return min(best - _mean(scores.candidate), _mean(before) - _mean(scores.control)) > self._limit

    def _can_replay(self, case: Case) -> bool:
        with suppress(UnreplayableError):
            self._session.runner(self._before).job(case)
            return True
        return False

    async def _replay(self, results: Sequence[CaseResults], variants: Sequence[Variant], count: int) -> None:
        if results:
            await self._session.finish([self._session.plan_repeats(r, variants, count) for r in results])

    def _outcomes(self, results: Sequence[CaseResults], control: Variant | None = None) -> list[Outcome]:
        """By default, the accepted change is the control."""
        pairs = [result.pair((control or self._before).name, self._candidate.name) for result in results]
        suite = Suite(self._session.config, self._evidence.pairs)
        return [replace(suite.outcome(pair), cohort="baseline") for pair in pairs]

    def _is_lost(self, result: CaseResults) -> bool:
        attempts = result.repeats[self._before.name]
        return sum(not attempt.is_lost for attempt in attempts) < FEWEST_SCORES

    def _lost(self, results: Sequence[CaseResults]) -> Undone | None:
        if not any(map(self._is_lost, results)):
            return None
        return _not_checked(
            f"Too few replays of {self._accepted.name} have a score to show that its fixes hold.",
            "Run again when the model and the judge answer.",
        )

    def _finding(self, cases: str) -> Finding:
        return Finding(
            code=FIX_UNDONE,
            severity="blocks_ship",
            message=f"These did better under {self._accepted.name}{cases}.",
            fix=f"Put the fix back. If it is not wanted, {self._way_out}.",
        )

    @property
    def _way_out(self) -> str:
        if shipped := self._accepted.shipped:
            return f"delete {shipped.place.as_posix()}"
        return "take the cases that still fail out of the set"


def _of(outcome: Outcome, metric: str | None) -> ArmScores:
    return outcome.metrics[metric] if metric and outcome.metrics else outcome.scores


def _mean(scores: Sequence[float | Missing]) -> float:
    """A crash scores 0, and an unknown score is left out."""
    known = [0 if isinstance(s, Missing) else s for s in scores if s is not Missing.UNKNOWN]
    return sum(known) / max(len(known), 1)
