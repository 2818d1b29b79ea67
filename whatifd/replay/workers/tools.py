"""A worker's tool calls: `tool_cache.lookup`, and functions marked `@replayable`."""

import inspect
import itertools
import json
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, ClassVar, NoReturn, Self

from whatifd.contract import CacheMissError, RecordedToolError
from whatifd.replay.workers.plan import encode_frame
from whatifd.replay.workers.startup import barring
from whatifd.replay.workers.startup.sitecustomize import stop_run
from whatifd.replay.workers.values import as_returned_by, plain
from whatifd.traces.messages import parse_structure

wrapped_tools: set[str] = set()


class Channel:
    """The line to the main process. It takes over stdin and stdout, so that prints go to the log."""

    def __init__(self) -> None:
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def send(self, kind: str, **fields: Any) -> None:
        self._output.write(encode_frame(kind, **fields))
        self._output.flush()

    def receive(self) -> dict[str, Any]:
        frame: dict[str, Any] = json.loads(self._input.readline() or "{}")
        return frame


class Lookups:
    """The `ToolCache` of one replay. Within its `with` block it also serves wrapped tools, in any thread."""

    current: ClassVar["Lookups | None"] = None

    def __init__(self, channel: Channel, request_id: str) -> None:
        self._channel, self._request_id = channel, request_id
        self._pid = os.getpid()
        self._numbers = itertools.count()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        Lookups.current = self
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            Lookups.current = None

    def lookup(self, name: str, args: Any = None) -> Any:
        return parse_structure(_text(name, self.ask(name, plain(args, otherwise=str))))

    def ask(self, name: str, args: Any, parameters: dict[str, Any] | None = None) -> dict[str, Any]:
        """The main process's `tool_result` for one call."""
        if os.getpid() != self._pid:
            _out_of_reach(name)
        with self._lock:
            if Lookups.current is not self:
                stop_run(
                    "tool_cache_reused",
                    f"The runner looked up {name} in the tool_cache of an earlier replay.",
                    "Use the tool_cache that each call is given, or mark the tool @whatifd.replayable.",
                )
            call = {"tool_name": name, "args": args, "parameters": parameters}
            self._channel.send(
                "tool_lookup", request_id=self._request_id, lookup_id=next(self._numbers), **call
            )
            return self._channel.receive()

    def announce(self, name: str) -> None:
        """Tell the main process that a tool has been wrapped."""
        with self._lock:
            if Lookups.current is self and os.getpid() == self._pid:
                self._channel.send("tool_wrapped", request_id=self._request_id, tool_name=name)

    @contextmanager
    def live(self, result: dict[str, Any]) -> Iterator[Callable[[Any], Any]]:
        """Around a tool that really runs. Gives a function that reports its output and returns it."""

        def report(output: Any, *, error: bool = False) -> Any:
            ran = {"lookup_id": result["lookup_id"], "output": plain(output, otherwise=str), "error": error}
            with self._lock:
                if Lookups.current is self:
                    self._channel.send("tool_ran", request_id=self._request_id, **ran)
            return output

        try:
            yield report
        except Exception as error:
            report(str(error), error=True)
            raise


def served_from_recording(tool: Callable[..., Any], name: str | None) -> Callable[..., Any]:
    """What `@replayable` makes of a function during a replay."""
    if not (inspect.isroutine(tool) or (name and callable(tool))):
        raise TypeError("@replayable takes a function. Put it below the other decorators, next to the def.")
    tool_name, signature = name or tool.__name__, inspect.signature(tool)
    # The model may know it by its own name, where the traces have another.
    for known_as in {tool_name, getattr(tool, "__name__", tool_name)}:
        wrapped_tools.add(known_as)
        barring.wrapped.add(barring.bare(known_as))
        if Lookups.current:
            Lookups.current.announce(known_as)

    def ask(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Lookups, dict[str, Any]]:
        lookups = Lookups.current
        if lookups is None:
            _out_of_reach(tool_name)
        return lookups, lookups.ask(tool_name, *_describe_call(signature.bind(*args, **kwargs)))

    @wraps(tool)
    def call(*args: Any, **kwargs: Any) -> Any:
        lookups, result = ask(args, kwargs)
        if not result.get("live"):
            return as_returned_by(tool, _text(tool_name, result))
        with lookups.live(result) as report:
            return report(tool(*args, **kwargs))

    @wraps(tool)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        lookups, result = ask(args, kwargs)
        if not result.get("live"):
            return as_returned_by(tool, _text(tool_name, result))
        with lookups.live(result) as report:
            return report(await tool(*args, **kwargs))

    is_async = inspect.iscoroutinefunction
    return call_async if is_async(inspect.unwrap(tool, stop=is_async)) else call


def _text(name: str, result: dict[str, Any]) -> str:
    if not result.get("hit"):
        raise CacheMissError(f"The recording has no result for this call of {name}.")
    if result["error"]:
        raise RecordedToolError(result["output"])
    return str(result["output"])


def _out_of_reach(name: str) -> NoReturn:
    stop_run(
        "tool_outside_replay",
        f"The tool {name} was called where there is no recording: on import, after a replay had returned, "
        "or in another process. It was not run.",
        "Call it while a python: runner is running, in the same process.",
    )


def _refuse(value: Any) -> NoReturn:
    raise TypeError(type(value))


def _describe_call(bound: inspect.BoundArguments) -> tuple[dict[str, Any], dict[str, Any]]:
    """A call's arguments by name, and its signature. An argument that is not data came from no model."""
    parameters = dict(bound.signature.parameters)
    if (first := next(iter(parameters), "")) in ("self", "cls"):
        del parameters[first]
    extra = next((name for name, p in parameters.items() if p.kind is p.VAR_KEYWORD), "")
    names = [name for name in parameters if name != extra]
    passed = {name: bound.arguments[name] for name in names if name in bound.arguments}
    given, ignored = {}, []
    for name, value in (passed | bound.arguments.get(extra, {})).items():
        try:
            given[name] = plain(value, otherwise=_refuse)
        except TypeError:
            ignored.append(name)
    defaults = {name: p.default for name, p in parameters.items() if p.default is not p.empty}
    return given, {"names": names, "defaults": plain(defaults, otherwise=repr), "ignored": ignored}
