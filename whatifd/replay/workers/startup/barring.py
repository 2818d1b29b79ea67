"""Stopping a Python process before it runs a real tool. `barring.cjs` does the same for Node."""
# ruff: noqa: PTH116, PTH123

from __future__ import annotations

import json
import os
import re
import stat
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from time import monotonic
from types import CodeType, FrameType
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from .offers import Offer, offer_in
from .sitecustomize import BARRED_VARIABLE, stop_run

RELAY_VARIABLE = "WHATIFD_RELAY"

_RECHECK_S = 0.01  # A function that is called in a loop must not look at that file each time.
_MOST_CHECKS = 1000  # After so many calls without a tool's arguments, it is a helper.
_MOST_FIELDS = 40  # A dict with more is a table, and not a call's arguments.
_TOOL_METHODS = {"run", "arun", "call", "forward", "execute", "invoke", "ainvoke"}
_TAKES_ANY_POSITIONAL = 0x04  # inspect.CO_VARARGS, without that slow import.
_JSON_KEY = re.compile(r'"(\w+)"\s*:')
_NOT_AN_ARGUMENT = {"self", "cls", "ctx", "context", "args", "kwargs", ""}
_MISS = ('"hit": false, "live": false}', '"hit": false, "live": false}\n')
_SENDING = {"socket": ["socket"], "ssl": ["SSLSocket", "SSLObject"]}
_ACTING_EVENTS = re.compile(
    r"os\.(remove|rename|rmdir|mkdir|truncate|link|symlink|chmod|chown|kill|system|exec|fork|posix_spawn)"
    r"|subprocess\.Popen|shutil\..*"
)
_ACTING_METHODS = re.compile(r"execute(many|script)?|commit")
_WRITING_METHODS = ("write", "writelines")
_NOT_THE_TOOL = re.compile(r"(logging|loguru|structlog|importlib|_frozen_importlib\w*)(\.|$)")

wrapped: set[str] = set()
"""The tools that this process has marked `@replayable`, which the main process may not yet know of."""


def bare(name: str) -> str:
    """`get_order`, `get-order` and `getOrder` are one name."""
    return re.sub(r"[\W_]", "", name).lower()


class _Entered(NamedTuple):
    """A tool's function, in a runner that has not looked that tool up since."""

    tool: str
    mark: str
    code: CodeType
    stop: list[str]


class Bar:
    """Watches for a tool's function, and for a model call that offers tools and bypasses the relay."""

    def __init__(self) -> None:
        self._rules: dict[str, Any] = {"tools": {}}
        self._offered_elsewhere: dict[str, Any] = {}
        self._looking_up: set[tuple[str, str]] = set()
        self._checks: Counter[str] = Counter()
        self._version: object = None
        self._next_check: dict[str, float] = {}
        self._sees_frames = self._has_missed = False
        self._awaited: list[_Entered] = []
        self._wrapped_classes: set[type] = set()
        self._relay = urlsplit(json.loads(os.environ.get(RELAY_VARIABLE, '[""]'))[0]).port

    def install(self) -> None:
        """A runner's frames are seen as they pass through `json`."""
        encode, decode = json.JSONEncoder.iterencode, json.JSONDecoder.decode

        def iterencode(encoder: json.JSONEncoder, value: Any, *rest: Any, **options: Any) -> Iterator[str]:
            if type(value) is dict and "v" in value:
                self._before_frame(value)
            return encode(encoder, value, *rest, **options)

        def decoded(decoder: json.JSONDecoder, text: str, *rest: Any, **options: Any) -> Any:
            if text.endswith(_MISS):
                self._has_missed = self._sees_frames
                sys.setprofile(sys.getprofile() or self._follow)
            return decode(decoder, text, *rest, **options)

        json.JSONEncoder.iterencode = iterencode  # type: ignore[method-assign, assignment]
        json.JSONDecoder.decode = decoded  # type: ignore[method-assign, assignment]
        sys.addaudithook(self._audit)

    def enter(self, mark: str) -> None:
        """Before the first statement of one of the project's functions, which is two frames up."""
        if (now := monotonic()) < self._next_check.get(mark, 0):
            return
        name, frame = bare(re.split(r"[.:]", mark)[-1]), sys._getframe(2)
        if not self._barred(name):
            if name not in _TOOL_METHODS:
                self._next_check[mark] = now + _RECHECK_S
                return
            name = _name_of(frame.f_locals.get("self"))
        if not ((tool := self._barred(name)) and _is_tool(frame, tool["parameters"])):
            self._checks[mark] += 1
            self._next_check[mark] = float("inf") if self._checks[mark] >= _MOST_CHECKS else 0
            return
        function = " in ".join(reversed(mark.rsplit("::", 1)))
        stop = [
            s.replace("<tool>", tool["name"]).replace("<function>", function) for s in self._rules["stop"]
        ]
        if not self._rules["may_look_up"]:
            stop_run(*stop)
        # It may be the function that looks its tool up, so it can go on until it acts.
        if self._sees_frames and (name, mark) not in self._looking_up:
            self._awaited.append(_Entered(name, mark, frame.f_code, stop))
            sys.setprofile(sys.getprofile() or self._follow)

    def _barred(self, name: str) -> Any:
        tool = self._current()["tools"].get(name) or self._offered_elsewhere.get(name)
        return None if not tool or self._is_free(name) else tool

    def _is_free(self, name: str) -> bool:
        rules = self._rules
        return (
            name in wrapped
            or name in rules["free"]
            or (rules["rest_are_free"] and name not in rules["tools"])
        )

    def _before_frame(self, frame: dict[str, Any]) -> None:
        kind = frame.get("type")
        self._sees_frames |= kind == "hello"
        if kind == "tool_lookup":
            self._before_lookup(bare(str(frame.get("tool_name"))))
        elif kind in ("replay_response", "replay_error"):
            self._awaited, self._has_missed = [], False

    def _before_lookup(self, name: str) -> None:
        """A function may look its tool up under another name, but not under that of another tool."""
        own = [entered for entered in self._awaited if entered.tool == name]
        if not own and self._awaited and name not in self._offered_elsewhere:
            tool, rules = self._awaited[-1].tool, self._rules
            if name not in rules["offered"] and not {name, tool} <= {*rules["recorded"]}:
                own = [entered for entered in self._awaited if entered.tool == tool]
        self._looking_up.update((entered.tool, entered.mark) for entered in own[-1:])
        self._awaited = [entered for entered in self._awaited if entered not in own]

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.connect":
            self._wrap_sockets()
        if not (self._awaited or self._has_missed):
            return
        if event == "open":
            is_acting = not isinstance(arguments[0], int) and arguments[2] & os.O_ACCMODE != os.O_RDONLY
        elif event in ("socket.connect", "socket.sendto"):
            is_acting = arguments[1][1:2] != (self._relay,)
        else:
            is_acting = bool(_ACTING_EVENTS.fullmatch(event))
        if is_acting:
            self._before_acting()

    def _follow(self, frame: FrameType, event: str, value: Any) -> None:
        """For the actions that raise no audit event."""
        if not (self._awaited or self._has_missed):
            sys.setprofile(None)
        elif event == "c_call" and _acts(value):
            self._before_acting()

    def _before_acting(self) -> None:
        if self._has_missed and not _is_incidental(within=None):
            os._exit(70)  # It may be falling back on the real tool. The replay is unscored already.
        for entered in self._awaited[-1:]:
            if not _is_incidental(within=entered.code):
                self._awaited = []  # Stopping writes a file too.
                stop_run(*entered.stop)

    def _wrap_sockets(self) -> None:
        """Only once they are in use, since gevent must be the first to import them."""
        classes = (
            getattr(sys.modules.get(module), name, None) for module in _SENDING for name in _SENDING[module]
        )
        for kind in set(filter(None, classes)) - self._wrapped_classes:
            self._wrapped_classes.add(kind)
            for method in ("send", "sendall", "sendmsg", "write"):
                if hasattr(kind, method):
                    setattr(kind, method, self._checking(method, getattr(kind, method)))

    def _checking(self, method: str, send: Callable[..., Any]) -> Callable[..., Any]:
        def checked(connection: Any, data: Any, *rest: Any, **options: Any) -> Any:
            if self._leads_elsewhere(connection):
                data = list(data) if method == "sendmsg" else data
                self._before_sending(b"".join(data if method == "sendmsg" else [data]))
            return send(connection, data, *rest, **options)

        return checked

    def _leads_elsewhere(self, connection: Any) -> bool:
        """Over the network, and not to the relay. The relay has no TLS, which is all that lacks a peer."""
        with suppress(OSError):
            peer = connection.getpeername() if hasattr(connection, "getpeername") else ("", 0)
            return isinstance(peer, tuple) and peer[1] != self._relay
        return False

    def _before_sending(self, data: bytes) -> None:
        self._before_acting()
        if (offer := offer_in(data)) and "stop" in self._current():
            self._before_offering(offer)

    def _before_offering(self, offer: Offer) -> None:
        rules = self._rules
        tools = {
            bare(name): {"name": name, "parameters": list(map(bare, parameters))}
            for name, parameters in offer.tools.items()
            if not (self._is_free(bare(name)) or re.fullmatch(rules["output_tools"], name))
        }
        self._offered_elsewhere.update(tools if offer.is_whole else {})
        # A piece that names tools which came through the relay may be a tracer's.
        recorded = {*rules["recorded"]}.difference(() if offer.is_whole else rules["offered"])
        # A runner that wraps its tools may offer one more that is never called. Its function is watched.
        is_unguarded = tools and offer.is_whole and not (offer.forces_one or rules["wraps"] or wrapped)
        if rules["bypass"] and (is_unguarded or recorded.intersection(tools)):
            stop_run(*rules["bypass"])

    def _current(self) -> dict[str, Any]:
        with suppress(OSError, KeyError):
            status = os.stat(path := os.environ[BARRED_VARIABLE])
            if (version := (status.st_ino, status.st_mtime_ns, status.st_size)) != self._version:
                with open(path, "rb") as file:
                    self._rules, self._version = json.load(file), version
        return self._rules


def _name_of(tool: object) -> str:
    """The name of an object that may be a tool: its `name`, or else its class's."""
    name = _fields(tool).get("name") or getattr(type(tool), "name", None)
    return bare(name if isinstance(name, str) else type(tool).__name__.removesuffix("Tool"))


def _fields(value: object) -> dict[Any, Any]:
    """An object's attributes, without running any of its code."""
    try:
        fields: dict[Any, Any] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return fields


def _is_tool(frame: FrameType, parameters: list[str] | None) -> bool:
    """Whether a function with a tool's name takes its arguments: one by one, or in a dict, JSON or object."""
    if parameters is None:
        return True
    code = frame.f_code
    given = {name: value for name, value in frame.f_locals.items() if name not in code.co_freevars}
    names = set(map(bare, given))
    if names <= _NOT_AN_ARGUMENT and (not parameters or code.co_flags & _TAKES_ANY_POSITIONAL):
        return True
    for value in (given[name] for name in given if name not in ("self", "cls")):
        fields: Collection[Any]
        if type(value) is str:
            fields = _JSON_KEY.findall(value) if value.startswith("{") else []
        else:
            fields = value if issubclass(type(value), dict) else _fields(value)
        if len(fields) <= max(_MOST_FIELDS, len(parameters)):
            names.update(bare(field) for field in fields if isinstance(field, str))
    return not names.isdisjoint(parameters)


def _acts(method: Any) -> bool:
    """Whether a call into native code uses a database, or writes to a file that is open already."""
    if method.__name__ not in _WRITING_METHODS:
        return bool(_ACTING_METHODS.fullmatch(method.__name__))
    with suppress(AttributeError, OSError, ValueError):
        descriptor = method.__self__.fileno()
        return bool(descriptor > 2 and stat.S_ISREG(os.fstat(descriptor).st_mode))
    return False


def _is_incidental(*, within: CodeType | None) -> bool:
    """Whether the action under way is a logger's, an import's or our own."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code is not within:
        module = str(frame.f_globals.get("__name__"))
        if _NOT_THE_TOOL.match(module) or (
            module == f"{__package__}.marks" and frame.f_code.co_name == "mark"
        ):
            return True
        frame = frame.f_back
    return False
