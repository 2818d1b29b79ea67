"""One case's replays and scores, from the store where it has them."""

import asyncio
from collections.abc import Coroutine, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from whatifd.base.hashing import digest
from whatifd.config.scorer import MetricConfig
from whatifd.contract import ReplayOutput, ScoreCase
from whatifd.experiment.keys import Keys
from whatifd.experiment.results import Attempt, CaseResults
from whatifd.experiment.results_store import JudgeCalls, ResultStore
from whatifd.replay.case import Case, Replay
from whatifd.replay.runners.runner import Runner
from whatifd.replay.variant import Original
from whatifd.scoring.metrics import score_case
from whatifd.scoring.scorer import Scorer
from whatifd.scoring.values import Grade
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.outcome import Missing
from whatifd.verdict.recordings import tie_high


@dataclass(frozen=True, slots=True)
class PendingReplay:
    attempt: Attempt
    case: Case
    runner: Runner
    key: str


@dataclass(frozen=True, kw_only=True)
class Workbench:
    """What all of a session's tasks use."""

    metrics: Sequence[MetricConfig]
    policy: DecisionPolicy
    scorer: Scorer
    store: ResultStore
    keys: Keys
    reuses_replays: bool


class Task:
    """Adding a replay takes it from the store, or else lists it in `replays` for `finish` to do.

    `original` gives the judge the agent's instructions, which are the same for every variant.
    """

    def __init__(self, result: CaseResults, original: Original, bench: Workbench) -> None:
        self.result, self._original, self._bench = result, original, bench
        self.replays: list[PendingReplay] = []
        self._grades: dict[str, Grade | asyncio.Future[Grade] | None] = {}

    def add(self, case: Case, runner: Runner, repeat: int) -> Attempt:
        bench = self._bench
        attempt = Attempt(key=bench.keys.attempt(case, runner, repeat))
        key = digest(attempt.key, bench.keys.code(runner))
        if found := bench.store.find_replay(runner.variant.name, key, reuse=bench.reuses_replays):
            _fill(attempt, found.value, found.run)
        else:
            # A runner knows a case by its identity, and would plan a copy anew.
            numbered = case if case.repeat == repeat else replace(case, repeat=repeat)
            self.replays.append(PendingReplay(attempt, numbered, runner, key))
        return attempt

    def find_grades(self) -> None:
        """Take from the store the scores of the outputs that exist already."""
        if (reference := self._reference()) is None or self._awaits_instructions():
            return
        for attempt in self.result.attempts:
            for metric in self._unscored(attempt):
                if isinstance(grade := self._known_grade(metric, attempt, reference)[0], Grade):
                    attempt.grades[metric.name] = grade
        self._waive_recording()

    @property
    def ungraded(self) -> list[Attempt]:
        """The outputs that lack a score, and those that are yet to come."""
        awaited, metrics = {id(pending.attempt) for pending in self.replays}, len(self._bench.metrics)
        return [
            attempt
            for attempt in self.result.attempts
            if id(attempt) in awaited
            or (attempt.output is not None and len(attempt.grades) < metrics and not attempt.is_waived)
        ]

    async def finish(self) -> None:
        bench, left = self._bench, {id(pending.attempt): pending for pending in self.replays}
        has_reference = asyncio.Event()

        async def complete(attempt: Attempt) -> None:
            if pending := left.get(id(attempt)):
                runner, replay = pending.runner, await pending.runner.replay(pending.case)
                bench.store.keep_replay(
                    runner.variant.name, pending.key, replay, reusable=bench.reuses_replays
                )
                _fill(attempt, replay, bench.store.journal.run_id)
                self.replays.remove(pending)
            if self._reference() is not None and not self._awaits_instructions():
                has_reference.set()
            await has_reference.wait()
            reference = self._reference() or ReplayOutput()
            await all_of(self._grade(metric, attempt, reference) for metric in self._unscored(attempt))

        waiting = self.result.recorded if self.result.recording_can_wait else None
        await all_of(complete(attempt) for attempt in self.ungraded if attempt is not waiting)
        if waiting:
            self.find_grades()  # A replay may have said just what was recorded.
            await all_of(complete(attempt) for attempt in self.ungraded if attempt is waiting)

    def _unscored(self, attempt: Attempt) -> list[MetricConfig]:
        return [m for m in self._bench.metrics if attempt.output is not None and m.name not in attempt.grades]

    def _waive_recording(self) -> None:
        result, metrics = self.result, self._bench.metrics
        if recorded := result.recorded:
            replays = [attempt for repeats in result.repeats.values() for attempt in repeats]
            recorded.is_waived = (
                result.recording_can_wait
                and len(recorded.grades) < len(metrics)
                and all(_ties(metric, replays, self._bench.policy) for metric in metrics)
            )

    async def _grade(self, metric: MetricConfig, attempt: Attempt, reference: ReplayOutput) -> None:
        bench = self._bench
        known, key, case = self._known_grade(metric, attempt, reference)
        if known is None:
            self._grades[key] = rating = asyncio.get_running_loop().create_future()
            calls = JudgeCalls(bench.store, bench.keys, case.trace_id) if metric.score_fn else None
            known = await bench.scorer.rate(metric, case, stored=calls)
            if calls and not known.fault:
                calls.keep()
            bench.store.keep(key, "score", known, reusable=bench.keys.may_reuse_scores(metric))
            rating.set_result(known)
            self._grades[key] = known
        attempt.grades[metric.name] = known if isinstance(known, Grade) else await asyncio.shield(known)

    def _known_grade(
        self, metric: MetricConfig, attempt: Attempt, reference: ReplayOutput
    ) -> tuple[Grade | asyncio.Future[Grade] | None, str, ScoreCase]:
        """Identical outputs of one case share a key, and so are judged once."""
        assert attempt.output is not None
        bench, prompt = self._bench, self._given_prompt
        if not (prompt or self.result.case.system_prompt):
            prompt = instructions_of(self._first)
        case = score_case(metric, self.result.case, attempt.output, reference, control_prompt=prompt)
        if (key := bench.keys.score(metric, case)) not in self._grades:
            found = bench.store.find(key, "score", Grade, reuse=bench.keys.may_reuse_scores(metric))
            self._grades[key] = found.value if found else None
        return self._grades[key], key, case

    def _reference(self) -> ReplayOutput | None:
        """What scorers get as the original output: the first variant's, if nothing else, once it exists."""
        if reference := reference_of(self.result.case):
            return reference
        return None if self._is_pending(self._first) else self._first.output or ReplayOutput()

    @cached_property
    def _given_prompt(self) -> str | None:
        return self._original.settings(self.result.case).system_prompt

    def _awaits_instructions(self) -> bool:
        """Where no prompt is recorded, the judge gets the one that the first variant sends to its model."""
        return not (self._given_prompt or self.result.case.system_prompt) and self._is_pending(self._first)

    @property
    def _first(self) -> Attempt:
        return next(iter(self.result.repeats.values()))[0]

    def _is_pending(self, attempt: Attempt) -> bool:
        return any(pending.attempt is attempt for pending in self.replays)


def _ties(metric: MetricConfig, replays: Sequence[Attempt], policy: DecisionPolicy) -> bool:
    scores = [
        attempt.grades[metric.name].values if metric.name in attempt.grades else {} for attempt in replays
    ]
    parts = {part for each in scores for part in each} or {""}
    return all(tie_high((each.get(part, Missing.UNKNOWN) for each in scores), policy) for part in parts)


def instructions_of(attempt: Attempt) -> str | None:
    """The longest system prompt that the relay saw, which is seldom a router's or a guard's."""
    requests = attempt.replay.requests if attempt.replay else []
    return max((request.instructions for request in requests), key=len, default=None) or None


def reference_of(case: Case) -> ReplayOutput | None:
    expected = case.trace.expected
    return case.recorded or (None if expected is None else ReplayOutput(expected))


def _fill(attempt: Attempt, replay: Replay, run: str) -> None:
    attempt.replay, attempt.output = replay, None if replay.fault else replay.output
    attempt.run = replay.calls_from or run  # On an earlier run's replies, it is no new draw.


async def all_of(work: Iterable[Coroutine[Any, Any, None]]) -> None:
    """Run together. The first exception cancels the rest, and is raised by itself."""
    coroutines = list(work)
    if len(coroutines) == 1:
        return await coroutines[0]
    try:
        async with asyncio.TaskGroup() as group:
            for coroutine in coroutines:
                group.create_task(coroutine)
    except BaseExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__
    return None
