"""Replays one recorded request. Put a call to your own agent in place of the model call.

Put @whatifd.replayable on each of the agent's tools, or call tool_cache.lookup(name, args), and they
will be served from the recording.
"""

import openai

from whatifd.contract import ReplayConfig, ToolCache, TraceInput

client = openai.OpenAI()


def run(trace_input: TraceInput, config: ReplayConfig, tool_cache: ToolCache) -> str:
    said = [m for m in trace_input.history if m["role"] in ("user", "assistant") and m.get("content")]
    reply = client.chat.completions.create(
        model=config.model or "gpt-5-mini",
        messages=[
            {"role": "system", "content": config.system_prompt or "You are a helpful assistant."},
            *({"role": m["role"], "content": m["content"]} for m in said),
            {"role": "user", "content": trace_input.user_message},
        ],
    )
    return reply.choices[0].message.content or ""
