"""Writes claims.jsonl as a tracer would: one trace for each turn, tied together by a session.

From the checkout: python -m examples.support_agent.claims_record
"""

import json
from pathlib import Path

from examples.support_agent.claims import PROMPT, answer

ITEMS = ["kettle", "frying pan", "raincoat", "desk lamp", "rug"]


def record(number):
    item, history = ITEMS[number % len(ITEMS)], []
    complaint = f"The {item} in order A-{2000 + number} arrived damaged."
    choice = "A refund, please." if number % 3 else "I'd like a replacement."
    for turn, message in enumerate([complaint, choice, "Yes, go ahead."]):
        previous = history[-1]["content"] if history else ""
        own = _turn(previous, message, item)
        yield {
            "trace_id": f"claim-{number:02}-{turn}",
            "session_id": f"claim-{number:02}",
            "timestamp": f"2025-03-{number % 28 + 1:02}T10:0{turn}:00Z",
            "history_length": 1 + len(history[-1:]),
            "messages": [{"role": "system", "content": PROMPT}, *history[-1:], *own],
        }
        history += own


def _turn(previous, message, item):
    messages = [{"role": "user", "content": message}]

    def call_tool(name, args):
        result = {"item": item} if name == "get_order" else {"status": "settled"}
        call = {"id": f"call_{name}", "type": "function"}
        call["function"] = {"name": name, "arguments": json.dumps(args)}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
        return result

    text = answer(previous, message, PROMPT, call_tool)
    return [*messages, {"role": "assistant", "content": text}]


def traces_text():
    return "".join(json.dumps(trace) + "\n" for number in range(40) for trace in record(number))


if __name__ == "__main__":
    (Path(__file__).parent / "claims.jsonl").write_text(traces_text(), encoding="utf-8")
