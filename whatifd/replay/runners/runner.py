"""What replays a case for one variant, whatever the kind of agent."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from whatifd.base.faults import Fault
from whatifd.base.usage import Usage
from whatifd.config import Config
from whatifd.contract import ReplayConfig, ReplayOutput, ToolSpan
from whatifd.errors import RunStoppedError
from whatifd.models.call import Reply, Request
from whatifd.models.gateway import Gateway
from whatifd.models.throttle import Throttle
from whatifd.models.wire import WireReply
from whatifd.replay.case import Case, Replay
from whatifd.replay.recorded import split_arguments
from whatifd.replay.relay.trials import Trials
from whatifd.replay.simulate import simulated_result, simulation_request
from whatifd.replay.variant import ToolDefinitions, Variant
from whatifd.traces.messages import tool_definition

AnyReply = TypeVar("AnyReply", WireReply, Reply)

_REFUSALS_OF_A_WRONG_KEY = 10
_SILENT = Fault(kind="error", code="empty_answer", summary="the answer has no text")


class Runner(Protocol):
    """It takes any number of `replay` calls at once, and queues those over its concurrency."""

    variant: Variant

    def job(self, case: Case) -> Request | ReplayConfig:
        """What the variant sends or is told. Raises `UnreplayableError` where the case lacks something."""

    def surroundings(self, case: Case) -> object:
        """All else that a replay depends on, apart from the recorded tools and the user's code."""

    def editable_prompts(self, case: Case) -> list[str]:
        """The texts that prompt edits apply to."""

    def takes(self, case: Case, override: str) -> bool:
        """Whether this one of the variant's overrides would reach the agent."""

    def unsent(self, case: Case) -> list[str]:
        """What it has to leave out of the recorded request, by name."""

    def expected_use(self, case: Case) -> list[tuple[str, Usage]]:
        """By model, the calls of ours that a replay as long as the recording would make."""

    async def start(self) -> None:
        """Load the agent, once. Raises `ConfigError` if it cannot be imported or started."""

    async def replay(self, case: Case) -> Replay:
        """Run one case. Its own problems are the result's `fault`; `RunStoppedError` ends the run."""


class StoredCalls(Protocol):
    """The replies that users' agents got through the relay, the simulated user's, and single turns."""

    def find_call(self, key: str, shape: type[AnyReply]) -> tuple[AnyReply, str] | None:
        """A reply, and the run that paid for it."""

    def keep_call(self, key: str, reply: WireReply | Reply) -> str:
        """Gives this run's id."""

    def find_turn(self, key: str) -> Replay | None:
        """A turn of a conversation that this run began, and may not have finished."""

    def keep_turn(self, key: str, turn: Replay) -> None:
        """No other run reuses it."""


class Services:
    """What a session's runners share.

    One limit on concurrency covers all, so that they meet the same load. `asking` has a lock for each
    request to the simulated user, which variants share.
    """

    def __init__(self, config: Config, gateway: Gateway, calls: StoredCalls) -> None:
        self.calls, self.trials = calls, Trials()
        # An agent may make several calls at once.
        self.relayed = Throttle(4 * config.target.concurrency, service="The agent's model")
        self.target, self.timeouts, self.gateway = config.target, config.timeouts, gateway
        self.throttle = Throttle(
            config.target.concurrency, service="The agent's model or one of its services"
        )
        self.config = config
        self.users = Throttle(config.scorer.concurrency, service="The model that plays the user")
        self.asking = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._simulations = Throttle(config.scorer.concurrency, service="The model that simulates tools")
        self._replays, self._only_refused = 0, True
        self.recorded_tools: dict[object, ToolSpan] = {}

    def note_tools(self, case: Case) -> None:
        """Keep one call, without its values, for each way in which a tool is called."""
        for call in (call for turn in case.turns or [case] for call in turn.recorded_calls):
            positional, names = split_arguments(call.args)
            args = {"args": [None] * len(positional), "kwargs": dict.fromkeys(names)}
            self.recorded_tools[call.name, len(positional), *sorted(names)] = ToolSpan(call.name, args)

    async def simulate(
        self,
        case: Case,
        name: str,
        args: Any,
        earlier: Sequence[ToolSpan] = (),
        tools: ToolDefinitions | None = None,
    ) -> str:
        definitions = tools or [tool_definition(tool) for tool in case.trace.tools]
        request = simulation_request(self.config.scorer, case, definitions, name, args, earlier)
        reply = await self.gateway.generate(
            request, throttle=self._simulations, timeout_s=self.timeouts.score_seconds, in_replay=True
        )
        return simulated_result(reply)

    def watch_for_a_wrong_key(self, fault: Fault | None) -> None:
        """A runner's 401 may be a tool's or the change's doing, unless every replay so far has had one."""
        self._only_refused &= was_refused(fault)
        self._replays += 1
        if fault and self._only_refused and self._replays >= _REFUSALS_OF_A_WRONG_KEY:
            raise RunStoppedError(
                "invalid_api_key",
                f"A service refused the runner's API key in every replay: {fault.summary}.",
                "Set the key that your agent uses to a valid one.",
            )


def was_refused(fault: Fault | None) -> bool:
    """Whether a service refused the key that the user's code gave it."""
    return fault is not None and fault.status == 401


def failed_if_silent(replay: Replay, case: Case) -> Replay:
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
