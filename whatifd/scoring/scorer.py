"""Rates outputs within the run's limits on concurrency, retries and cost."""

from dataclasses import replace
from typing import Protocol

from whatifd.base.faults import Fault
from whatifd.base.usage import Usage
from whatifd.config import Config
from whatifd.config.scorer import MetricConfig
from whatifd.contract import ScoreCase
from whatifd.models.call import Reply, Request
from whatifd.models.gateway import Gateway
from whatifd.models.throttle import Throttle
from whatifd.scoring.judge import Ask
from whatifd.scoring.metrics import Raters, uses_rubric
from whatifd.scoring.values import Grade


class StoredCalls(Protocol):
    async def ask(self, request: Request, send: Ask) -> Reply | Fault:
        """The stored reply, or else what `send` gives."""


class Scorer:
    """Rates within `scorer.concurrency`, with retries, and counts the judge's use."""

    def __init__(self, config: Config, gateway: Gateway, raters: Raters) -> None:
        self._gateway, self._raters = gateway, raters
        self._timeout_s = config.timeouts.score_seconds
        self._judge_calls = Throttle(
            config.scorer.concurrency, service=f"The judge {config.scorer.judge_model}"
        )
        self._function_calls = Throttle(config.scorer.concurrency, service="A service that score_fn calls")
        self._judged: list[str] | None = None

    async def start(self) -> list[str]:
        """Import the user's scorers, and name the metrics that seem to call the judge."""
        if self._judged is None:
            self._judged = await self._raters.load()
        return self._judged

    async def rate(
        self, metric: MetricConfig, case: ScoreCase, *, stored: StoredCalls | None = None
    ) -> Grade:
        used: list[Usage] = []
        judge_faults: list[Fault] = []

        async def ask(request: Request) -> Reply | Fault:
            reply = await (stored.ask(request, self.ask) if stored else self.ask(request))
            if isinstance(reply, Reply):
                used.append(reply.usage)
            else:
                judge_faults.append(reply)
            return reply

        if uses_rubric(metric):
            grade = await self._raters.rate(metric, case, ask)
        else:
            await self.start()
            grade = await self._function_calls.run(
                lambda: self._raters.rate(metric, case, ask),
                lambda grade: None if judge_faults else grade.fault,  # The judge's calls had their retries.
            )
            if judge_faults and not grade.fault:  # The function hid an outage behind a score of its own.
                grade = Grade(fault=replace(judge_faults[0], kind="unknown"))
        return replace(grade, usage=sum(used, Usage()))

    async def ask(self, request: Request) -> Reply | Fault:
        """One call to the judge, within its limits."""
        return await self._gateway.generate(request, throttle=self._judge_calls, timeout_s=self._timeout_s)
