"""One candidate in the race: a fork's run, taken a step at a time."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from whatifd.compare.ranking import Scores, scores_of
from whatifd.compare.records import State
from whatifd.config import Config
from whatifd.errors import ConfigError, RunStoppedError, SourceError
from whatifd.experiment.change import candidate_of
from whatifd.experiment.conclude import conclude
from whatifd.experiment.evidence import replays_of
from whatifd.experiment.run import Run
from whatifd.experiment.start import Forks
from whatifd.experiment.suite import Suite
from whatifd.experiment.use import Use, use_of
from whatifd.result import Report
from whatifd.verdict.outcome import Outcome
from whatifd.verdict.records import VerdictState

# Any other stop may be one candidate's own, such as its key or its provider's outage.
_STOPS_ALL = ("budget_exhausted", "source_failed")
_REFUSALS = {401: "invalid_api_key", 403: "invalid_api_key", 404: "model_not_found"}
_REFUSED_TRACES = 10
_MOST_RUNNING = 4


class Candidate:
    """`cause` is why it is out of the race without a verdict, and `report` is its full one.

    `running` is shared: the variants that may have processes, with the latest to be used last.
    """

    run: Run

    def __init__(self, name: str, config: Config, running: list[str]) -> None:
        self.name, self.config, self._running = name, config, running
        self.verdict: VerdictState | None = None
        self.state: State = "unfinished"
        self.cause = ""
        self.report: Report | None = None
        self.use, self.today = Use(), Use()
        self.scores: Scores = {}
        self.outcomes: Sequence[Outcome] = ()
        self.piloted = 0
        self.has_run = self.has_looked = self.is_harmed = False
        self._started = time.monotonic()

    def enter(self, forks: Forks, variant: str) -> None:
        """Check it against the first traces, at no cost. `variant` is its name in the session."""
        try:
            candidate = replace(candidate_of(self.config), name=variant)
        except (ConfigError, SourceError) as error:  # As for a managed prompt that does not exist.
            self.withdraw("failed", str(error))
            return
        try:
            self.run = forks.run(candidate, config=self.config, is_kept=False)
            self.run.rivals = len(self.config.candidates)
            self.run.begin()
        except ConfigError as error:
            self.withdraw("failed", str(error))
            return
        if self.run.arms.are_alike(self.run.cases):
            self.withdraw("unchanged", "It has the same code and requests as today.")

    def withdraw(self, state: State, cause: str) -> None:
        self.verdict, self.state, self.cause = "inconclusive", state, cause

    async def pilot(self, traces: int) -> None:
        self.piloted = traces
        await self._step(self._pilot)

    async def look(self) -> bool:
        self.has_looked = True
        return await self._step(self.run.look)

    async def grow(self) -> bool:
        return await self._step(self.run.grow)

    async def settle(self) -> None:
        if self.verdict is not None:
            return
        self.has_looked = True
        await self._step(self.run.settle)
        if self.verdict is None:
            # Features have the last word, so the verdict is the report's.
            self.verdict, self.state = self.conclude().verdict_state, "settled"
            await self.run.session.discard(self.run.arms.candidate.variant.name)

    def conclude(self) -> Report:
        if self.report is None:
            self.report = conclude(
                self.run, Report, "forensic", seconds=time.monotonic() - self._started
            ).report
        assert self.report
        return self.report

    async def _step(self, work: Callable[[], Awaitable[bool | None]]) -> bool:
        """Raises `RunStoppedError` where no other candidate could go on either."""
        if self.verdict is not None:
            return False
        run, variant = self.run, self.run.arms.candidate.variant.name
        self._running[:] = [*(name for name in self._running if name != variant), variant]
        if len(self._running) > _MOST_RUNNING:
            await run.session.discard(self._running.pop(0))
        self.has_run = True
        try:
            has_more = await work()
        except ConfigError as error:
            self.withdraw("failed", str(error))
            return False
        self._measure()
        if run.stop and run.stop.code in _STOPS_ALL:
            raise run.stop
        if run.stop:
            self.withdraw("failed", str(run.stop))
        return bool(has_more)

    async def _pilot(self) -> None:
        await self.run.pilot(self.piloted)
        if self._refusal() and not self.run.stop:  # A few traces may be refused for reasons of their own.
            self.piloted = max(self.piloted, _REFUSED_TRACES)
            await self.run.pilot(self.piloted)
            self.run.stop = self.run.stop or self._refusal()

    def _measure(self) -> None:
        pairs = self.run.pairs
        self.use, self.today = use_of(pairs, "candidate"), use_of(pairs, "control")
        self.outcomes = list(map(Suite(self.config, pairs).outcome, pairs))
        self.scores = scores_of(self.outcomes, next(iter(self.config.cohorts)))
        if self.has_looked and not self.run.stop:
            self.is_harmed = self.run.evidence().decide().verdict_state == "dont_ship"

    def _refusal(self) -> RunStoppedError | None:
        """A user's agent meets a bad key or an unknown model as an error of its own, in every replay."""
        statuses = {
            replay.fault and replay.fault.status for replay in replays_of(self.run.pairs, "candidate")
        }
        if len(statuses) != 1 or (status := statuses.pop()) not in _REFUSALS:
            return None
        cause = f"Every replay was refused (HTTP {status})."
        return RunStoppedError(_REFUSALS[status], cause, "Check the model's name and its key.")
