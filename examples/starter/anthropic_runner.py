"""Replays one recorded request. Put a call to your own agent in place of the model call.

Put @whatifd.replayable on each of the agent's tools, or call tool_cache.lookup(name, args), and they
will be served from the recording.
"""

import anthropic

from whatifd.contract import ReplayConfig, ToolCache, TraceInput

client = anthropic.Anthropic()


def run(trace_input: TraceInput, config: ReplayConfig, tool_cache: ToolCache) -> str:
    said = [m for m in trace_input.history if m["role"] in ("user", "assistant") and m.get("content")]
    reply = client.messages.create(
        model=config.model or "claude-haiku-4-5",
        system=config.system_prompt or "You are a helpful assistant.",
        messages=[
            *({"role": m["role"], "content": m["content"]} for m in said),
            {"role": "user", "content": trace_input.user_message},
        ],
        max_tokens=1024,
    )
    return "".join(block.text for block in reply.content if block.type == "text")
