"""Serving a replay's tool calls from the recording."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from whatifd.base.usage import Served
from whatifd.config.target import ToolConfig, settings_of
from whatifd.contract import ToolSpan
from whatifd.traces.arguments import canonical
from whatifd.traces.messages import as_text


@dataclass(frozen=True, slots=True)
class Answer:
    """How a call is served. `text` is `None` for a miss, and where the caller makes the result.

    `place` is the index of the recorded call that gave it.
    """

    how: Served
    text: str | None = None
    error: bool = False
    place: int | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Parameters:
    """What a tool's own signature tells. `ignored` names those that hold no data, such as a connection."""

    names: Sequence[str] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    ignored: Collection[str] = ()


class RecordedTools:
    """The tool results of one turn, for one replay.

    Equal calls get their results in recorded order, and the last one again once those run out. With
    `loose`, a call that would miss gets the result of the most similar recorded call to the same tool.
    """

    def __init__(
        self,
        calls: list[ToolSpan],
        settings: Mapping[str, ToolConfig],
        definitions: list[dict[str, Any]],
        *,
        loose: bool = False,
    ) -> None:
        self.tool_use: dict[str, dict[Served, int]] = {}
        self._calls = [call for call in calls if call.output is not None]
        self._settings = settings
        self._definitions = definitions
        self._loose = loose
        self._served: set[int] = set()

    def serve(self, name: str, args: Any, parameters: Parameters | None = None) -> Answer:
        """Answer one call, and count it in `tool_use`."""
        if settings_of(name, self._settings).run:
            answer = Answer("live")
        else:
            answer = self._recorded(name, args, parameters) or self._substitute(name)
        if answer.how == "missed" and self._loose:
            answer = self._nearest(name, args) or answer
        counts = self.tool_use.setdefault(name, {})
        counts[answer.how] = counts.get(answer.how, 0) + 1
        return answer

    def _recorded(self, name: str, args: Any, parameters: Parameters | None) -> Answer | None:
        return self._next_of(self._matches(name, args, parameters))

    def _matches(self, name: str, args: Any, parameters: Parameters | None) -> list[int]:
        parameters = parameters or Parameters(names=self._defined_names(name))
        ignored = settings_of(name, self._settings).ignore_args
        return [
            index
            for index, call in enumerate(self._calls)
            if call.name == name and _same_call(args, call.args, parameters, ignored)
        ]

    def _nearest(self, name: str, args: Any) -> Answer | None:
        words = _words(args)
        gaps = {i: len(words ^ _words(call.args)) for i, call in enumerate(self._calls) if call.name == name}
        return self._next_of([index for index, gap in gaps.items() if gap == min(gaps.values())])

    def _next_of(self, matches: list[int]) -> Answer | None:
        if not matches:
            return None
        index = next((index for index in matches if index not in self._served), matches[-1])
        how: Served = "repeated" if index in self._served else "recorded"
        self._served.add(index)
        return Answer(how, as_text(self._calls[index].output), self._calls[index].error, index)

    def _substitute(self, name: str) -> Answer:
        settings = settings_of(name, self._settings)
        if settings.has_result:
            return Answer("fixed", as_text(settings.result))
        if settings.on_miss != "stop":
            return Answer("live" if settings.on_miss == "live" else "simulated")
        return Answer("missed")

    def _defined_names(self, name: str) -> list[str]:
        for definition in self._definitions:
            function = definition.get("function") or {}
            if function.get("name") == name:
                return list((function.get("parameters") or {}).get("properties") or ())
        return []


def _words(args: Any) -> set[str]:
    return set(re.findall(r"\w+", as_text(canonical(args)).lower()))


def _same_call(asked: Any, recorded: Any, parameters: Parameters, ignored: Collection[str]) -> bool:
    one, other = split_arguments(asked), split_arguments(recorded)
    # With no signature or definition, positional values take the names that only the other side gives.
    names = parameters.names or [key for key in (*one[1], *other[1]) if (key in one[1]) != (key in other[1])]
    defaults = canonical(dict(parameters.defaults))

    def named(positional: list[Any], keywords: dict[str, Any]) -> dict[Any, Any]:
        free = [name for name in names if name not in keywords]
        pairs = {free[i] if i < len(free) else i: value for i, value in enumerate(positional)} | keywords
        return {
            key: value
            for key, value in pairs.items()
            if key not in ignored
            and key not in parameters.ignored
            and not (key in defaults and defaults[key] == value)
        }

    return named(*one) == named(*other)


def split_arguments(args: Any) -> tuple[list[Any], dict[str, Any]]:
    """Positional and named arguments. Langfuse's `@observe` records both, as `args` and `kwargs`."""
    args = canonical(args)
    if not isinstance(args, dict):
        return ([] if args in (None, "") else args if isinstance(args, list) else [args]), {}
    is_pair = args.keys() == {"args", "kwargs"}
    if is_pair and isinstance(args["args"], list) and isinstance(args["kwargs"], dict):
        return args["args"], args["kwargs"]
    return [], args
