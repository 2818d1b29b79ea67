"""OpenAI's Responses API."""

from collections.abc import Collection, Iterable, Sequence

from whatifd.base.faults import Fault
from whatifd.contract import ToolSpan
from whatifd.models.apis.api import Api, Json, chat_message
from whatifd.models.endings import CUT, REFUSED
from whatifd.traces.messages import as_text, text_of
from whatifd.traces.trace import Message

# The provider runs every other kind of call itself, and has done so by the time that it replies.
_CALLERS_KINDS = (
    "function_call",
    "custom_tool_call",
    "computer_call",
    "shell_call",
    "local_shell_call",
    "apply_patch_call",
)
_ENDS = ("response.completed", "response.incomplete")


class OpenAIResponses(Api):
    name = "openai-responses"
    path = "/responses"
    items_key = "input"
    system_key = "instructions"

    def tool_names(self, request: Json) -> list[str]:
        tools = [each for tool in request.get("tools") or () for each in tool.get("tools") or [tool]]
        return [tool.get("name") or tool["type"] for tool in tools if "name" in tool or _runs_here(tool)]

    def acting_tools(self, request: Json) -> list[str]:
        tools = request.get("tools") or ()
        return [tool.get("server_label", "mcp") for tool in tools if tool.get("type") == "mcp"]

    def message(self, reply: Json) -> Message:
        return chat_message(
            "".join(part.get("text", "") for part in _parts(reply)),
            [_call(item) for item in reply["output"] if item["type"] in _CALLERS_KINDS],
        )

    def ending(self, reply: Json) -> Fault | None:
        if reply.get("status") == "incomplete":
            reason = (reply.get("incomplete_details") or {}).get("reason")
            return REFUSED if reason == "content_filter" else CUT
        return REFUSED if any(part["type"] == "refusal" for part in _parts(reply)) else None

    def echo(self, reply: Json) -> list[Json]:
        return [{k: v for k, v in item.items() if v is not None} for item in reply["output"]]

    def results(self, reply: Json, calls: Sequence[ToolSpan]) -> list[Json]:
        kinds = {item.get("call_id"): item["type"] for item in reply["output"]}
        return [
            {
                "type": f"{kinds[call.tool_call_id]}_output",
                "call_id": call.tool_call_id,
                "output": call.output,
            }
            for call in calls
        ]

    def answers(self, item: Json) -> dict[str, str]:
        is_result = (item.get("type") or "").endswith("_call_output")
        return {item.get("call_id") or "": text_of({"content": item.get("output")})} if is_result else {}

    def without_calls(self, reply: Json, ids: Collection[str]) -> Json:
        return reply | {"output": [item for item in reply["output"] if item.get("call_id") not in ids]}

    def _from_events(self, events: list[Json]) -> Json:
        for event in reversed(events):
            if event.get("type") in _ENDS:
                done = [each["item"] for each in events if each.get("type") == "response.output_item.done"]
                return {**event["response"], "output": event["response"].get("output") or done}
        raise ValueError("the stream broke off")

    def _events(self, reply: Json) -> Iterable[Json]:
        events = [{"type": "response.created", "response": reply | {"status": "in_progress", "output": []}}]
        for index, item in enumerate(reply["output"]):
            events += _item_events(item, index)
        events.append({"type": "response.completed", "response": reply})
        return [event | {"sequence_number": number} for number, event in enumerate(events)]


def _runs_here(tool: Json) -> bool:
    return f"{tool.get('type', '').removesuffix('_use_preview')}_call" in _CALLERS_KINDS


def _parts(reply: Json) -> list[Json]:
    return [part for item in reply["output"] if item["type"] == "message" for part in item["content"]]


def _call(item: Json) -> tuple[str, str, str]:
    given = next((item[key] for key in ("arguments", "input", "action", "operation") if key in item), "")
    return item["call_id"], item.get("name") or item["type"].removesuffix("_call"), as_text(given)


def _item_events(item: Json, index: int) -> Iterable[Json]:
    place = {"output_index": index, "item_id": item.get("id")}
    empty: Json = {"function_call": {"arguments": ""}, "message": {"content": []}}
    yield {"type": "response.output_item.added", **place, "item": item | empty.get(item["type"], {})}
    if item["type"] == "function_call":
        yield {"type": "response.function_call_arguments.delta", **place, "delta": item["arguments"]}
    for number, part in enumerate(item["content"] if item["type"] == "message" else ()):
        within = place | {"content_index": number}
        yield {"type": "response.content_part.added", **within, "part": part | {"text": ""}}
        yield {"type": "response.output_text.delta", **within, "delta": part.get("text", ""), "logprobs": []}
        yield {"type": "response.content_part.done", **within, "part": part}
    yield {"type": "response.output_item.done", **place, "item": item}
