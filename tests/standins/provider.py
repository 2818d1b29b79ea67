"""One stand-in for OpenAI chat, OpenAI Responses and Anthropic Messages, streamed or not.

It is written from the APIs' references, and shares no code with whatifd.

    def model(asked):
        return asked.results[-1].text if asked.results else Call("get_order", {"id": asked.user})

    with Provider(model) as provider:
        subprocess.run(agent, env=os.environ | provider.env)
"""

import json
import re
from dataclasses import dataclass, field
from itertools import count

from tests.standins.server import Reply, StandIn

KEY = "sk-standin-0123456789"
_ids = count()


@dataclass(frozen=True)
class Call:
    """A tool call for the model to make."""

    name: str
    arguments: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Message:
    """`role` is system, user, assistant or tool. A tool's result has the `call` that it answers."""

    role: str
    text: str
    call: Call | None = None


@dataclass(frozen=True)
class Asked:
    """A request, in no API's words. `messages` leaves out the system text and bare tool calls."""

    api: str
    model: str
    system: str
    messages: list[Message]
    tools: list[str]
    body: dict

    @property
    def user(self):
        """The last user message."""
        return next((message.text for message in reversed(self.messages) if message.role == "user"), "")

    @property
    def results(self):
        """The tool results since the last user message."""
        last = max((at for at, message in enumerate(self.messages) if message.role == "user"), default=-1)
        return [message for message in self.messages[last + 1 :] if message.role == "tool"]


class InvalidRequestError(Exception):
    pass


class Provider(StandIn):
    """`model` maps an `Asked` to text, a `Call`, a list of those, a `Reply`, or `None` to reset.

    `asked` holds each request that reached the model, and `refused` the reason for each that got a 400.
    """

    def __init__(self, model=lambda asked: "Good answer"):
        super().__init__()
        self.model, self.asked, self.refused = model, [], []
        self._apis = {"/chat/completions": _Chat(), "/responses": _Responses(), "/messages": _Messages()}

    @property
    def env(self):
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEY,
        }

    def handle(self, request):
        api = self._apis.get(request.path.removeprefix("/v1"))
        if api is None or request.method != "POST":
            return _error(404, "not_found_error", f"no such path: {request.path}")
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if KEY not in (bearer, request.headers.get("x-api-key")):
            return _error(401, "authentication_error", "invalid API key")
        body = request.json
        try:
            if body.get("stream_options") and not body.get("stream"):
                raise InvalidRequestError("stream_options is only allowed when stream is enabled")
            messages = list(api.read(body))
        except InvalidRequestError as problem:
            self.refused.append(str(problem))
            return _error(400, "invalid_request_error", str(problem))
        system = "\n".join(message.text for message in messages if message.role == "system")
        said = [message for message in messages if message.role != "system"]
        tools = [tool.get("function", tool).get("name") or tool["type"] for tool in body.get("tools") or []]
        self.asked.append(asked := Asked(api.name, body["model"], system, said, tools, body))
        answer = self.model(asked)
        if answer is None or isinstance(answer, Reply):
            return answer
        parts = answer if isinstance(answer, list) else [answer]
        reply = api.reply(body, parts, len(request.body) // 4, len(repr(parts)) // 4)
        if not body.get("stream"):
            return Reply(reply)
        return Reply("".join(api.stream(body, reply)).encode(), headers={"content-type": "text/event-stream"})


def _error(status, kind, message):
    error = {"type": kind, "message": message, "param": None, "code": None}
    return Reply({"type": "error", "error": error}, status)


def _text(content):
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return content or ""


def _said(role, content):
    if text := _text(content):
        yield Message("system" if role == "developer" else role, text)


def _call(function):
    if not isinstance(function["arguments"], str):
        raise InvalidRequestError("a call's arguments must be a string")
    return Call(function["name"], json.loads(function["arguments"] or "{}"))


def _result(waiting, call_id, content):
    if call_id not in waiting:
        raise InvalidRequestError(f"no tool call found for the result of {call_id}")
    return Message("tool", _text(content), waiting.pop(call_id))


def _all_answered(waiting):
    if waiting:
        raise InvalidRequestError(f"no result found for the tool calls {', '.join(waiting)}")


def _function(call):
    return {"name": call.name, "arguments": json.dumps(call.arguments)}


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _event(kind, **data):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n"


class _Chat:
    name = "openai-chat"

    def read(self, body):
        waiting = {}
        for message in body["messages"]:
            if message["role"] == "tool":
                yield _result(waiting, message.get("tool_call_id"), message["content"])
                continue
            _all_answered(waiting)
            if message.get("tool_calls") == []:
                raise InvalidRequestError("tool_calls may not be an empty array")
            waiting = {call["id"]: _call(call["function"]) for call in message.get("tool_calls") or []}
            yield from _said(message["role"], message.get("content"))
        _all_answered(waiting)

    def reply(self, body, parts, read, written):
        calls = [
            {"id": f"call_{next(_ids):06}", "type": "function", "function": _function(part)}
            for part in parts
            if isinstance(part, Call)
        ]
        text = "".join(part for part in parts if isinstance(part, str))
        message = {"role": "assistant", "content": text or (None if calls else ""), "refusal": None}
        choice = {
            "index": 0,
            "message": message | ({"tool_calls": calls} if calls else {}),
            "finish_reason": "tool_calls" if calls else "stop",
        }
        return {
            "id": f"chatcmpl-{next(_ids):06}",
            "object": "chat.completion",
            "created": 1,
            "model": body["model"],
            "choices": [choice],
            "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
        }

    def stream(self, body, reply):
        def chunk(choices, usage=None):
            data = reply | {"object": "chat.completion.chunk", "choices": choices, "usage": usage}
            return f"data: {json.dumps(data)}\n\n"

        (choice,) = reply["choices"]
        text = choice["message"]["content"]
        deltas = [{"role": "assistant"}, *({"content": half} for half in _halves(text or "") if half)]
        for index, call in enumerate(choice["message"].get("tool_calls", [])):
            pieces = [{"function": {"arguments": half}} for half in _halves(call["function"]["arguments"])]
            opening = call | {"function": call["function"] | {"arguments": ""}}
            deltas += [{"tool_calls": [{"index": index, **piece}]} for piece in [opening, *pieces]]
        yield from (chunk([{"index": 0, "delta": delta, "finish_reason": None}]) for delta in deltas)
        yield chunk([{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}])
        if (body.get("stream_options") or {}).get("include_usage"):
            yield chunk([], reply["usage"])
        yield "data: [DONE]\n\n"


class _Responses:
    name = "openai-responses"

    def __init__(self):
        self._stored = {}

    def _items(self, body):
        given, earlier = body.get("input", []), body.get("previous_response_id")
        if earlier and earlier not in self._stored:
            raise InvalidRequestError(f"previous response {earlier} not found")
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        return [*self._stored.get(earlier, []), *items]

    def read(self, body):
        yield from _said("system", body.get("instructions"))
        waiting, ids = {}, set()
        for item in self._items(body):
            if item.get("id") and item["id"] in ids:
                raise InvalidRequestError(f"duplicate item found with id {item['id']}")
            ids.add(item.get("id"))
            match item.get("type", "message"):
                case "function_call":
                    waiting[item["call_id"]] = _call(item)
                case "function_call_output":
                    yield _result(waiting, item["call_id"], item["output"])
                case "message":
                    kinds = {part["type"] for part in item["content"] if isinstance(part, dict)}
                    if ("input_text" if item["role"] == "assistant" else "output_text") in kinds or (
                        "text" in kinds
                    ):
                        raise InvalidRequestError(f"invalid content types for {item['role']}: {kinds}")
                    yield from _said(item["role"], item["content"])
        _all_answered(waiting)

    def reply(self, body, parts, read, written):
        def item(part):
            number = f"{next(_ids):06}"
            if isinstance(part, Call):
                call = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}"}
                return call | _function(part) | {"status": "completed"}
            content = [{"type": "output_text", "text": part, "annotations": [], "logprobs": []}]
            message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content}
            return message | {"status": "completed"}

        name, output = f"resp_{next(_ids):06}", [item(part) for part in parts]
        if body.get("store") is not False:
            self._stored[name] = [*self._items(body), *output]
        usage = {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": read + written,
        }
        return {
            "id": name,
            "object": "response",
            "created_at": 1,
            "status": "completed",
            "error": None,
            "incomplete_details": None,
            "model": body["model"],
            "output": output,
            "parallel_tool_calls": body.get("parallel_tool_calls", True),
            "tool_choice": body.get("tool_choice", "auto"),
            "tools": body.get("tools", []),
            "usage": usage,
        }

    def stream(self, body, reply):
        numbers = count()

        def event(kind, **data):
            return _event(f"response.{kind}", sequence_number=next(numbers), **data)

        opening = reply | {"status": "in_progress", "output": [], "usage": None}
        yield event("created", response=opening)
        yield event("in_progress", response=opening)
        for index, item in enumerate(reply["output"]):
            where = {"item_id": item["id"], "output_index": index}
            is_call = item["type"] == "function_call"
            empty = item | {"status": "in_progress"} | ({"arguments": ""} if is_call else {"content": []})
            yield event("output_item.added", output_index=index, item=empty)
            if is_call:
                for half in _halves(item["arguments"]):
                    yield event("function_call_arguments.delta", **where, delta=half)
                yield event(
                    "function_call_arguments.done", **where, name=item["name"], arguments=item["arguments"]
                )
            else:
                (part,), where = item["content"], where | {"content_index": 0}
                yield event("content_part.added", **where, part=part | {"text": ""})
                for half in _halves(part["text"]):
                    yield event("output_text.delta", **where, delta=half, logprobs=[])
                yield event("output_text.done", **where, text=part["text"], logprobs=[])
                yield event("content_part.done", **where, part=part)
            yield event("output_item.done", output_index=index, item=item)
        yield event("completed", response=reply)


class _Messages:
    name = "anthropic"

    def read(self, body):
        if "max_tokens" not in body:
            raise InvalidRequestError("max_tokens: field required")
        yield from _said("system", body.get("system"))
        waiting, seen = {}, set()
        for message in body["messages"]:
            role, content = message["role"], message["content"]
            if role not in ("user", "assistant"):
                raise InvalidRequestError(f"unexpected role {role}")
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            if not blocks or any(block.get("text") == "" for block in blocks):
                raise InvalidRequestError("messages and their text blocks must not be empty")
            for block in blocks:
                if block["type"] == "tool_result":
                    yield _result(waiting, block["tool_use_id"], block.get("content"))
                else:
                    _all_answered(waiting)
            yield from _said(role, blocks)
            _all_answered(waiting)
            for use in (block for block in blocks if block["type"] == "tool_use"):
                if use["id"] in seen or not re.fullmatch(r"[\w-]+", use["id"], re.ASCII):
                    raise InvalidRequestError("tool_use ids must be unique and well formed")
                seen.add(use["id"])
                waiting[use["id"]] = Call(use["name"], use["input"])
        _all_answered(waiting)

    def reply(self, body, parts, read, written):
        blocks = [
            {"type": "tool_use", "id": f"toolu_{next(_ids):06}", "name": part.name, "input": part.arguments}
            if isinstance(part, Call)
            else {"type": "text", "text": part}
            for part in parts
        ]
        return {
            "id": f"msg_{next(_ids):06}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": blocks,
            "stop_reason": "tool_use" if any(isinstance(part, Call) for part in parts) else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": read, "output_tokens": written},
        }

    def stream(self, body, reply):
        usage = reply["usage"]
        opening = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
        yield _event("message_start", message=reply | opening)
        yield _event("ping")
        for index, block in enumerate(reply["content"]):
            if block["type"] == "tool_use":
                empty, halves = block | {"input": {}}, _halves(json.dumps(block["input"]))
                deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves]
            else:
                empty = block | {"text": ""}
                deltas = [{"type": "text_delta", "text": half} for half in _halves(block["text"])]
            yield _event("content_block_start", index=index, content_block=empty)
            yield from (_event("content_block_delta", index=index, delta=delta) for delta in deltas)
            yield _event("content_block_stop", index=index)
        ending = {"stop_reason": reply["stop_reason"], "stop_sequence": None}
        yield _event("message_delta", delta=ending, usage={"output_tokens": usage["output_tokens"]})
        yield _event("message_stop")
