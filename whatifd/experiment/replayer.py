"""Replays one arm of one case, with retries and within the budget."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from whatifd.base.faults import Fault
from whatifd.base.usercode import NO_CREDIT, OUT_OF_CREDIT, out_of_credit
from whatifd.config import Config
from whatifd.contract import ReplayConfig, ReplayOutput
from whatifd.engines.protocol import Engine
from whatifd.errors import RunStoppedError
from whatifd.models.call import Reply, Request
from whatifd.models.gateway import Gateway
from whatifd.models.prices import reported_usage
from whatifd.models.throttle import Throttle
from whatifd.replay.case import Case, Replay
from whatifd.replay.code import Code
from whatifd.replay.runners.builtin import BuiltinRunner
from whatifd.replay.runners.workers import Workers
from whatifd.replay.simulate import simulated_result, simulation_request
from whatifd.traces.messages import tool_definition

_REFUSALS_OF_A_WRONG_KEY = 10
_REPORTED_BY_THE_RUNNER = ("runner_exception", "service_unavailable")
_SILENT = Fault(kind="error", code="empty_answer", summary="the answer has no text")


def was_refused(fault: Fault | None) -> bool:
    """Whether a service refused the key that the user's code gave it."""
    return fault is not None and fault.status == 401


class Replayer:
    """Both arms share one limit, `target.concurrency`, so that they meet the same load."""

    def __init__(self, config: Config, engine: Engine, gateway: Gateway) -> None:
        self._config, self._engine, self._gateway = config, engine, gateway
        self._throttle = Throttle(
            config.target.concurrency, service="The agent's model or one of its services"
        )
        self._simulations = Throttle(config.scorer.concurrency, service="The model that simulates tools")
        self._builtin = BuiltinRunner(config, self._generate, self._simulate)
        self._runners: dict[str, Workers] = {}
        self._finished, self._only_refused = 0, True

    def open(self, arm: str, checkout: Path | None = None) -> Workers:
        """The user's runner for an arm. It starts on first use."""
        if arm not in self._runners:
            code = Code(checkout=checkout, python=self._config.control.python if arm == "control" else None)
            self._runners[arm] = self._engine.workers(arm, code, self._simulate)
        return self._runners[arm]

    async def close(self, *arms: str) -> None:
        for arm in arms or list(self._runners):
            await self._runners.pop(arm).close()

    async def replay(self, case: Case, arm: str, job: Request | ReplayConfig) -> Replay:
        if isinstance(job, Request):
            return _failed_if_silent(await self._builtin.replay(case, job), case)
        await self.open(arm).start()
        replay = await self._throttle.run(lambda: self._attempt(case, arm, job), lambda replay: replay.fault)
        self._watch_for_a_wrong_key(replay.fault)
        return _failed_if_silent(replay, case)

    def _watch_for_a_wrong_key(self, fault: Fault | None) -> None:
        """A runner's 401 may be a tool's or the change's doing, unless every replay so far has had one."""
        self._only_refused &= was_refused(fault)
        self._finished += 1
        if fault and self._only_refused and self._finished >= _REFUSALS_OF_A_WRONG_KEY:
            raise RunStoppedError(
                "invalid_api_key",
                f"A service refused the runner's API key in every replay: {fault.summary}.",
                "Set the key that your agent uses to a valid one.",
            )

    async def _attempt(self, case: Case, arm: str, settings: ReplayConfig) -> Replay:
        budget = self._gateway.budget
        async with budget.admit_replay(arm):
            replay = await self.open(arm).replay(case, settings)
            usage = reported_usage(replay.reported_usage, model=settings.model or case.trace.model)
            budget.charge_replay(arm, usage, finished=replay.output is not None)
        if replay.fault and self._is_out_of_credit(replay.fault):
            budget.halt(stop := out_of_credit("An account that the runner uses", replay.fault.summary))
            raise stop
        return replace(replay, usage=usage)

    def _is_out_of_credit(self, fault: Fault) -> bool:
        """An `exec:` runner has only its error frame in which to pass on what the provider said."""
        said = f"{fault.summary} {fault.detail}"
        is_relayed = self._config.target.kind == "exec" and fault.code in _REPORTED_BY_THE_RUNNER
        return fault.code == OUT_OF_CREDIT or (is_relayed and bool(NO_CREDIT.search(said)))

    async def _generate(self, request: Request, timeout_s: float) -> Reply | Fault:
        return await self._gateway.generate(request, throttle=self._throttle, timeout_s=timeout_s)

    async def _simulate(
        self, case: Case, name: str, args: Any, tools: list[dict[str, Any]] | None = None
    ) -> str:
        definitions = tools or [tool_definition(tool) for tool in case.trace.tools]
        request = simulation_request(self._config.scorer, case, definitions, name, args)
        timeout_s = self._config.timeouts.score_seconds
        reply = await self._gateway.generate(
            request, throttle=self._simulations, timeout_s=timeout_s, in_replay=True
        )
        return simulated_result(reply)


def _failed_if_silent(replay: Replay, case: Case) -> Replay:
    """Silence where an answer is due is an error, since it would pass any test of what must not be said."""
    output, expected = replay.output, case.trace.expected
    if replay.fault or output is None or output.text.strip():
        return replay
    due = case.recorded if expected is None else ReplayOutput(expected)
    if output.tool_spans:
        is_silent = case.step is None and due is not None and bool(due.text.strip())
    else:
        is_silent = due is None or bool(due.text.strip() or due.tool_spans)
    return replace(replay, fault=_SILENT) if is_silent else replay
