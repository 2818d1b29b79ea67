"""Runs the agent against a made-up shop, and writes traces.jsonl as a tracer would.

From the checkout: python -m examples.support_agent.record
"""

import json
import random
from pathlib import Path

from examples.support_agent.agent import PRODUCTION_PROMPT, answer
from examples.support_agent.scorer import needed_facts

ITEMS = {
    "kettle": "kitchen",
    "frying pan": "kitchen",
    "raincoat": "clothing",
    "desk lamp": "home",
    "rug": "home",
}
POLICIES = {
    "kitchen": {"days": 30, "fee": 4.5},
    "clothing": {"days": 60, "fee": 2},
    "home": {"days": 14, "fee": 7},
}
QUESTIONS = {
    "delivery": ["Where is order {}?", "When will {} get here?", "Any news on my order {}? I need it soon."],
    "returns": ["Can I return order {}?", "I'd like to return {}. How does that work?"],
}


def record(number):
    chance = random.Random(number)
    topic, item = chance.choice(["delivery", "delivery", "returns"]), chance.choice(list(ITEMS))
    day, order_id = chance.randint(2, 20), f"A-{1000 + number}"
    order = {"item": item, "category": ITEMS[item], "status": "shipped", "promised_date": f"{day} March"}
    order["tracking"] = f"TRK{chance.randint(10**5, 10**6)}"
    if topic == "delivery" and chance.random() < 0.35:
        order |= {"status": "delayed", "revised_date": f"{day + chance.randint(2, 9)} March"}
    prompt, question = (
        PRODUCTION_PROMPT.read_text(encoding="utf-8"),
        chance.choice(QUESTIONS[topic]).format(order_id),
    )
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": question}]

    def call_tool(name, args):
        result = order if name == "get_order" else POLICIES[args["category"]]
        call = {"id": f"call_{len(messages)}", "type": "function"}
        call["function"] = {"name": name, "arguments": json.dumps(args)}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
        return result

    text = answer(question, prompt, call_tool)
    facts = needed_facts(order, POLICIES[order["category"]] if topic == "returns" else None)
    return {
        "trace_id": f"support-{number:03}",
        "tags": [topic],
        "scores": {"quality": round(sum(fact in text for fact in facts) / len(facts), 2)},
        "messages": [*messages, {"role": "assistant", "content": text}],
    }


def traces_text():
    return "".join(json.dumps(record(number)) + "\n" for number in range(100))


if __name__ == "__main__":
    (Path(__file__).parent / "traces.jsonl").write_text(traces_text(), encoding="utf-8")
