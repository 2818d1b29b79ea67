"""The support agent on three pretend models, for `whatifd compare`. None of them is called.

The small one follows only the first two lines of its prompt. Each reports its tokens, as a real one would.
"""

from examples.support_agent.agent import PRODUCTION_PROMPT, answer
from whatifd.contract import ReplayConfig, ReplayOutput, ToolCache, TraceInput

LINES_FOLLOWED = {"large": None, "medium": None, "small": 2}


def run(trace_input: TraceInput, config: ReplayConfig, tool_cache: ToolCache) -> ReplayOutput:
    prompt = config.system_prompt or PRODUCTION_PROMPT.read_text(encoding="utf-8")
    model, question = config.model or "large", trace_input.user_message
    followed = "\n".join(prompt.splitlines()[: LINES_FOLLOWED[model]])
    text = answer(question, followed, tool_cache.lookup)
    usage = {"model": model, "input_tokens": len(prompt + question) // 4, "output_tokens": len(text) // 4}
    return ReplayOutput(text, metadata={"usage": usage})
