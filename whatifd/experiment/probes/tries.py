"""Reading turns by replaying them in the session."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from whatifd.experiment.arms import Arms
from whatifd.experiment.features import EarlierScores
from whatifd.experiment.probes.loop import Ask
from whatifd.experiment.probes.turns import Turn
from whatifd.experiment.results import Attempt, CaseResults, Pair
from whatifd.experiment.session import Session
from whatifd.experiment.suite import Suite
from whatifd.experiment.task import Task, instructions_of, reference_of
from whatifd.replay.case import Case
from whatifd.verdict.outcome import Arm, Missing, Outcome
from whatifd.verdict.probe_readings import Reader

_ARMS: tuple[Arm, ...] = ("control", "candidate")
# Enough of the sample to learn the names of a score's parts.
_EXAMPLES = 50


@dataclass
class _Try:
    """One reading of one case. An arm that was not replayed has one empty attempt."""

    result: CaseResults
    repeats: range
    has_control: bool


class Tries:
    """`earlier_scores` is the baseline run, where that is the control.

    `is_paired` replays both arms always.
    """

    def __init__(
        self,
        session: Session,
        arms: Arms,
        reader: Reader,
        sample: Sequence[Pair],
        *,
        earlier_scores: EarlierScores | None = None,
        is_paired: bool = False,
    ) -> None:
        self._session, self._arms, self._reader = session, arms, reader
        self._examples, self._earlier_scores = sample[:_EXAMPLES], earlier_scores
        self._names = [arms.variant(arm).name for arm in _ARMS]
        self._is_paired = is_paired
        self._sends_instructions = any(instructions_of(pair.control[0]) for pair in sample)
        self._done: list[_Try] = []

    @property
    def pairs(self) -> list[Pair]:
        """One for each case, with all of its tries."""
        by_case: dict[int, list[Pair]] = {}
        for each in self._done:
            by_case.setdefault(id(each.result.case), []).append(each.result.pair(*self._names))
        return list(map(_merged, by_case.values()))

    def can_compare(self, case: Case) -> bool:
        """A control that is not replayed has no score for a case that it has no output for."""
        return self._arms.choice.is_replayed or bool(self._given_control(case))

    async def read(self, asks: Mapping[Turn, Ask]) -> None:
        readings = [
            (turn, [self._try(case, len(turn.readings) + n, ask) for case in turn.cases])
            for turn, ask in asks.items()
            for n in range(ask.times)
        ]
        tries = [each for _, steps in readings for each in steps]
        await self._finish(
            [self._replay(each, _ARMS if each.has_control else ["candidate"]) for each in tries]
        )
        passes = map(self._reader.passes_alone, self._outcomes(tries))
        low = [each for each, is_fine in zip(tries, passes, strict=True) if not (each.has_control or is_fine)]
        await self._finish([self._replay(each, ["control"]) for each in low])
        outcomes = zip(tries, self._outcomes(tries), strict=True)
        await self._finish(
            [self._recheck(each, arms) for each, outcome in outcomes if (arms := self._gaps(outcome))]
        )
        outcomes = zip(tries, self._outcomes(tries), strict=True)
        await self._finish(
            [self._score_recording(each) for each, low in outcomes if self._reader.needs_recording(low)]
        )
        self._done += tries
        final = iter(self._outcomes(tries))
        for turn, steps in readings:
            reading = self._reader.read([next(final) for _ in steps])
            # A recording cannot be drawn again, so repeats against one that was lucky would prove nothing.
            is_fair = self._arms.choice.is_replayed or not turn.readings
            turn.readings.append(reading if is_fair else replace(reading, measured={}))

    def _try(self, case: Case, earlier: int, ask: Ask) -> _Try:
        """Each reading has its own repeat numbers, so that the store tells them apart."""
        first = self._session.config.target.repeats
        repeats = range(first + earlier - 1, first + earlier) if earlier else range(first)
        result = CaseResults(case, repeats={name: [Attempt()] for name in self._names})
        return _Try(
            result, repeats, has_control=ask.is_paired or self._is_paired or self._scorers_need_control(case)
        )

    def _scorers_need_control(self, case: Case) -> bool:
        """They get the control's output where none is recorded, and likewise its instructions."""
        prompt = case.system_prompt or self._arms.original.settings(case).system_prompt
        return reference_of(case) is None or (self._sends_instructions and not prompt)

    def _replay(self, each: _Try, arms: Sequence[Arm]) -> Task:
        result, task = each.result, self._task(each)
        for arm in arms:
            runner = self._arms.control if arm == "control" else self._arms.candidate
            if arm == "candidate" or self._arms.choice.is_replayed:
                result.repeats[runner.variant.name] = [task.add(result.case, runner, n) for n in each.repeats]
            else:
                result.repeats[runner.variant.name] = self._given_control(result.case)
        if "control" in arms and self._reader.doubts_control and result.case.recorded:
            result.recorded = Attempt(result.case.recorded)
        task.find_grades()
        return task

    def _recheck(self, each: _Try, arms: Sequence[Arm]) -> Task:
        """It gets past a reworded tool call, to show what lies behind."""
        result, task = each.result, self._task(each)
        for arm in arms:
            runner = self._arms.control if arm == "control" else self._arms.candidate
            loose = replace(result.case, matches_loosely=True)
            result.rechecks[runner.variant.name].append(task.add(loose, runner, each.repeats[0]))
        return self._score_recording(each, task)

    def _score_recording(self, each: _Try, task: Task | None = None) -> Task:
        result, task = each.result, task or self._task(each)
        result.recorded = result.recorded or CaseResults.of(result.case).recorded
        task.find_grades()
        return task

    def _gaps(self, outcome: Outcome) -> list[Arm]:
        """The arms to replay again: none unless the control was replayed, has no score, and needs one."""
        scores, causes = outcome.scores, outcome.causes
        unknown = [arm for arm in _ARMS if all(score is Missing.UNKNOWN for score in getattr(scores, arm))]
        is_open = causes and not (causes.lost or causes.same_output or self._reader.passes_alone(outcome))
        return unknown if is_open and "control" in unknown and self._arms.choice.is_replayed else []

    def _given_control(self, case: Case) -> list[Attempt]:
        if self._earlier_scores:  # An expected answer does not say how the agent did before.
            return self._earlier_scores.attempts(case) or ([Attempt(case.recorded)] if case.recorded else [])
        return [Attempt(reference)] if (reference := reference_of(case)) else []

    def _task(self, each: _Try) -> Task:
        """With nothing to replay yet, since each arm has an attempt."""
        return self._session.plan(each.result, [self._arms.variant(arm) for arm in _ARMS])

    async def _finish(self, tasks: Sequence[Task]) -> None:
        if tasks:
            await self._session.finish(tasks)

    def _outcomes(self, tries: Sequence[_Try]) -> list[Outcome]:
        pairs = [each.result.pair(*self._names) for each in tries]
        return list(map(Suite(self._session.config, [*self._examples, *pairs]).outcome, pairs))


def _merged(tries: list[Pair]) -> Pair:
    controls = [a for pair in tries for a in pair.control if a.replay or a.output or a.given is not None]
    return replace(
        tries[0],
        recorded=next((pair.recorded for pair in tries if pair.recorded), None),
        control=controls or [Attempt()],
        candidate=[attempt for pair in tries for attempt in pair.candidate],
        again={arm: [attempt for pair in tries for attempt in pair.again[arm]] for arm in _ARMS},
    )
