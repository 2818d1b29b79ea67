"""Which tool calls may reach an agent, and the proof that it took their results from the recording."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from whatifd.config.target import TargetConfig, settings_of
from whatifd.contract import ToolSpan
from whatifd.errors import RunStoppedError
from whatifd.replay.case import Case
from whatifd.replay.driver import Driver
from whatifd.replay.relay.trials import OFFERS_TOOLS, REACHES_RELAY, STAYS_WITHIN

_REFUSED_ARGUMENTS = re.compile("error|invalid", re.IGNORECASE)


@dataclass
class Habits:
    """What is known of one variant's agent.

    Attributes:
        is_unmodified: It is a command or a plain function, and knows nothing of whatifd.
        may_look_up: Its code has the means to look up any tool.
        wrapped: The tools that it has marked `@replayable`.
        proved: The claims that a trial has shown to hold.
    """

    is_unmodified: bool = False
    may_look_up: bool = False
    wrapped: set[str] = field(default_factory=set)
    proved: set[str] = field(default_factory=set)


class Handover:
    """For one replay. Its methods raise `RunStoppedError` where a tool may really have run."""

    def __init__(self, case: Case, target: TargetConfig, habits: Habits, driver: Driver) -> None:
        self._case, self._target, self._habits, self._driver = case, target, habits, driver
        self.connected_directly = False
        self._claims: set[str] = set()
        self._waiting: dict[str, str] = {}
        self._handed = self._lookups = 0

    def is_looked_up(self, name: str) -> bool:
        """Whether the agent can be expected to look this tool up, and so gets its calls."""
        return self._habits.may_look_up or name in self._habits.wrapped

    def note_wrapped(self, name: str) -> None:
        self._habits.wrapped.add(name)

    async def before_replay(self, *, has_something_to_supply: bool) -> None:
        """Nothing but the relay keeps an agent from the tools that it cannot look up."""
        has_tools = bool(self._recorded_tools() or self._case.trace.tools)
        if self._habits.is_unmodified and (has_tools or has_something_to_supply):
            await self._begin([REACHES_RELAY, *([OFFERS_TOOLS] if self._recorded_tools() else ())])
        elif self._recorded_tools() and not self._habits.may_look_up:
            await self._begin([STAYS_WITHIN])

    async def saw_request(self, answers: Mapping[str, str], *, offers_tools: bool, is_main: bool) -> None:
        """`answers` has the tool results that the request holds, by the id of their call."""
        for call_id in answers.keys() & self._waiting.keys():
            if (name := self._waiting.pop(call_id)) not in self._claims:
                continue
            if name not in self._habits.wrapped or not _REFUSED_ARGUMENTS.search(answers[call_id]):
                raise _not_from_recording(name)
            await self._settle([name], proved=False)  # Its framework refused the arguments.
        shown = {
            REACHES_RELAY: offers_tools or is_main,
            OFFERS_TOOLS: offers_tools,
            STAYS_WITHIN: offers_tools,
        }
        await self._settle([claim for claim in shown if shown[claim] and claim in self._claims], proved=True)

    async def before_handing_over(self, calls: Sequence[ToolSpan]) -> None:
        self._handed, self._lookups = len(calls), 0
        self._waiting |= {call.tool_call_id or "": call.name for call in calls}
        await self._begin([call.name for call in calls if not self.may_run(call.name)])

    async def saw_lookup(self, name: str) -> None:
        """A runner may look a tool up under another name, so as many lookups as calls prove them all."""
        self._lookups += 1
        proved = self._tools_on_trial() if self._lookups >= self._handed else self._tools_on_trial() & {name}
        await self._settle(proved, proved=True)

    async def after_replay(self, *, answered: bool, requests: int) -> None:
        if tools := sorted(self._tools_on_trial() - self._habits.wrapped):
            if answered or await self._driver.doubt(tools):
                raise _not_from_recording(tools[0])
        elif STAYS_WITHIN in self._claims and self._recorded_tools() and self.connected_directly:
            raise _bypassed(self._recorded_tools()[0])
        elif STAYS_WITHIN in self._claims:
            await self._settle([STAYS_WITHIN], proved=answered)
        elif answered and self._claims & {REACHES_RELAY, OFFERS_TOOLS}:
            recorded = self._recorded_tools()
            if recorded and (OFFERS_TOOLS in self._claims or not requests):
                raise _bypassed(recorded[0] if requests else None)
            if not requests and await self._driver.doubt([REACHES_RELAY]):
                raise _bypassed(None)

    async def _begin(self, claims: list[str]) -> None:
        if unknown := [claim for claim in claims if claim not in self._habits.proved]:
            unproved = await self._driver.begin_trial(unknown)
            self._claims.update(unproved)
            self._habits.proved.update(set(unknown) - set(unproved))

    async def _settle(self, claims: Collection[str], *, proved: bool) -> None:
        if claims:
            self._claims.difference_update(claims)
            await self._driver.settle_trial(list(claims), proved)

    def _tools_on_trial(self) -> set[str]:
        return self._claims - {REACHES_RELAY, OFFERS_TOOLS, STAYS_WITHIN}

    def _recorded_tools(self) -> list[str]:
        """Those of the turn that would do harm if the relay were bypassed."""
        names = (call.name for call in self._case.recorded_calls)
        return [name for name in names if not (self.may_run(name) or name in self._habits.wrapped)]

    def may_run(self, name: str) -> bool:
        settings = settings_of(name, self._target.tools)
        return settings.run or settings.on_miss == "live"


def _not_from_recording(tool: str) -> RunStoppedError:
    return RunStoppedError(
        "tool_not_from_recording",
        f"The runner was handed a call of {tool} and did not look it up, so that tool may really have run. "
        "No other replay was handed one.",
        f"Look it up in the recording. If it is safe to run, say so.\ntarget:\n  tools:\n    {tool}: "
        f"{{run: true}}",
    )


def _bypassed(tool: str | None) -> RunStoppedError:
    if tool:
        return RunStoppedError(
            "tool_not_from_recording",
            f"The recording calls {tool}, and the agent offered no tools through the relay. If its own code "
            "calls that tool, or its model calls go elsewhere, the tool may really have run.",
            "Mark it @whatifd.replayable. If it is safe to run, say so.\n"
            f"target:\n  tools:\n    {tool}: {{run: true}}",
        )
    return RunStoppedError(
        "relay_bypassed",
        "The agent answered with no model call that we could see, so it got neither the history, the change "
        "nor the recorded tools, and its own tools may have run.",
        "Have its client take its address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL, and not from a "
        "base_url in the code. For another provider, write a runner.",
    )
