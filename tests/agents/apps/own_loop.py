"""An agent on no SDK, with a helper that holds the tools and a table of handlers."""

import json
import logging
import os
import time
from pathlib import Path
from urllib.request import Request, urlopen

logger = logging.getLogger(__name__)
MODEL = "gpt-4o-mini"
PROMPT = "You are a helpful support agent."
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "get_order",
            "description": "Find an order by its number.",
            "parameters": {
                "type": "object",
                "properties": {"order": {"type": "string"}},
                "required": ["order"],
            },
        },
    },
    {
        "type": "function",
        "function": {
            "name": "refund",
            "description": "Pay an order back.",
            "parameters": {"type": "object", "properties": {"amount": {"type": "number"}}},
        },
    },
]


def get_order(order):
    Path(os.environ["ROWS"]).write_text(order, encoding="utf-8")
    return {"state": "live"}


def refund(amount):
    return {"paid": min(amount, 100)}


HANDLERS = {"get_order": get_order, "refund": refund}


def complete(messages):
    body = {"model": MODEL, "messages": messages, "tools": TOOLS}
    headers = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "content-type": "application/json"}
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    for attempt in range(3):
        try:
            with urlopen(Request(url, json.dumps(body).encode(), headers), timeout=30) as response:
                return json.load(response)["choices"][0]["message"]
        except OSError:
            time.sleep(attempt)
    raise RuntimeError("The model is down")


def run_tool(call):
    handler = HANDLERS[call["function"]["name"]]
    return json.dumps(handler(**json.loads(call["function"]["arguments"])))


def answer(question):
    if "lawyer" in question:
        return "A colleague will call you."
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": question}]
    for _ in range(8):
        reply = complete(messages)
        calls = reply.get("tool_calls")
        if not calls:
            return reply["content"]
        messages.append(reply)
        for call in calls:
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": run_tool(call)})
    return "Please try again."
