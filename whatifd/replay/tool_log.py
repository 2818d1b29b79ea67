"""What one replay did with tools, whether its agent looked them up or we answered the model's calls."""

import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from whatifd.base.clock import Clock
from whatifd.base.faults import Fault
from whatifd.base.usercode import fault_from
from whatifd.config.target import TargetConfig
from whatifd.contract import ToolSpan
from whatifd.errors import RunStoppedError
from whatifd.replay.case import Case, MadeCall
from whatifd.replay.ordered_tools import OrderedTools
from whatifd.replay.recorded import Parameters, RecordedTools
from whatifd.replay.simulate import SimulationError
from whatifd.replay.variant import ToolDefinitions
from whatifd.traces.messages import as_text

Simulate = Callable[[str, Any, Sequence[ToolSpan]], Awaitable[str]]
"""Gives a result that the recording lacks, from the name, the arguments and the turn's earlier calls."""


class Stopwatch:
    """Time that an agent spent waiting for us. `owed_s` is the part that it would wait in production too."""

    def __init__(self) -> None:
        self.clock = Clock()
        self.waited_s = self.owed_s = 0.0
        self._depth, self._since = 0, 0.0

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self._since = self._since if self._depth else time.perf_counter()
        self._depth += 1
        self.clock.pause()
        try:
            yield
        finally:
            self.clock.resume()
            self._depth -= 1
            self.waited_s += 0 if self._depth else time.perf_counter() - self._since

    def add(self, seconds: float) -> None:
        self.owed_s += seconds
        self.clock.used_s += seconds


class ToolLog:
    """`gap` is the first thing that left the replay without a result, whatever the agent did next."""

    def __init__(
        self, case: Case, target: TargetConfig, simulate: Simulate, definitions: ToolDefinitions | None = None
    ) -> None:
        self.spans: list[ToolSpan] = []
        self.gap: Fault | None = None
        tools, loose = definitions or case.trace.tools, case.matches_loosely
        self._ordered = case.so_far and OrderedTools(case.so_far, target.tools, tools, loose=loose)
        self._recorded = self._ordered or RecordedTools(case.recorded_calls, target.tools, tools, loose=loose)
        self.tool_use = self._recorded.tool_use
        self._simulate = simulate

    @property
    def calls_so_far(self) -> Sequence[MadeCall]:
        return self._ordered.made if self._ordered else ()

    async def serve(self, call: ToolSpan, parameters: Parameters | None = None) -> ToolSpan:
        """The call with its result. Without one, there is a gap, or else the agent is to run the tool."""
        answer = self._recorded.serve(call.name, call.args, parameters)
        text = await self._simulated(call) if answer.how == "simulated" else answer.text
        if answer.how == "missed":
            self.gap = self.gap or miss(call.name, detail=as_text(call.args))
        return self.note_call(replace(call, output=text, error=answer.error))

    async def answer(self, call: ToolSpan, offered: Collection[str]) -> ToolSpan:
        """`serve`, for a model's call. The recording must not stand in for a tool that is gone."""
        if call.name in offered:
            return await self.serve(call)
        return self.note_call(replace(call, output=f"There is no tool named {call.name}.", error=True))

    def note_call(self, call: ToolSpan) -> ToolSpan:
        self.spans.append(call)
        return call

    def note_steering(self, call: ToolSpan) -> None:
        """A call that the agent's framework takes for itself."""
        if self._ordered:
            self._ordered.note(call.name, call.args)
        self.note_call(call)

    def note_results(self, results: Mapping[str, str]) -> None:
        """Fill in what the agent answered for itself, by the id of the call."""
        for index, span in enumerate(self.spans):
            if span.output is None and span.tool_call_id and span.tool_call_id in results:
                self.spans[index] = replace(span, output=results[span.tool_call_id])

    async def _simulated(self, call: ToolSpan) -> str | None:
        try:
            return None if self.gap else await self._simulate(call.name, call.args, list(self.spans))
        except RunStoppedError:
            raise
        except SimulationError as error:
            self.gap = error.fault
        except Exception as error:
            self.gap = fault_from(error, code="tool_simulation_failed", kind="unknown")
        return None


def too_many_steps(target: TargetConfig) -> Fault:
    summary = f"still calling tools after target.max_steps ({target.max_steps})"
    return Fault(kind="error", code="step_limit", summary=summary)


def miss(tool: str, *, detail: str) -> Fault:
    return Fault(kind="unknown", code="tool_cache_miss", summary=tool[:100], detail=detail[:4000])
