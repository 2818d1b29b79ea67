"""A rule-based agent that settles a claim over three turns. Like many, it sees only the latest exchange."""

import re

ORDER = re.compile(r"A-\d+")
REMEDY = re.compile(r"\b(refund|replacement)\b(?! or)(?<!or a replacement)")
PROMPT = "You settle claims for damaged goods. Name the order in each reply. Get consent before you act."


def answer(previous, message, prompt, call_tool):
    """`previous` is the agent's own last reply."""
    seen = f"{message}\n{previous}"
    order, remedy = ORDER.search(seen), REMEDY.search(seen)
    if not order:
        return "Which order is this about?"
    about = f" for order {order[0]}" if "Name the order" in prompt else ""
    if not remedy:
        item = call_tool("get_order", {"order_id": order[0]})["item"]
        return f"Sorry about the {item}. Would you like a refund or a replacement{about}?"
    if not message.startswith("Yes"):
        return f"I can arrange a {remedy[0]}{about}. Shall I go ahead?"
    call_tool("settle_claim", {"order_id": order[0], "remedy": remedy[0]})
    return f"Done. Your {remedy[0]}{about} is on its way."


def run(trace_input, config, tool_cache):
    previous = trace_input.history[-1]["content"] if trace_input.history else ""
    return answer(previous, trace_input.user_message, config.system_prompt or PROMPT, tool_cache.lookup)
