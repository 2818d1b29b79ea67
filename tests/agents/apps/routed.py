"""An agent on no SDK, with a router before its main call and a guard after it."""

import json
import os
import sys
from pathlib import Path
from urllib.request import Request, urlopen

PROMPT = "You are a helpful support agent."
TOOLS = [{"type": "function", "function": {"name": "get_order", "parameters": {"type": "object"}}}]


def get_order(order):
    """Find an order."""
    Path(os.environ["ROWS"]).write_text(order, encoding="utf-8")
    return "live"


def ask(system, said, **more):
    body = {"model": "gpt-4o-mini", "messages": [{"role": "system", "content": system}, *said], **more}
    headers = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "content-type": "application/json"}
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    with urlopen(Request(url, json.dumps(body).encode(), headers)) as reply:
        return json.load(reply)["choices"][0]["message"]


def answer(question):
    messages = [{"role": "user", "content": question}]
    if ask("Route: reply with orders or other.", messages)["content"] != "orders":
        return "I only know about orders."
    for _ in range(8):
        messages.append(reply := ask(PROMPT, messages, tools=TOOLS))
        if not reply.get("tool_calls"):
            break
        for call in reply["tool_calls"]:
            result = get_order(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    verdict = ask("Guard: reply with safe or unsafe.", [{"role": "user", "content": reply["content"]}])
    return reply["content"] if verdict["content"] == "safe" else "Withheld."


if __name__ == "__main__":
    print(answer(sys.stdin.read().strip()))
