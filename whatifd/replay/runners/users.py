"""A user's `python:` or `exec:` runner, with retries and within the budget."""

from collections.abc import Callable
from dataclasses import replace

from whatifd.base.faults import Fault
from whatifd.base.usage import Usage
from whatifd.base.usercode import NO_CREDIT, OUT_OF_CREDIT, out_of_credit
from whatifd.contract import ReplayConfig
from whatifd.models.prices import reported_usage
from whatifd.replay.case import Case, Replay
from whatifd.replay.runners.runner import Services, failed_if_silent
from whatifd.replay.runners.workers import Workers
from whatifd.replay.variant import Variant

_REPORTED_BY_THE_RUNNER = ("runner_exception", "service_unavailable")


class UsersRunner:
    """`workers` gives the variant's processes. It is called only once they are needed."""

    def __init__(self, variant: Variant, services: Services, workers: Callable[[], Workers]) -> None:
        self.variant, self._services, self._workers = variant, services, workers

    def job(self, case: Case) -> ReplayConfig:
        return self.variant.settings(case)

    def surroundings(self, case: Case) -> object:
        return case.input, case.trace.tools

    def editable_prompts(self, case: Case) -> list[str]:
        return [self.variant.original.prompt(case) or ""]

    def takes(self, case: Case, override: str) -> bool:
        return True

    def expected_use(self, case: Case) -> list[tuple[str, Usage]]:
        return []

    async def start(self) -> None:
        await self._workers().start()

    async def replay(self, case: Case) -> Replay:
        await self.start()
        replay = await self._services.throttle.run(lambda: self._attempt(case), lambda replay: replay.fault)
        self._services.watch_for_a_wrong_key(replay.fault)
        return failed_if_silent(replay, case)

    async def _attempt(self, case: Case) -> Replay:
        budget, name, settings = self._services.gateway.budget, self.variant.name, self.job(case)
        async with budget.admit_replay(name):
            replay = await self._workers().replay(case, settings)
            usage = reported_usage(replay.reported_usage, model=settings.model or case.trace.model)
            budget.charge_replay(name, usage, finished=replay.output is not None)
        if replay.fault and self._is_out_of_credit(replay.fault):
            budget.halt(stop := out_of_credit("An account that the runner uses", replay.fault.summary))
            raise stop
        return replace(replay, usage=usage)

    def _is_out_of_credit(self, fault: Fault) -> bool:
        """An `exec:` runner has only its error frame in which to pass on what the provider said."""
        said = f"{fault.summary} {fault.detail}"
        is_relayed = self._services.target.kind == "exec" and fault.code in _REPORTED_BY_THE_RUNNER
        return fault.code == OUT_OF_CREDIT or (is_relayed and bool(NO_CREDIT.search(said)))
