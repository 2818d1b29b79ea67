"""A tool loop on the OpenAI SDK's chat API, streamed and not."""

import json
import os
from pathlib import Path

from openai import OpenAI

PROMPT = "You are a helpful support agent."
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "get_order", "parameters": SCHEMA, "strict": True}}]
client = OpenAI()


def get_order(order):
    """Find an order."""
    Path(os.environ["ROWS"]).write_text(order, encoding="utf-8")
    return "live"


def ask(**request):
    return client.chat.completions.create(**request)


def ask_streaming(**request):
    with client.chat.completions.stream(**request) as stream:
        return stream.get_final_completion()


def converse(question, ask):
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": question}]
    for _ in range(8):
        reply = ask(model="gpt-4o-mini", messages=messages, tools=TOOLS).choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply.to_dict())
        for call in reply.tool_calls:
            result = get_order(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return "Please try again."


def answer(question):
    return converse(question, ask)


def answer_streaming(question):
    return converse(question, ask_streaming)
