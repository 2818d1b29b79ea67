"""A user's agent or runner, with retries and within the budget."""

from collections.abc import Callable
from dataclasses import replace

from whatifd.base.faults import Fault
from whatifd.base.usage import Usage
from whatifd.base.usercode import NO_CREDIT, OUT_OF_CREDIT, out_of_credit
from whatifd.contract import ReplayConfig
from whatifd.errors import RunStoppedError
from whatifd.models.prices import reported_usage
from whatifd.replay.case import Case, Replay
from whatifd.replay.cases import has_files
from whatifd.replay.runners.runner import Services, failed_if_silent
from whatifd.replay.runners.session_driver import SessionDriver
from whatifd.replay.runners.workers import Workers
from whatifd.replay.variant import UnreplayableError, Variant

_REPORTED_BY_THE_RUNNER = ("runner_exception", "service_unavailable")


class UsersRunner:
    """`workers` gives the variant's processes. It is called only once they are needed."""

    def __init__(self, variant: Variant, services: Services, workers: Callable[[], Workers]) -> None:
        self.variant, self._services, self._workers = variant, services, workers

    def job(self, case: Case) -> ReplayConfig:
        if has_files(case):
            raise UnreplayableError("the user sent a file, and a runner is given only the message's text")
        settings, tools = self.variant.settings(case), self.variant.edits.tools
        return (
            settings if tools is None else replace(settings, overrides={**settings.overrides, "tools": tools})
        )

    def surroundings(self, case: Case) -> object:
        """The relay edits the prompt that the agent sends, which `job` may not know."""
        edits = self.variant.edits
        relayed = edits.prompt_edits, edits.provider_tools
        return case.input, case.trace.tools, self._services.target.max_steps, *filter(None, relayed)

    def editable_prompts(self, case: Case) -> list[str]:
        return [self.variant.original.prompt(case) or ""]

    def takes(self, case: Case, override: str) -> bool:
        return True

    def unsent(self, case: Case) -> list[str]:
        return []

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
        budget, name = self._services.gateway.budget, self.variant.name
        driver, stop = SessionDriver(self._services, self.variant, case), None
        async with budget.admit_replay(name):
            try:
                known = replace(case, other_calls=list(self._services.recorded_tools.values()))
                replay = await self._workers().replay(known, self.variant, driver)
            except RunStoppedError as error:
                raise (stop := error) from None
            finally:
                driver.trial.end(stop)
            # What went through the relay has been charged, call by call.
            reported = None if replay.usage else self._reported(replay, case)
            budget.charge_replay(name, reported, finished=replay.output is not None)
        if replay.fault and self._is_out_of_credit(replay.fault):
            budget.halt(stop := out_of_credit("An account that the runner uses", replay.fault.summary))
            raise stop
        calls_from = next(iter(driver.runs)) if len(driver.runs) == 1 else None
        return replace(replay, usage=replay.usage or reported, calls_from=calls_from)

    def _reported(self, replay: Replay, case: Case) -> Usage | None:
        model, prices = self.job(case).model or case.trace.model, self._services.gateway.routes.prices
        return reported_usage(replay.reported_usage, model=model, prices=prices)

    def _is_out_of_credit(self, fault: Fault) -> bool:
        """An `exec:` runner has only its error frame in which to pass on what the provider said."""
        said = f"{fault.summary} {fault.detail}"
        is_relayed = self._services.target.kind == "exec" and fault.code in _REPORTED_BY_THE_RUNNER
        return fault.code == OUT_OF_CREDIT or (is_relayed and bool(NO_CREDIT.search(said)))
