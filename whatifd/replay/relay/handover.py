"""Which tool calls may reach an agent, and the proof that it took their results from the recording."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from whatifd.config.target import TargetConfig, settings_of
from whatifd.contract import ToolSpan
from whatifd.errors import RunStoppedError
from whatifd.models.apis.api import Json, named_part
from whatifd.replay.case import Case, Replay
from whatifd.replay.driver import Driver
from whatifd.replay.recorded import split_arguments
from whatifd.replay.relay.barred import BarredTools, Rules
from whatifd.replay.relay.trials import OFFERS_TOOLS, REACHES_RELAY, STAYS_WITHIN, left_to_the_model, looks_up
from whatifd.replay.workers.fence.reasons import TOOL
from whatifd.traces.messages import tool_definition
from whatifd.traces.values import plain_name

# What pydantic, the frameworks, a call with the wrong arguments and a JSON parser say.
_REFUSED_ARGUMENTS = re.compile(
    r"validation error|invalid (json|input)|error invoking tool|\barguments?\b|line \d+ column \d+",
    re.IGNORECASE,
)


@dataclass
class Habits:
    """What is known of one variant's agent.

    Attributes:
        is_unmodified: It is a command or a plain function, and knows nothing of whatifd.
        may_look_up: Its code has the means to look up any tool.
        lookups: As in `Launch`.
        looked_up: The tools that an `exec:` runner has been seen to look up.
        doubted: Each trace in which it answered without a lookup of a recorded tool, with that tool.
        wrapped: The tools that it has marked `@replayable`.
        offered: The tools that it has offered to a model.
        parameters: Those of each tool that was recorded or offered.
        recorded: The tools that a recording calls. True for one whose arguments have no names there.
        steering: The tools that steer its framework, and so are its own to run.
        proved: The claims that a trial has shown to hold.
    """

    barred: BarredTools | None = None
    is_unmodified: bool = False
    may_look_up: bool = False
    lookups: str = ""
    looked_up: set[str] = field(default_factory=set)
    doubted: set[tuple[str, str]] = field(default_factory=set)
    wrapped: set[str] = field(default_factory=set)
    offered: set[str] = field(default_factory=set)
    parameters: dict[str, set[str]] = field(default_factory=dict)
    recorded: dict[str, bool] = field(default_factory=dict)
    steering: set[str] = field(default_factory=set)
    proved: set[str] = field(default_factory=set)


class Handover:
    """For one replay. Its methods raise `RunStoppedError` where a tool may really have run."""

    def __init__(self, case: Case, target: TargetConfig, habits: Habits, driver: Driver) -> None:
        self._case, self._target, self._habits, self._driver = case, target, habits, driver
        self.connected_directly = False
        self._claims: set[str] = set()
        self._waiting: dict[str, str] = {}
        self._handed_over: set[str] = set()
        self._last_handed: list[str] = []
        self._lookups = 0
        self._is_as_recorded = not case.so_far or case.so_far.is_as_recorded

    def is_looked_up(self, name: str) -> bool:
        """Whether the agent can be expected to look this tool up, and so gets its calls."""
        return self._habits.may_look_up or name in self._habits.wrapped

    def note_wrapped(self, name: str) -> None:
        self._habits.wrapped.add(name)
        self._bar({})

    def note_tools(self, definitions: Iterable[Json], steering: Collection[str] = ()) -> None:
        tools = (tool_definition(tool)["function"] for tool in map(named_part, definitions) if "name" in tool)
        self._habits.steering.update(steering)
        self._bar({tool["name"]: tool["parameters"].get("properties") or () for tool in tools})

    async def before_replay(self, *, has_something_to_supply: bool) -> None:
        """Nothing but the relay keeps an agent from the tools that it cannot look up."""
        for call in [*self._case.other_calls, *self._case.known_calls]:
            positional, names = split_arguments(call.args)
            self._habits.parameters.setdefault(call.name, set()).update(names)
            self._habits.recorded[call.name] = bool(positional) or self._habits.recorded.get(call.name, False)
        self.note_tools(self._case.trace.tools)
        recorded = self._recorded_tools()
        # Once a conversation has left its recording, any of its tools may come up in any turn.
        expected = [name for name in self._never_offered() if name in recorded or not self._is_as_recorded]
        claims = list(map(left_to_the_model, expected))
        if self._habits.is_unmodified and (recorded or self._case.trace.tools or has_something_to_supply):
            await self._begin([REACHES_RELAY, *([OFFERS_TOOLS] if recorded else ()), *claims])
        elif self._habits.lookups:
            await self._begin([*map(self._looks_up, recorded), *claims])
        elif recorded and not self._habits.may_look_up:
            await self._begin([STAYS_WITHIN, *claims])
        elif not self._is_as_recorded:
            await self._begin(claims)

    async def saw_request(
        self, answers: Mapping[str, str], *, offered: Collection[str], is_main: bool
    ) -> None:
        """`answers` has the tool results that the request holds, by the id of their call."""
        for call_id in answers.keys() & self._waiting.keys():
            if (name := self._waiting.pop(call_id)) not in self._claims:
                continue
            if name not in self._habits.wrapped or not _REFUSED_ARGUMENTS.search(answers[call_id]):
                raise _not_from_recording(name)
            await self._settle([name], proved=False)  # Its framework refused the arguments.
        if not self._habits.offered.issuperset(offered):
            self._habits.offered.update(offered)
            self._bar({})
        shown = {REACHES_RELAY} if is_main else set()
        if offered:
            shown |= {REACHES_RELAY, OFFERS_TOOLS, STAYS_WITHIN, *map(left_to_the_model, offered)}
            shown.update(map(self._looks_up, self._recorded_tools()))  # Now each call is seen.
        await self._settle(shown & self._claims, proved=True)

    async def before_handing_over(self, calls: Sequence[ToolSpan]) -> None:
        self._last_handed, self._lookups = [call.name for call in calls], 0
        self._waiting |= {call.tool_call_id or "": call.name for call in calls}
        self._handed_over.update(self._last_handed)
        await self._begin([call.name for call in calls if not self.may_run(call.name)])

    async def saw_lookup(self, name: str) -> None:
        """A runner may look a tool up under another name, so as many lookups as calls prove them all.

        The name of another of its tools is no such name: the one that it was handed may have called that.
        """
        self._lookups += name in self._last_handed or name not in self._habits.offered
        if self._target.kind == "exec":
            self._habits.looked_up.add(name)
            await self._settle(self._claims & {self._looks_up(name), left_to_the_model(name)}, proved=True)
        tools = self._tools_on_trial()
        await self._settle(tools if self._lookups >= len(self._last_handed) else tools & {name}, proved=True)

    def ran_a_tool(self, replay: Replay) -> str | None:
        """A recorded tool whose function the agent entered, though no model could have asked for it."""
        return _entered(self._never_offered(), replay)

    async def after_replay(self, replay: Replay) -> None:
        answered, requests = replay.fault is None, len(replay.requests)
        if tool := requests and self.ran_a_tool(replay):
            raise _called_by_code(tool)
        await self._check_lookups(replay)
        if answered and self._is_as_recorded:
            await self._settle(
                self._claims & set(map(left_to_the_model, self._recorded_tools())), proved=True
            )
        if tools := sorted(self._tools_on_trial() - self._habits.wrapped):
            if answered or await self._driver.doubt(tools):
                raise _not_from_recording(tools[0])
        elif STAYS_WITHIN in self._claims and self._recorded_tools() and self._went_elsewhere(replay):
            tool = self._recorded_tools()[0]
            raise _has_no_lookups(tool) if self._target.kind == "exec" else _bypassed(tool)
        elif STAYS_WITHIN in self._claims:
            await self._settle([STAYS_WITHIN], proved=answered)
        elif answered and self._claims & {REACHES_RELAY, OFFERS_TOOLS}:
            await self._after_unproved(replay)

    async def _check_lookups(self, replay: Replay) -> None:
        """Of an `exec:` runner whose tool calls the relay did not see. Its model may just not have called."""
        habits, trace = self._habits, self._case.trace.trace_id
        missing = [name for name in self._recorded_tools() if self._looks_up(name) in self._claims]
        listed = {span.name for span in replay.output.tool_spans} if replay.output else set()
        if tool := _entered(missing, replay) or next((name for name in missing if name in listed), None):
            raise _not_looked_up(f"The runner called {tool} and did not look it up, so it really ran.", tool)
        for tool in dict.fromkeys(missing if replay.fault is None else ()):
            if (trace, tool) not in habits.doubted and await self._driver.doubt([self._looks_up(tool)]):
                raise _not_looked_up(
                    f"Three recordings call {tool}, and the runner answered each without looking it up. It "
                    "offered no tools through the relay, so that tool may really have run.",
                    tool,
                )
            habits.doubted.add((trace, tool))

    def _looks_up(self, tool: str) -> str:
        return looks_up(tool, self._habits.lookups)

    async def _after_unproved(self, replay: Replay) -> None:
        """An unmodified agent answered, and has not shown that the relay stands between it and its tools."""
        recorded = self._recorded_tools()
        if not replay.requests:
            if recorded or await self._driver.doubt([REACHES_RELAY]):
                raise _bypassed(None)
        elif recorded and OFFERS_TOOLS in self._claims:
            # A router may have chosen a path without tools. In Python we would have seen a tool run.
            is_watched = (
                any(".py::" in mark for mark in replay.code_ran or ()) and not self.connected_directly
            )
            if not is_watched or await self._driver.doubt([OFFERS_TOOLS]):
                raise _bypassed(recorded[0])

    def _went_elsewhere(self, replay: Replay) -> bool:
        """An `exec:` runner's connections cannot be seen, so an answer that took no call counts."""
        is_unexplained = self._target.kind == "exec" and not (
            replay.fault or replay.requests or self._lookups
        )
        return self.connected_directly or is_unexplained

    def _bar(self, parameters: Mapping[str, Iterable[str]]) -> None:
        """Add these tools to those that the agent's processes know of."""
        habits = self._habits
        for name, names in parameters.items():
            habits.parameters.setdefault(name, set()).update(names)
        if not habits.barred:
            return
        named = {*habits.parameters, *self._target.tools}
        free = {*filter(self.may_run, named), *habits.wrapped, *habits.steering}
        may_look_up = habits.may_look_up or habits.lookups
        reason = _has_no_lookups if self._target.kind == "exec" else _about_to_run
        tools = {
            name: None if habits.recorded.get(name) and not names else names
            for name, names in habits.parameters.items()
            if name not in free
        }
        rules = Rules(
            tools=tools,
            free=free,
            rest_are_free="*" in free,
            recorded=habits.recorded,
            offered=habits.offered,
            wraps=bool(habits.wrapped),
            stop=(_about_to_act if may_look_up else reason)(TOOL),
            bypass=None if may_look_up else _about_to_bypass(),
            fenced_for=None if may_look_up else min(tools.keys() & habits.recorded or tools, default=None),
        )
        habits.barred.bar(rules)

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
        return self._claims & self._handed_over

    def _never_offered(self) -> list[str]:
        names = [] if self._habits.may_look_up else self._unguarded(self._case.known_calls)
        return [name for name in names if name not in self._habits.offered | self._habits.looked_up]

    def _recorded_tools(self) -> list[str]:
        return self._unguarded(self._case.recorded_calls)

    def _unguarded(self, calls: Sequence[ToolSpan]) -> list[str]:
        """Their tools that would do harm if the relay were bypassed."""
        names = (call.name for call in calls)
        return [name for name in names if not (self.may_run(name) or name in self._habits.wrapped)]

    def may_run(self, name: str) -> bool:
        settings = settings_of(name, self._target.tools)
        return settings.run or settings.on_miss == "live"


def _entered(tools: Collection[str], replay: Replay) -> str | None:
    """One of the tools that a function which ran is named for."""
    names = {plain_name(name): name for name in tools}
    entered = (mark.partition("::")[2].rpartition(".")[2] for mark in replay.code_ran or ())
    return next(filter(None, map(names.get, map(plain_name, entered))), None) if names else None


def _not_looked_up(cause: str, tool: str) -> RunStoppedError:
    return RunStoppedError(
        "tool_not_from_recording",
        cause,
        "Send tool_lookup for it, or have the model's client take its address from OPENAI_BASE_URL or "
        "ANTHROPIC_BASE_URL. If the tool is safe to run, or the agent no longer has it, say so.\n"
        f"target:\n  tools:\n    {tool}: {{on_miss: live}}",
    )


def _has_no_lookups(tool: str) -> RunStoppedError:
    return _not_looked_up(
        f"The runner may run its tool {tool}: the relay did not answer it, and no file of the runner has the "
        "word tool_lookup. If a library sends that frame, put the word in a comment.",
        tool,
    )


def _not_from_recording(tool: str) -> RunStoppedError:
    return RunStoppedError(
        "tool_not_from_recording",
        f"The runner was handed a call of {tool} and did not look it up, so that tool may really have run. "
        "No other replay was handed one.",
        f"Look it up in the recording. If it is safe to run, say so.\ntarget:\n  tools:\n    {tool}: "
        f"{{run: true}}",
    )


def _called_by_code(tool: str) -> RunStoppedError:
    return RunStoppedError(
        "tool_not_from_recording",
        f"The agent's own code called {tool}, which the traces record as a tool, so it really ran.",
        _wrap_or_allow(tool),
    )


def _about_to_run(tool: str) -> RunStoppedError:
    return RunStoppedError(
        "tool_not_from_recording",
        f"The agent called its tool {tool}, and was stopped before it ran. Either its own code calls that "
        "tool, or its model calls do not come through the relay.",
        _wrap_or_allow(tool),
    )


def _about_to_act(tool: str) -> RunStoppedError:
    return RunStoppedError(
        "tool_not_from_recording",
        f"The runner entered its tool {tool} and did not look it up. It was stopped before it wrote, sent or "
        "started anything.",
        f"Look it up in the recording first. If it is safe to run, say so.\ntarget:\n  tools:\n    {tool}: "
        f"{{run: true}}",
    )


def _about_to_bypass() -> RunStoppedError:
    return RunStoppedError(
        "relay_bypassed",
        "The agent was about to offer tools to a model without going through the relay, so it would have "
        "run them. The request was not sent.",
        "Have its client take its address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL, and not from a "
        "base_url in the code. For another provider, write a runner that looks its tools up or marks them "
        "@whatifd.replayable. Give a tool that is safe to run `run: true` under target.tools.",
    )


def _wrap_or_allow(tool: str) -> str:
    return (
        f"Mark it @whatifd.replayable. If it is safe to run, say so.\ntarget:\n  tools:\n    {tool}: "
        f"{{run: true}}"
    )


def _bypassed(tool: str | None) -> RunStoppedError:
    if tool:
        return RunStoppedError(
            "tool_not_from_recording",
            f"The recording calls {tool}, and the agent offered no tools through the relay. If its own code "
            "calls that tool, or its model calls go elsewhere, the tool may really have run.",
            _wrap_or_allow(tool),
        )
    return RunStoppedError(
        "relay_bypassed",
        "The agent answered with no model call that we could see, so it got neither the history, the change "
        "nor the recorded tools, and its own tools may have run.",
        "Have its client take its address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL, and not from a "
        "base_url in the code. For another provider, write a runner.",
    )
