"""What the three APIs have in common: reading a request or a reply, and going on from it."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from whatifd.base.faults import Fault
from whatifd.config.models import ApiName
from whatifd.contract import ToolSpan
from whatifd.traces.messages import SYSTEM_ROLES, text_of
from whatifd.traces.trace import Message

Json = dict[str, Any]
"""The body of a request or a reply, or a part of one."""

Rewrite = Callable[[int, str], str]
"""Gives the text that takes the place of a system text, from its position among them and the text."""


class Api(ABC):
    """No method changes its arguments.

    Attributes:
        path: What follows the base URL.
        items_key: The key of a request that holds the conversation. Its entries are called items.
        system_key: The key that holds the system prompt, if it is not among the items.
    """

    name: ApiName
    path: str
    items_key = "messages"
    system_key: str | None = None

    def items(self, request: Json) -> list[Json]:
        items = request.get(self.items_key) or []
        return [{"role": "user", "content": items}] if isinstance(items, str) else list(items)

    def with_items(self, request: Json, items: Iterable[Json]) -> Json:
        return request | {self.items_key: list(items)}

    def system_texts(self, request: Json) -> list[str]:
        """The text of each system message and of each block of one, in order."""
        texts: list[str] = []

        def note(position: int, text: str) -> str:
            texts.append(text)
            return text

        system = [item for item in self.items(request) if item.get("role") in SYSTEM_ROLES]
        self.with_system_texts(self.with_items(request, system), note)
        return texts

    def instructions(self, request: Json) -> str:
        return "\n\n".join(self.system_texts(request))

    def with_system_texts(self, request: Json, rewrite: Rewrite) -> Json:
        """Roles, blocks and their cache marks stay as they are."""
        position = -1

        def rewritten(content: Any) -> Any:
            nonlocal position
            if isinstance(content, list):
                return [
                    part | {"text": rewritten(part["text"])} if "text" in part else part for part in content
                ]
            if not isinstance(content, str):
                return content
            position += 1
            return rewrite(position, content)

        if self.system_key and self.system_key in request:
            request = request | {self.system_key: rewritten(request[self.system_key])}
        if not any(item.get("role") in SYSTEM_ROLES for item in self.items(request)):
            return request
        items = [
            item | {"content": rewritten(item.get("content"))} if item.get("role") in SYSTEM_ROLES else item
            for item in self.items(request)
        ]
        return self.with_items(request, items)

    def with_first_system_text(self, request: Json, text: str) -> Json:
        """For a request that has none."""
        if self.system_key:
            return request | {self.system_key: text}
        return self.with_items(request, [{"role": "system", "content": text}, *self.items(request)])

    def user_text(self, item: Json) -> str:
        """Empty for an item that is not the user's words, such as a tool's result."""
        return text_of(item) if item.get("role") == "user" else ""

    def tool_names(self, request: Json) -> list[str]:
        """The tools that the caller would run, as opposed to the provider."""
        return [tool["name"] for tool in request.get("tools") or () if "name" in tool]

    def acting_tools(self, request: Json) -> list[str]:
        """The tools that the provider would run itself, and that could change something in the world."""
        return []

    def joined(self, items: Iterable[Json]) -> list[Json]:
        """The items with the results of one reply together, where the API wants them so."""
        return list(items)

    def assemble(self, stream: str) -> Json:
        """The reply that a stream of server-sent events spells. Raises `ValueError` if it broke off."""
        lines = re.findall(r"^data: ?(\{.*)$", stream, re.MULTILINE)
        return self._from_events([json.loads(line) for line in lines])

    def stream_of(self, reply: Json) -> str:
        """The server-sent events that spell a reply."""
        return "".join(
            f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in self._events(reply)
        )

    @abstractmethod
    def message(self, reply: Json) -> Message:
        """The reply's text and tool calls, as an OpenAI chat message."""

    @abstractmethod
    def ending(self, reply: Json) -> Fault | None:
        """Why a reply is no answer, if it was cut off or refused."""

    @abstractmethod
    def echo(self, reply: Json) -> list[Json]:
        """The items that stand for a reply in the next request, with its thinking."""

    @abstractmethod
    def results(self, reply: Json, calls: Sequence[ToolSpan]) -> list[Json]:
        """The items that answer those of the reply's tool calls."""

    @abstractmethod
    def answers(self, item: Json) -> dict[str, str]:
        """The tool results that an item of a request holds, by the id of their call."""

    @abstractmethod
    def without_calls(self, reply: Json, ids: Collection[str]) -> Json:
        """The reply as if the model had not made those tool calls."""

    @abstractmethod
    def _from_events(self, events: list[Json]) -> Json: ...

    @abstractmethod
    def _events(self, reply: Json) -> Iterable[Json]: ...


def named_part(entry: Json) -> Json:
    """The part of a tool, of a call or of a choice of tool that has its name, on any of the APIs."""
    return entry.get("function") or entry.get("custom") or entry


def chat_message(text: str, calls: Iterable[tuple[str, str, str]]) -> Message:
    """`calls` has the id, name and arguments of each tool call."""
    tool_calls = [
        {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
        for call_id, name, arguments in calls
    ]
    return {"role": "assistant", "content": text} | ({"tool_calls": tool_calls} if tool_calls else {})
