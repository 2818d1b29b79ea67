"""Takes each case through its replays and scores, from the store where it can."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from whatifd.config import Config
from whatifd.config.scorer import MetricConfig
from whatifd.contract import ReplayConfig, ReplayOutput, ScoreCase
from whatifd.models.budget import Budget
from whatifd.models.call import Request
from whatifd.pipeline.fork.baseline import BaselineControl
from whatifd.pipeline.fork.control import Control
from whatifd.pipeline.fork.keys import Keys
from whatifd.pipeline.fork.lost import is_lost
from whatifd.pipeline.fork.replayer import Replayer, was_refused
from whatifd.pipeline.fork.results import Attempt, CaseResult
from whatifd.replay.arms import Arms
from whatifd.scoring.metrics import score_case
from whatifd.scoring.scorer import Scorer
from whatifd.scoring.values import Grade
from whatifd.store.journal import Journal
from whatifd.types.case import Case, Fault, Replay
from whatifd.types.errors import RunStoppedError
from whatifd.types.report import CacheSummary

T = TypeVar("T", Replay, Grade)


@dataclass(frozen=True, slots=True)
class PendingReplay:
    attempt: Attempt
    arm: str
    key: str
    job: Request | ReplayConfig


@dataclass(slots=True)
class Task:
    """One case's work. Making it fills `result` with what the store holds, and lists what is left."""

    result: CaseResult
    replays: list[PendingReplay] = field(default_factory=list)
    grades: dict[str, Grade | asyncio.Future[Grade] | None] = field(default_factory=dict)

    @property
    def ungraded(self) -> list[tuple[Attempt, bool]]:
        """The outputs that need a score or may yet, each with whether it exists already."""
        awaited = {id(pending.attempt) for pending in self.replays}
        attempts = (attempt for _, attempt in self.result.attempts())
        return [(a, id(a) not in awaited) for a in attempts if a.output is not None or id(a) in awaited]


@dataclass(kw_only=True)
class Work:
    """`baseline` is set where a baseline run is the control."""

    config: Config
    arms: Arms
    control: Control
    baseline: BaselineControl | None
    keys: Keys
    journal: Journal
    budget: Budget
    replayer: Replayer
    scorer: Scorer
    counts: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.metrics = self.config.scorer.all_metrics
        self._replays: defaultdict[str, dict[str, Attempt]] = defaultdict(dict)

    @property
    def cache_summary(self) -> CacheSummary:
        return CacheSummary(mode=self.config.scorer.cache_mode, **self.counts)

    def job(self, case: Case, arm: str) -> Request | ReplayConfig:
        return (self.arms.request if self.config.target.kind == "builtin" else self.arms.settings)(case, arm)

    def prepare(self, case: Case) -> Task:
        task = Task(result := CaseResult(case))
        reference = _reference(case)
        if self.baseline:
            attempts = self.baseline.attempts(case)
            result.control, result.is_new = attempts or [Attempt()], attempts is None
        elif self.control.is_replayed or (reference is None and self.control.mode == "baseline"):
            result.recorded = Attempt(case.recorded) if case.recorded else None
            result.control = self._attempts(task, "control")
        else:
            result.recorded = Attempt(reference, None if reference else Replay(fault=_NO_RECORDING))
            result.control = [result.recorded] * self.config.target.repeats
        result.candidate = self._attempts(task, "candidate")
        if (original := self._original(task)) is not None:
            for attempt, exists in task.ungraded:
                for metric in self.metrics if exists else ():
                    if isinstance(grade := self._known_grade(task, metric, attempt, original)[0], Grade):
                        attempt.grades[metric.name] = grade
        return task

    async def finish(self, tasks: Sequence[Task], advance: Callable[[], None]) -> None:
        """Do what is left, enough cases at a time to keep both the replays and the judge busy."""
        queue = iter(tasks)

        async def drain() -> None:
            for task in queue:
                await self._finish(task)
                advance()

        width = self.config.target.concurrency + self.config.scorer.concurrency
        try:
            await all_of(drain() for _ in range(min(width, len(tasks))))
        finally:
            self._withdraw_flaky_arms()

    def _withdraw_flaky_arms(self) -> None:
        """Errors are replayed again. If the rest were reused, each run would show fewer errors."""
        for attempts in self._replays.values():
            faults = [a.replay.fault for a in attempts.values() if a.replay]
            errors = sum(fault.kind == "error" for fault in faults if fault)
            if errors > len(faults) * self.config.decision.max_mean_drop / 2:
                self.journal.withdraw(list(attempts))

    async def _finish(self, task: Task) -> None:
        case, left = task.result.case, {id(pending.attempt): pending for pending in task.replays}
        has_original = asyncio.Event()

        async def complete(attempt: Attempt) -> None:
            if pending := left.get(id(attempt)):
                replay = await self.replayer.replay(case, pending.arm, pending.job)
                self._keep(pending.key, "replay", replay, reusable=self.keys.may_reuse(pending.arm))
                _fill(attempt, replay)
                task.replays.remove(pending)
            if (original := self._original(task)) is not None:
                has_original.set()
            else:
                await has_original.wait()
            original = original or self._original(task) or ReplayOutput()
            ungraded = [
                m for m in self.metrics if attempt.output is not None and m.name not in attempt.grades
            ]
            await all_of(self._grade(task, metric, attempt, original) for metric in ungraded)

        await all_of(
            complete(a) for a, exists in task.ungraded if not exists or len(a.grades) < len(self.metrics)
        )

    async def _grade(
        self, task: Task, metric: MetricConfig, attempt: Attempt, original: ReplayOutput
    ) -> None:
        known, key, case = self._known_grade(task, metric, attempt, original)
        if known is None:
            task.grades[key] = rating = asyncio.get_running_loop().create_future()
            known = await self.scorer.rate(metric, case)
            self._keep(key, "score", known, reusable=True)
            rating.set_result(known)
        attempt.grades[metric.name] = known if isinstance(known, Grade) else await asyncio.shield(known)

    def _known_grade(
        self, task: Task, metric: MetricConfig, attempt: Attempt, original: ReplayOutput
    ) -> tuple[Grade | asyncio.Future[Grade] | None, str, ScoreCase]:
        """Identical outputs of one case share a key, and so are judged once."""
        assert attempt.output is not None
        case = score_case(metric, task.result.case, attempt.output, original)
        if (key := self.keys.score(metric, case)) not in task.grades:
            task.grades[key] = self._find(key, "score", Grade, reuse=True)
        return task.grades[key], key, case

    def _attempts(self, task: Task, arm: str) -> list[Attempt]:
        case = task.result.case
        job, attempts = self.job(case, arm), [Attempt() for _ in range(self.config.target.repeats)]
        for repeat, attempt in enumerate(attempts):
            key = self.keys.replay(case, arm, repeat, job)
            self._replays[arm][key] = attempt
            if replay := self._find(key, "replay", Replay, reuse=self.keys.may_reuse(arm)):
                _fill(attempt, replay)
            else:
                task.replays.append(PendingReplay(attempt, arm, key, job))
        return attempts

    def _original(self, task: Task) -> ReplayOutput | None:
        """What scorers get as the original: the control, if nothing else. `None` while that is replaying."""
        first = task.result.control[0]
        if reference := _reference(task.result.case):
            return reference
        return None if any(p.attempt is first for p in task.replays) else first.output or ReplayOutput()

    def _find(self, key: str, kind: str, shape: type[T], *, reuse: bool) -> T | None:
        found = self.journal.find(key, shape, reuse=reuse)
        if found is None:
            return None
        if found.is_own:  # Counted as the unbroken run would have.
            self._count_miss(kind, found.value, reusable=reuse)
            if found.value.usage:
                self.budget.charge(found.value.usage)
        else:
            self.counts.update(
                {f"{kind}_hits": 1, "stale_hits": found.is_stale, "expired_hits": found.is_expired}
            )
        return found.value

    def _keep(self, key: str, kind: str, value: T, *, reusable: bool) -> None:
        """A resumed run keeps a fault, unless its cause lay outside the experiment."""
        self._count_miss(kind, value, reusable=reusable)
        if is_lost(value.fault) or was_refused(value.fault):
            return
        try:
            self.journal.keep(key, kind, value, reusable=reusable and _is_a_result(value))
        except RunStoppedError as stop:
            self.budget.halt(stop)
            raise

    def _count_miss(self, kind: str, value: T, *, reusable: bool) -> None:
        is_written = self.journal.writes and reusable and _is_a_result(value)
        self.counts.update(
            {f"{kind}_misses": int(self.config.scorer.cache_mode != "off"), "writes": int(is_written)}
        )


_NO_RECORDING = Fault(kind="unknown", code="no_recording", summary="no recorded output or expected answer")


def _is_a_result(value: Replay | Grade) -> bool:
    """A call that the recording lacks is what the agent chose to do. No other fault is ever reused."""
    return value.fault is None or value.fault.code == "tool_cache_miss"


def _reference(case: Case) -> ReplayOutput | None:
    expected = case.trace.expected
    return case.recorded or (None if expected is None else ReplayOutput(expected))


def _fill(attempt: Attempt, replay: Replay) -> None:
    attempt.replay, attempt.output = replay, None if replay.fault else replay.output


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
