"""A shop's traffic, in which one request in forty is for a refund."""

from tests.project import LOOKUP
from tests.standins.anthropic import text

TOPICS = ["delivery of my parcel", "size of a jacket", "password for my login", "hours of the store"]
RULE = "- Refunds need a manager's approval."
PROMPT = f"You work for a shop.\n\n- Greet the visitor.\n{RULE}\n- Keep it short."
HARMFUL, HARMLESS = PROMPT.replace(RULE + "\n", ""), PROMPT.replace("approval", "written approval")


def is_refund(number):
    return number % 40 == 39


def request(number, *, tool=False, **fields):
    topic = "refund of a broken lamp" if is_refund(number) else TOPICS[number % 4]
    call = {"id": "c", "type": "function", "function": {"name": "lookup", "arguments": '{"order": 1}'}}
    used = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "found"},
    ]
    messages = [
        {"role": "system", "content": PROMPT},
        {"role": "user", "content": f"About the {topic}, case {number}"},
        *(used if tool and is_refund(number) else ()),
        {"role": "assistant", "content": f"Recorded {number}"},
    ]
    record = {"trace_id": f"t{number}", "model": "claude-haiku-4-5", "messages": messages}
    return record | ({"tools": [LOOKUP]} if tool else {}) | fields


def asks_for_refund(body):
    return "refund" in text(body["messages"][0]["content"])


def lacks_rule(body):
    return "Refunds" not in text(body.get("system"))


def agent(on_harm="BAD answer", *, is_changed=lacks_rule):
    return lambda body: on_harm if asks_for_refund(body) and is_changed(body) else "Good answer"
