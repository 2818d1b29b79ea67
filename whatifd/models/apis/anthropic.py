"""Anthropic's Messages API."""

import json
from collections.abc import Collection, Iterable, Sequence

from whatifd.base.faults import Fault
from whatifd.contract import ToolSpan
from whatifd.models.apis.api import Api, Json, chat_message
from whatifd.models.endings import CUT, REFUSED, TOO_LONG
from whatifd.traces.messages import as_text, parse_structure, text_of
from whatifd.traces.trace import Message

_BAD_ENDINGS = {"max_tokens": CUT, "refusal": REFUSED, "model_context_window_exceeded": TOO_LONG}


class Anthropic(Api):
    name = "anthropic"
    path = "/v1/messages"
    system_key = "system"

    def acting_tools(self, request: Json) -> list[str]:
        return [server.get("name", "mcp") for server in request.get("mcp_servers") or ()]

    def message(self, reply: Json) -> Message:
        blocks = reply["content"]
        return chat_message(
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            [(b["id"], b["name"], as_text(b["input"])) for b in blocks if b["type"] == "tool_use"],
        )

    def ending(self, reply: Json) -> Fault | None:
        return _BAD_ENDINGS.get(reply.get("stop_reason", ""))

    def echo(self, reply: Json) -> list[Json]:
        return [{"role": "assistant", "content": reply["content"]}]

    def results(self, reply: Json, calls: Sequence[ToolSpan]) -> list[Json]:
        blocks = [
            {"type": "tool_result", "tool_use_id": call.tool_call_id, "content": call.output}
            | ({"is_error": True} if call.error else {})
            for call in calls
        ]
        return [{"role": "user", "content": blocks}] if blocks else []

    def answers(self, item: Json) -> dict[str, str]:
        blocks = item["content"] if isinstance(item.get("content"), list) else ()
        return {
            block["tool_use_id"]: text_of(block) for block in blocks if block.get("type") == "tool_result"
        }

    def joined(self, items: Iterable[Json]) -> list[Json]:
        together: list[Json] = []
        for item in items:
            if together and self.answers(item) and self.answers(together[-1]):
                item = item | {"content": [*together.pop()["content"], *item["content"]]}
            together.append(item)
        return together

    def without_calls(self, reply: Json, ids: Collection[str]) -> Json:
        return reply | {"content": [block for block in reply["content"] if block.get("id") not in ids]}

    def _from_events(self, events: list[Json]) -> Json:
        reply: Json = {}
        blocks: dict[int, Json] = {}
        for event in events:
            match event.get("type"):
                case "message_start":
                    reply = dict(event["message"])
                case "content_block_start":
                    blocks[event["index"]] = dict(event["content_block"])
                case "content_block_delta":
                    _add(blocks[event["index"]], event["delta"])
                case "message_delta":
                    used = {key: n for key, n in (event.get("usage") or {}).items() if n is not None}
                    reply |= event["delta"] | {"usage": reply.get("usage", {}) | used}
                case "message_stop":
                    return reply | {"content": list(map(_finished, blocks.values()))}
        raise ValueError("the stream broke off")

    def _events(self, reply: Json) -> Iterable[Json]:
        yield {"type": "message_start", "message": reply | {"content": [], "stop_reason": None}}
        for index, block in enumerate(reply["content"]):
            start, deltas = _in_pieces(block)
            yield {"type": "content_block_start", "index": index, "content_block": start}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        ending = {key: reply.get(key) for key in ("stop_reason", "stop_sequence")}
        yield {"type": "message_delta", "delta": ending, "usage": reply.get("usage")}
        yield {"type": "message_stop"}


def _add(block: Json, delta: Json) -> None:
    for key, value in delta.items():
        if key == "citation":
            block["citations"] = [*(block.get("citations") or ()), value]
        elif key != "type" and isinstance(value, str):
            block[key] = (block.get(key) or "") + value


def _finished(block: Json) -> Json:
    arguments = block.pop("partial_json", "")
    return block | {"input": parse_structure(arguments)} if arguments else block


def _in_pieces(block: Json) -> tuple[Json, list[Json]]:
    if "input" in block:
        return block | {"input": {}}, [
            {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        ]
    keys = [key for key in ("text", "thinking", "signature") if key in block]
    return block | dict.fromkeys(keys, ""), [{"type": f"{key}_delta", key: block[key]} for key in keys]
