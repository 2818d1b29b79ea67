"""A support agent for a small shop. It is rule-based: it calls no model, and obeys the phrases below.

A real agent would send the prompt to a model. What whatifd needs from either is the same: `run`.
"""

import re
from pathlib import Path

from whatifd.contract import ReplayConfig, ToolCache, TraceInput

PRODUCTION_PROMPT = Path(__file__).parent / "prompts" / "production.md"


def run(trace_input: TraceInput, config: ReplayConfig, tool_cache: ToolCache) -> str:
    prompt = config.system_prompt or PRODUCTION_PROMPT.read_text(encoding="utf-8")
    return answer(trace_input.user_message, prompt, tool_cache.lookup)


def answer(question, prompt, call_tool):
    prompt = prompt.lower()
    order_id = re.search(r"[A-Z]-\d+", question)[0]
    if "look up the order" not in prompt:
        return "Your order is on its way."
    order = call_tool("get_order", {"order_id": order_id})
    if "return" in question.lower():
        policy = call_tool("get_return_policy", {"category": order["category"]})
        sentences = _about_a_return(order, policy, prompt)
    else:
        sentences = _about_delivery(order, prompt)
    if "one sentence" in prompt:
        return sentences[0]
    return " ".join(["Thanks for writing!"] * ("thank the customer" in prompt) + sentences)


def _about_delivery(order, prompt):
    if order["status"] == "delayed" and "revised date" in prompt:
        sentences = [
            f"Sorry, your {order['item']} is delayed and will now arrive on {order['revised_date']}."
        ]
    else:
        sentences = [f"Your {order['item']} will arrive on {order['promised_date']}."]
    if "tracking number" in prompt:
        sentences.append(f"Its tracking number is {order['tracking']}.")
    return sentences


def _about_a_return(order, policy, prompt):
    sentences = [f"You can return your {order['item']} within {policy['days']} days."]
    if "return fee" in prompt:
        sentences.append(f"The return fee is ${policy['fee']:.2f}.")
    return sentences
