"""A stand-in for Anthropic's Messages API, whose agent and judge are functions of the request."""

import json
import re
import threading
import time
from itertools import count

from tests.standins.server import Reply, StandIn

KEY = "sk-ant-standin-0123456789"
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_ids = count()


def text(content):
    """The text of a message's content or of a system prompt."""
    if isinstance(content, list):
        return "\n".join(block.get("text") or text(block.get("content")) for block in content)
    return content or ""


def tool_use(name, arguments):
    return {"type": "tool_use", "id": f"toolu_{next(_ids):06}", "name": name, "input": arguments}


def error(status, *, retry_after=None, message="refused by the stand-in"):
    body = {"type": "error", "error": {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}}
    return Reply(body, status, {} if retry_after is None else {"retry-after": str(retry_after)})


def ended(answer, stop_reason):
    """A reply that stops for this reason, such as `max_tokens` or `refusal`."""
    return Reply(message(answer) | {"stop_reason": stop_reason})


def is_judge(body):
    return '"reasoning"' in text(body.get("system"))


def judged(body, part="answer"):
    """One fenced part of a request to the built-in judge."""
    match = re.search(rf"<{part}-(\w+)>\n(.*?)\n</{part}-\1>", text(body["messages"][-1]["content"]), re.S)
    return match and match[2]


def grade(score, reasoning="The stand-in's reasoning."):
    return json.dumps({"reasoning": reasoning, "score": score})


def obedient_agent(body):
    """Answers badly if its system prompt holds HARM."""
    quality = "BAD" if "HARM" in text(body.get("system")) else "Good"
    return f"{quality} answer to: {text(body['messages'][-1]['content'])[:200]}"


def strict_judge(body):
    """Gives 0 to an answer that is empty or holds BAD, and else 1."""
    answer = judged(body)
    return grade(0 if not answer or "BAD" in answer else 1)


class Anthropic(StandIn):
    """`agent` and `judge` map a request body to text, content blocks, a `Reply`, or `None` to reset."""

    def __init__(self, agent=obedient_agent, judge=strict_judge, *, latency_s=0.0):
        super().__init__()
        self.agent, self.judge, self.latency_s = agent, judge, latency_s
        self.in_flight = self.most_in_flight = 0
        self._lock = threading.Lock()

    @property
    def env(self):
        return {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": KEY}

    @property
    def judge_calls(self):
        return [body for request in self.requests if is_judge(body := request.json)]

    @property
    def agent_calls(self):
        return [body for request in self.requests if not is_judge(body := request.json)]

    def handle(self, request):
        if KEY not in (
            request.headers.get("x-api-key"),
            request.headers.get("authorization", "").removeprefix("Bearer "),
        ):
            return error(401, message="invalid x-api-key")
        if request.path != "/v1/messages":
            return error(404)
        body = request.json
        if problem := _invalid(body, request.headers.get("anthropic-version", "")):
            return error(400, message=problem)
        with self._lock:
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            time.sleep(self.latency_s)
            answer = (self.judge if is_judge(body) else self.agent)(body)
        finally:
            with self._lock:
                self.in_flight -= 1
        if answer is None or isinstance(answer, Reply):
            return answer
        reply = message(answer, model=body["model"], input_tokens=len(request.body) // 4)
        if body.get("stream"):
            return Reply(_stream(reply), headers={"content-type": "text/event-stream"})
        return Reply(reply)


def message(answer, *, model="claude-haiku-4-5", input_tokens=100):
    blocks = [{"type": "text", "text": answer}] if isinstance(answer, str) else answer
    return {
        "id": f"msg_{next(_ids):06}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": blocks,
        "stop_reason": "tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": input_tokens, "output_tokens": len(json.dumps(blocks)) // 4},
    }


def _invalid(body, version):
    """What the real service refuses, as far as replays could get it wrong."""
    if version >= "2026-10-21" and (refused := {"temperature", "top_p", "top_k"} & set(body)):
        return f"{refused.pop()}: extra inputs are not permitted"
    if not isinstance(body.get("system", ""), str | list):
        return "system: input should be a valid string"
    seen, waiting = set(), set()
    for turn in body["messages"]:
        blocks = turn["content"] if isinstance(turn["content"], list) else []
        if {block["tool_use_id"] for block in blocks if block["type"] == "tool_result"} != waiting:
            return "each tool_use needs a tool_result in the next message"
        ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
        waiting = set(ids)
        if seen & waiting or len(waiting) < len(ids) or not all(re.fullmatch(r"[\w-]+", i) for i in ids):
            return "tool_use ids must be unique and well formed"
        seen |= waiting
    return None


def _stream(reply):
    events = [("message_start", {"message": {**reply, "content": [], "stop_reason": None}})]
    for index, block in enumerate(reply["content"]):
        if block["type"] == "tool_use":
            empty = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        else:
            empty, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        events += [
            ("content_block_start", {"index": index, "content_block": empty}),
            ("content_block_delta", {"index": index, "delta": delta}),
            ("content_block_stop", {"index": index}),
        ]
    ending = {"delta": {"stop_reason": reply["stop_reason"], "stop_sequence": None}, "usage": reply["usage"]}
    events += [("message_delta", ending), ("message_stop", {})]
    return "".join(
        f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n" for kind, data in events
    ).encode()
