"""What the stand-ins for tracing services share."""

import dataclasses
import json
from datetime import UTC, datetime, timedelta

from tests.standins.server import Reply, StandIn


def rate_limited(seconds=0):
    return Reply({"message": "rate limited"}, 429, {"retry-after": str(seconds)})


def unavailable():
    return Reply({"message": "unavailable"}, 503, {"retry-after": "0"})


def iso(moment):
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def as_text(value):
    return value if value is None or isinstance(value, str) else json.dumps(value)


@dataclasses.dataclass
class Step:
    """`kind` is agent, model or tool. A model's input is its messages."""

    kind: str
    name: str
    input: object
    output: object = None
    error: str | None = None


class Tracer(StandIn):
    """Holds native-format traces, as dicts or Trace objects. Subclasses have `record` and `answer`.

    `faults` maps a request's index to its reply, or to None for a reset connection. From `outage_from` on,
    every request gets a 503. `page_size` caps pages, and `oversized` has the ids of traces too large to give.
    """

    def __init__(self, traces=(), *, page_size=1000):
        super().__init__()
        self.faults, self.outage_from, self.page_size, self.oversized = {}, None, page_size, set()
        for trace in traces:
            self.add(trace)

    def add(self, trace):
        """Record a trace's last turn: a root, model calls and tool calls. By default it is an hour old."""
        trace = dataclasses.asdict(trace) if dataclasses.is_dataclass(trace) else trace
        start = trace.get("timestamp") or datetime.now(UTC) - timedelta(hours=1)
        start = datetime.fromisoformat(start) if isinstance(start, str) else start
        steps = [(start + timedelta(milliseconds=n), step) for n, step in enumerate(_steps(trace))]
        self.record(trace, steps)

    def handle(self, request):
        index = next(n for n, seen in enumerate(self.requests) if seen is request)
        if index in self.faults:
            return self.faults[index]
        if self.outage_from is not None and index >= self.outage_from:
            return unavailable()
        return self.answer(request)

    def page(self, rows, cursor, limit):
        """A page of the rows, and the next cursor if there are more."""
        start = int(cursor or 0)
        end = start + min(limit, self.page_size)
        return rows[start:end], str(end) if end < len(rows) else None


def _steps(trace):
    pair = [
        {"role": role, "content": trace.get(key)}
        for role, key in (("user", "input"), ("assistant", "output"))
    ]
    messages = trace.get("messages") or [message for message in pair if message["content"] is not None]
    asked = max((n for n, message in enumerate(messages) if message["role"] == "user"), default=len(messages))
    yield Step(
        "agent",
        trace.get("name") or "agent",
        messages[asked]["content"] if messages[asked:] else None,
        messages[-1]["content"] if messages and messages[-1]["role"] == "assistant" else None,
    )
    calls = {}
    for position, message in enumerate(messages[asked:], asked):
        if message["role"] == "assistant":
            calls |= {call["id"]: call["function"] for call in message.get("tool_calls") or ()}
            yield Step("model", "chat", messages[:position], message)
        elif message["role"] == "tool":
            call = calls[message["tool_call_id"]]
            result = {"error" if message.get("is_error") else "output": message["content"]}
            yield Step("tool", call["name"], call["arguments"], **result)
