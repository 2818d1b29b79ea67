"""What one recorded conversation did, worked out only as far as the rules ask."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from whatifd.contract import ToolSpan
from whatifd.traces.messages import parse_structure, text_of, tool_calls_of
from whatifd.traces.trace import Trace

_HANDOFF_PREFIXES = ("", "transfer_to_", "transfer_back_to_", "handoff_to_", "delegate_to_")
_AGENT_ARGUMENTS = ("subagent_type", "subagent", "agent", "agent_name", "coworker")


def slug(name: str) -> str:
    """A name as frameworks spell it in a tool's name."""
    return re.sub(r"\W", "_", name.lower())


def handoff_names(subagent: str) -> set[str]:
    """The names of the tools that hand over to a subagent, as slugs."""
    return {prefix + slug(subagent) for prefix in _HANDOFF_PREFIXES}


@dataclass(frozen=True)
class Call:
    """A tool call. `index` is its message's place in the conversation, `number` its own among the calls."""

    name: str
    raw_arguments: Any
    index: int
    number: int

    @cached_property
    def arguments(self) -> Any:
        return parse_structure(self.raw_arguments or {})


class Activity:
    """A trace's whole conversation, its history included."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.messages = trace.conversation

    @cached_property
    def calls(self) -> dict[str, list[Call]]:
        """By tool name."""
        calls: dict[str, list[Call]] = {}
        made = (
            (i, call["function"]) for i, m in enumerate(self.messages) for call in m.get("tool_calls") or ()
        )
        for number, (index, function) in enumerate(made):
            name = function["name"]
            calls.setdefault(name, []).append(Call(name, function.get("arguments"), index, number))
        return calls

    @cached_property
    def _spans(self) -> list[ToolSpan]:
        return tool_calls_of(self.messages)

    def result(self, call: Call) -> ToolSpan:
        return self._spans[call.number]

    @cached_property
    def topics(self) -> list[tuple[int, str]]:
        """What the user said and which tools were called, in lower case, by message."""
        said = [(i, text_of(m).lower()) for i, m in enumerate(self.messages) if m.get("role") == "user"]
        return said + [
            (c.index, name.lower().replace("_", " ")) for name, cs in self.calls.items() for c in cs
        ]

    @cached_property
    def answers(self) -> list[tuple[int, str]]:
        """The assistant's texts that end a turn."""
        following = [*(m.get("role") for m in self.messages[1:]), "user"]
        return [
            (index, text)
            for index, (message, role) in enumerate(zip(self.messages, following, strict=False))
            if message.get("role") == "assistant" and role == "user" and not message.get("tool_calls")
            if (text := text_of(message))
        ]

    def subagent_uses(self, name: str) -> Iterator[int | None]:
        """The messages that hand over to the subagent or come from it. `None` is the trace as a whole."""
        wanted, handoffs = slug(name), handoff_names(name)
        for tool, calls in self.calls.items():
            is_handoff = slug(tool) in handoffs
            yield from (
                c.index for c in calls if is_handoff or wanted in map(slug, _texts(c, _AGENT_ARGUMENTS))
            )
        for index, message in enumerate(self.messages):
            if message.get("role") == "assistant" and slug(str(message.get("name") or "")) == wanted:
                yield index
        if wanted in self._labels("subagent") | self._labels("agent"):
            yield None

    def skill_uses(self, name: str) -> Iterator[int | None]:
        """The messages that load the skill. `None` is the trace as a whole."""
        wanted = slug(name)
        for tool, calls in self.calls.items():
            loads_skills = "skill" in tool.lower()
            for call in calls:
                texts = _texts(call)
                if (
                    slug(tool) == wanted
                    or (loads_skills and wanted in map(slug, texts))
                    or any(f"/{name}/SKILL.md" in f"/{text}" for text in texts)
                ):
                    yield call.index
        if wanted in self._labels("skill") | self._labels("active_skill"):
            yield None

    def _labels(self, word: str) -> set[str]:
        """The names in tags such as `skill:refunds`, and in the metadata keys `skill` and `skills`."""
        names = [tag.removeprefix(f"{word}:") for tag in self.trace.tags if tag.startswith(f"{word}:")]
        for key in (word, f"{word}s"):
            value = parse_structure(self.trace.metadata.get(key))
            if isinstance(value, str | list | dict):
                names += value.split(",") if isinstance(value, str) else value
        return {slug(str(name.get("name") if isinstance(name, dict) else name).strip()) for name in names}


def _texts(call: Call, keys: tuple[str, ...] | None = None) -> list[str]:
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    return [value for key in keys or arguments if isinstance(value := arguments.get(key), str)]
