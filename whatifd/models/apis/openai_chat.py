"""OpenAI's Chat Completions, which most gateways and local servers speak too."""

import json
from collections.abc import Collection, Iterable, Sequence

from whatifd.base.faults import Fault
from whatifd.contract import ToolSpan
from whatifd.models.apis.api import Api, Json, chat_message, named_part
from whatifd.models.endings import CUT, REFUSED
from whatifd.traces.messages import as_text, text_of
from whatifd.traces.trace import Message

_BAD_ENDINGS = {"length": CUT, "content_filter": REFUSED}
_CALL_KEYS = {"tool": "tool_call_id", "function": "name"}
# Some servers repeat these in every chunk, where other strings come in pieces.
_SENT_WHOLE = ("id", "role", "type", "name", "finish_reason")


class OpenAIChat(Api):
    name = "openai-chat"
    path = "/chat/completions"

    def tool_names(self, request: Json) -> list[str]:
        tools = [named_part(tool) for tool in request.get("tools") or ()]
        return [tool["name"] for tool in (*tools, *(request.get("functions") or ())) if "name" in tool]

    def acting_tools(self, request: Json) -> list[str]:
        tools = request.get("tools") or ()  # Gateways take these here too.
        return [tool.get("server_label", "mcp") for tool in tools if tool.get("type") == "mcp"]

    def message(self, reply: Json) -> Message:
        message = reply["choices"][0]["message"]
        calls = [(call.get("id") or "", named_part(call)) for call in message.get("tool_calls") or ()]
        if legacy := message.get("function_call"):
            calls.append((legacy["name"], legacy))
        return chat_message(
            text_of(message),
            [
                (key, call["name"], as_text(call.get("arguments", call.get("input")) or ""))
                for key, call in calls
            ],
        )

    def ending(self, reply: Json) -> Fault | None:
        choice = reply["choices"][0]
        return REFUSED if choice["message"].get("refusal") else _BAD_ENDINGS.get(choice.get("finish_reason"))

    def echo(self, reply: Json) -> list[Json]:
        message = reply["choices"][0]["message"]
        return [{"role": "assistant", "content": None} | {k: v for k, v in message.items() if v}]

    def results(self, reply: Json, calls: Sequence[ToolSpan]) -> list[Json]:
        if reply["choices"][0]["message"].get("function_call"):
            return [{"role": "function", "name": call.name, "content": call.output} for call in calls]
        return [{"role": "tool", "tool_call_id": call.tool_call_id, "content": call.output} for call in calls]

    def answers(self, item: Json) -> dict[str, str]:
        key = _CALL_KEYS.get(item.get("role", ""))
        return {item.get(key) or "": text_of(item)} if key else {}

    def without_calls(self, reply: Json, ids: Collection[str]) -> Json:
        choice = reply["choices"][0]
        kept = [call for call in choice["message"]["tool_calls"] if call.get("id") not in ids]
        return reply | {"choices": [choice | {"message": choice["message"] | {"tool_calls": kept}}]}

    def stream_of(self, reply: Json) -> str:
        return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in self._events(reply)) + "data: [DONE]\n\n"

    def _from_events(self, events: list[Json]) -> Json:
        reply: Json = {}
        choices: list[Json] = []
        for event in events:
            reply |= {key: value for key, value in event.items() if value is not None}
            _add_by_index(choices, event.get("choices") or [])
        if "error" in reply or not any(choice.get("finish_reason") for choice in choices):
            raise ValueError("the stream broke off")
        for choice in choices:
            choice["message"] = choice.pop("delta", {})
            for call in choice["message"].get("tool_calls") or ():
                call.pop("index", None)
        return reply | {"object": "chat.completion", "choices": choices}

    def _events(self, reply: Json) -> Iterable[Json]:
        choice, head = reply["choices"][0], reply | {"object": "chat.completion.chunk"}
        calls = [call | {"index": n} for n, call in enumerate(choice["message"].get("tool_calls") or ())]
        delta = choice["message"] | ({"tool_calls": calls} if calls else {})
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}], "usage": None}
        yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice.get("finish_reason")}]}


def _add_by_index(wholes: list[Json], pieces: list[Json]) -> None:
    for piece in pieces:
        same = (whole for whole in wholes if "index" in piece and whole.get("index") == piece["index"])
        if (whole := next(same, None)) is None:
            wholes.append(whole := {})
        _add(whole, piece)


def _add(whole: Json, piece: Json) -> None:
    for key, value in piece.items():
        if isinstance(value, dict):
            _add(whole.setdefault(key, {}), value)
        elif isinstance(value, list) and all(isinstance(entry, dict) for entry in value):
            _add_by_index(whole.setdefault(key, []), value)
        elif isinstance(value, str) and key not in _SENT_WHOLE:
            whole[key] = whole.get(key, "") + value
        elif value not in (None, ""):
            whole[key] = value
