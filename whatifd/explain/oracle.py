"""Answering the search's questions with replays in a session."""

from collections import Counter
from collections.abc import Sequence

from whatifd.errors import ConfigError, RunStoppedError
from whatifd.experiment.arms import Arms
from whatifd.experiment.results import Attempt, CaseResults
from whatifd.experiment.session import Session
from whatifd.experiment.suite import Suite
from whatifd.experiment.task import Task, reference_of
from whatifd.explain.search.readings import Ask, Reading
from whatifd.explain.subsets import Subsets
from whatifd.explain.symptoms import Symptom, error_label
from whatifd.replay.case import Case
from whatifd.replay.variant import UnreplayableError, Variant
from whatifd.report.data import ReportData
from whatifd.verdict.outcome import Missing

_ERRORS_IN_A_ROW = 3
_MOST_UNSCORED = 16


class Replays:
    """An oracle. A case's number is its position in `cases`.

    An error that the run saw is a low score. A lasting one of a new kind means that the subset does not run.
    """

    def __init__(self, session: Session, arms: Arms, subsets: Subsets, report: ReportData) -> None:
        self._session, self._arms, self._subsets = session, arms, subsets
        self.cases: list[tuple[Symptom, Case]] = []
        self.count = 0
        self._known_errors = {error_label(f.code, f.summary) for f in report.all_failures}
        self._draws = Counter[int]()
        self._controls: dict[int, CaseResults] = {}
        self._broken: set[Ask] = set()
        self._unscored = 0

    def add(self, cases: Sequence[tuple[Symptom, Case]]) -> range:
        """Gives their numbers."""
        self.cases += cases
        return range(len(self.cases) - len(cases), len(self.cases))

    async def __call__(self, asks: Sequence[Ask]) -> list[Reading]:
        await self._replay_controls({number for _, number in asks})
        variants = {ask: await self._started(ask) for ask in dict.fromkeys(asks)}
        readings = [Reading.BROKEN] * len(asks)
        for _ in range(_ERRORS_IN_A_ROW):
            tries = {
                n: (variant.name, self._task(variant, ask[1]))
                for n, ask in enumerate(asks)
                if readings[n] is Reading.BROKEN and (variant := variants[ask])
            }
            if tries:
                await self._session.finish([task for _, task in tries.values()])
                self.count += len(tries)
            for n, (name, task) in tries.items():
                readings[n] = self._reading(asks[n], task.result, name)
        self._broken.update(ask for ask, each in zip(asks, readings, strict=True) if each is Reading.BROKEN)
        await self._subsets.keep_only([variant.name for variant in variants.values() if variant])
        self._watch_for_an_outage(readings)
        return readings

    async def _started(self, ask: Ask) -> Variant | None:
        """`None` for a subset that cannot even start."""
        if ask in self._broken:
            return None
        try:
            variant = self._subsets.variant(ask[0], case := self.cases[ask[1]][1])
            runner = self._session.runner(variant)
            runner.job(case)
            await runner.start()
        except (ConfigError, UnreplayableError):
            if ask[0] == self._subsets.everything:
                raise
            return None
        return variant

    async def _replay_controls(self, numbers: set[int]) -> None:
        """Scorers get the control's output where none is recorded, and likewise its instructions."""
        tasks = []
        for number in sorted(numbers - self._controls.keys()):
            case = self.cases[number][1]
            self._controls[number] = CaseResults(case)
            has_prompt = case.system_prompt or self._arms.original.system_prompt
            lacks_prompt = self._arms.config.target.runs_users_code and not has_prompt
            if self._arms.choice.is_replayed and (reference_of(case) is None or lacks_prompt):
                tasks.append(self._session.plan(self._controls[number], [self._arms.variant("control")]))
        if tasks:
            await self._session.finish(tasks)
            self.count += len(tasks) * self._arms.config.target.repeats

    def _task(self, variant: Variant, number: int) -> Task:
        """Each replay of a case has a number of its own, so that no stored call answers two of them."""
        case = self.cases[number][1]
        result = CaseResults(case, repeats={**self._controls[number].repeats, variant.name: [Attempt()]})
        task = self._session.plan(result, [variant])
        result.repeats[variant.name] = [task.add(case, self._session.runner(variant), self._draws[number])]
        self._draws[number] += 1
        task.find_grades()
        return task

    def _reading(self, ask: Ask, result: CaseResults, name: str) -> Reading:
        symptom, (attempt,) = self.cases[ask[1]][0], result.repeats[name]
        if attempt.is_lost:
            return Reading.UNKNOWN
        if fault := attempt.replay and attempt.replay.fault:
            is_new = (
                fault.kind == "error" and error_label(fault.code, fault.summary) not in self._known_errors
            )
            if is_new and frozenset() < ask[0] < self._subsets.everything:
                return Reading.BROKEN
            return Reading.SHOWS if symptom.shows_in(0) else Reading.ABSENT
        suite = Suite(self._arms.config, [result.pair(name, name)])
        is_scored = symptom.metric in (None, *(metric.name for metric in suite.metrics))
        score = (
            suite.score(attempt, [symptom.metric] if symptom.metric else ()) if is_scored else Missing.UNKNOWN
        )
        if isinstance(score, Missing):
            return Reading.UNKNOWN
        return Reading.SHOWS if symptom.shows_in(score) else Reading.ABSENT

    def _watch_for_an_outage(self, readings: Sequence[Reading]) -> None:
        self._unscored = self._unscored + len(readings) if set(readings) <= {Reading.UNKNOWN} else 0
        if self._unscored >= _MOST_UNSCORED:
            raise RunStoppedError(
                "replays_not_scored",
                f"{self._unscored} replays in a row got no score.",
                "Check that the model and the scorer answer.",
            )
