"""Takes each case through its replays and scores, from the store where it can."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from whatifd.base.faults import Fault
from whatifd.config import Config
from whatifd.config.scorer import MetricConfig
from whatifd.contract import ReplayConfig, ReplayOutput, ScoreCase
from whatifd.experiment.control import Control
from whatifd.experiment.keys import Keys
from whatifd.experiment.outage_gaps import is_lost
from whatifd.experiment.replayer import Replayer, was_refused
from whatifd.experiment.results import Attempt, CaseResult
from whatifd.experiment.results_store import JudgeCalls, ResultStore
from whatifd.history.control import BaselineControl
from whatifd.models.budget import Budget
from whatifd.models.call import Request
from whatifd.replay.arms import Arms
from whatifd.replay.case import Case, Replay
from whatifd.scoring.metrics import score_case
from whatifd.scoring.scorer import Scorer
from whatifd.scoring.values import Grade
from whatifd.store.journal import Journal
from whatifd.verdict.observed import CacheSummary
from whatifd.verdict.outcome import Arm


@dataclass(frozen=True, slots=True)
class PendingReplay:
    attempt: Attempt
    case: Case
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
        attempts = (attempt for _, attempt in self.result.attempts(with_rechecks=True))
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

    def __post_init__(self) -> None:
        self.metrics = self.config.scorer.all_metrics
        self.store = ResultStore(self.journal, self.budget, is_on=self.config.scorer.cache_mode != "off")
        self.counts = self.store.counts
        self._replay_keys: defaultdict[str, list[str]] = defaultdict(list)
        self._not_kept = Counter[str]()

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

    def prepare_recheck(self, result: CaseResult, arms: Iterable[Arm]) -> Task:
        """One more replay of those arms. It gets past a reworded tool call, to show what lies behind."""
        task, case = Task(result), replace(result.case, matches_loosely=True)
        for arm in arms:
            result.again[arm].append(self._attempt(task, case, arm, len(result.again[arm])))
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
        """Errors and redacted outputs are replayed again.

        If the rest were reused, each run would show fewer.
        """
        for arm, keys in self._replay_keys.items():
            if self._not_kept[arm] > len(keys) * self.config.decision.max_mean_drop / 2:
                self.journal.withdraw(keys)

    async def _finish(self, task: Task) -> None:
        left = {id(pending.attempt): pending for pending in task.replays}
        has_original = asyncio.Event()

        async def complete(attempt: Attempt) -> None:
            if pending := left.get(id(attempt)):
                replay = await self.replayer.replay(pending.case, pending.arm, pending.job)
                is_kept = self.store.keep(pending.key, "replay", replay, reusable=self.keys.may_reuse_replays)
                is_outage = is_lost(replay.fault) or was_refused(replay.fault)
                self._not_kept[pending.arm] += not (is_kept or is_outage)
                _fill(attempt, replay, self.journal.run_id)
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
            calls = JudgeCalls(self.store, self.keys, case.trace_id) if metric.score_fn else None
            known = await self.scorer.rate(metric, case, stored=calls)
            if calls and not known.fault:
                calls.keep()
            self.store.keep(key, "score", known, reusable=self.keys.may_reuse_scores(metric))
            rating.set_result(known)
        attempt.grades[metric.name] = known if isinstance(known, Grade) else await asyncio.shield(known)

    def _known_grade(
        self, task: Task, metric: MetricConfig, attempt: Attempt, original: ReplayOutput
    ) -> tuple[Grade | asyncio.Future[Grade] | None, str, ScoreCase]:
        """Identical outputs of one case share a key, and so are judged once."""
        assert attempt.output is not None
        prompt = self.arms.settings(task.result.case, "control").system_prompt
        case = score_case(metric, task.result.case, attempt.output, original, control_prompt=prompt)
        if (key := self.keys.score(metric, case)) not in task.grades:
            found = self.store.find(key, "score", Grade, reuse=self.keys.may_reuse_scores(metric))
            task.grades[key] = found.value if found else None
        return task.grades[key], key, case

    def _attempts(self, task: Task, arm: str) -> list[Attempt]:
        return [self._attempt(task, task.result.case, arm, n) for n in range(self.config.target.repeats)]

    def _attempt(self, task: Task, case: Case, arm: str, repeat: int) -> Attempt:
        job = self.job(case, arm)
        key = self.keys.replay(case, arm, repeat, job)
        attempt = Attempt(key=self.keys.attempt(case, arm, repeat, job))
        self._replay_keys[arm].append(key)
        if found := self.store.find(key, "replay", Replay, reuse=self.keys.may_reuse_replays):
            _fill(attempt, found.value, found.run)
            self._not_kept[arm] += bool(found.value.fault and found.value.fault.kind == "error")
        else:
            task.replays.append(PendingReplay(attempt, case, arm, key, job))
        return attempt

    def _original(self, task: Task) -> ReplayOutput | None:
        """What scorers get as the original: the control, if nothing else. `None` while that is replaying."""
        first = task.result.control[0]
        if reference := _reference(task.result.case):
            return reference
        return None if any(p.attempt is first for p in task.replays) else first.output or ReplayOutput()


_NO_RECORDING = Fault(kind="unknown", code="no_recording", summary="no recorded output or expected answer")


def _reference(case: Case) -> ReplayOutput | None:
    expected = case.trace.expected
    return case.recorded or (None if expected is None else ReplayOutput(expected))


def _fill(attempt: Attempt, replay: Replay, run: str) -> None:
    attempt.replay, attempt.output, attempt.run = replay, None if replay.fault else replay.output, run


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
