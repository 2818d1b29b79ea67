"""The frames that a child sends under the `whatifd-exec/1` protocol, and reading one."""

import json
import math
import re
from typing import Any

import msgspec

from whatifd.base.faults import Fault

MAX_FRAME_BYTES = 32 * 2**20
_MAX_DEPTH = 100


class FrameError(Exception):
    """A child broke the protocol. The message holds none of what it sent."""


class Agent(msgspec.Struct):
    """What one of our own workers knows of the agent that it runs."""

    is_unmodified: bool = False
    may_look_up: bool = False
    wrapped: list[str] = []


class Hello(msgspec.Struct, tag="hello"):
    protocol: str
    runner_name: str | None = None
    runner_version: Any = None
    whatifd_agent: Agent | None = None


class ToolWrapped(msgspec.Struct, tag="tool_wrapped"):
    """A Python agent marked a tool `@replayable` during a replay."""

    request_id: str
    tool_name: str


class ToolLookup(msgspec.Struct, tag="tool_lookup"):
    """`parameters` is a Python tool's signature."""

    request_id: str
    lookup_id: str | int
    tool_name: str
    args: Any = None
    parameters: dict[str, Any] | None = None


class ToolRan(msgspec.Struct, tag="tool_ran"):
    """The result of a tool that ran live."""

    request_id: str
    lookup_id: str | int
    output: Any = None
    error: bool = False


class Span(msgspec.Struct):
    name: str
    args: Any = None
    output: Any = None
    tool_call_id: str | None = None
    error: bool | None = None


class Output(msgspec.Struct):
    text: str
    tool_spans: list[Span] | None = None
    metadata: dict[str, Any] | None = None


class Observed(msgspec.Struct):
    """What only our own workers can see of a replay."""

    seconds: float = 0
    keys_read: list[str] | None = None
    code_ran: list[str] | None = None
    connected_directly: bool = False
    fault: Fault | None = None


class ReplayResponse(msgspec.Struct, tag="replay_response"):
    """`keys_read` is what an `exec:` runner says that it applied of its `replay_config`."""

    request_id: str
    output: Output
    keys_read: list[str] | None = None
    observed: Observed | None = None


class ReplayError(msgspec.Struct, tag="replay_error"):
    request_id: str
    code: str | None = None
    message: str | None = None
    retryable: bool | None = None
    details: Any = None
    observed: Observed | None = None


Frame = Hello | ToolLookup | ToolRan | ToolWrapped | ReplayResponse | ReplayError
_TYPES = {kind.__struct_config__.tag: kind for kind in Frame.__args__}


def parse_frame(line: bytes) -> Frame:
    """One line of a child's stdout. Unknown fields are ignored; anything else amiss raises `FrameError`."""
    try:
        raw = _portable(json.loads(line.decode("utf-8-sig")), _MAX_DEPTH)
    except (ValueError, RecursionError):
        raise FrameError("a line on stdout is not UTF-8 JSON (write logs to stderr)") from None
    if not isinstance(raw, dict) or raw.get("v") != 1 or raw["v"] is True:
        raise FrameError('a line on stdout is not an object with "v": 1 (write logs to stderr)')
    kind = raw.get("type")
    if not isinstance(kind, str) or kind not in _TYPES:
        raise FrameError(f"a frame's type is not one of {', '.join(map(str, _TYPES))}")
    try:
        frame: Frame = msgspec.convert(raw, _TYPES[kind])
    except msgspec.ValidationError as error:
        cause = re.sub(r"^Invalid .*(?= - at )", "Invalid value", str(error), flags=re.DOTALL)
        raise FrameError(f"a {kind} frame is wrong: {cause}") from None
    return frame


def _portable(value: Any, depth: int) -> Any:
    """The value without what later stages could not store: half a surrogate pair, NaN, endless nesting."""
    if depth < 0:
        raise FrameError(f"a frame is nested more than {_MAX_DEPTH} deep")
    if isinstance(value, str):
        return value if value.isascii() else value.encode("utf-8", "replace").decode()
    if isinstance(value, dict):
        return {_portable(key, depth): _portable(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_portable(item, depth - 1) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
