"""An order assistant on the Anthropic SDK. `run` and one decorator are all that whatifd adds to it."""

import json
import os
from pathlib import Path
from urllib.parse import quote
from urllib.request import urlopen

import anthropic

import whatifd
from whatifd.contract import RecordedToolError, ReplayOutput

MODEL = "claude-haiku-4-5"
SYSTEM_PROMPT = Path(__file__).with_name("prompt.txt").read_text(encoding="utf-8")
TOOLS = [
    {
        "name": "get_order",
        "description": "Look up an order by its id.",
        "input_schema": {
            "type": "object",
            "properties": {"order_id": {"type": "string"}},
            "required": ["order_id"],
        },
    }
]
client = anthropic.Anthropic()


@whatifd.replayable
def get_order(order_id: str) -> dict:
    with urlopen(f"{os.environ['ORDERS_URL']}/orders/{quote(order_id)}") as response:
        return json.load(response)


def use_tool(call):
    result = {"type": "tool_result", "tool_use_id": call.id}
    try:
        return {**result, "content": json.dumps(get_order(**call.input))}
    except (OSError, RecordedToolError) as error:
        return {**result, "content": str(error), "is_error": True}


def converse(messages, *, system_prompt, model):
    """Each of the model's replies in one turn."""
    replies = []
    for _ in range(10):
        reply = client.messages.create(
            model=model, system=system_prompt, tools=TOOLS, messages=messages, max_tokens=1024
        )
        replies.append(reply)
        results = [use_tool(block) for block in reply.content if block.type == "tool_use"]
        if not results:
            return replies
        exchange = [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
        messages = [*messages, *exchange]
    raise RuntimeError("No answer after 10 model calls.")


def run(trace_input, config, tool_cache):
    said = [m for m in trace_input.history if m["role"] != "tool" and m.get("content")]
    messages = [{"role": m["role"], "content": m["content"]} for m in said]
    model = (config.model or MODEL).removeprefix("anthropic/")
    replies = converse(
        [*messages, {"role": "user", "content": trace_input.user_message}],
        system_prompt=config.system_prompt or SYSTEM_PROMPT,
        model=model,
    )
    usage = {
        "model": model,
        "model_calls": len(replies),
        "input_tokens": sum(reply.usage.input_tokens for reply in replies),
        "output_tokens": sum(reply.usage.output_tokens for reply in replies),
    }
    text = "".join(block.text for block in replies[-1].content if block.type == "text")
    return ReplayOutput(text, metadata={"usage": usage})
