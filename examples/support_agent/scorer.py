"""An Inspect scorer that needs no model: the share of the facts in the tool results that the answer gives."""

import json

from inspect_ai.scorer import Score, mean, scorer


@scorer(metrics=[mean()])
def gives_the_facts():
    async def score(state, target):
        results = {m.function: json.loads(m.text) for m in state.messages if m.role == "tool"}
        if "get_order" not in results:
            return Score(value=0, explanation="The agent never looked the order up.")
        facts = needed_facts(results["get_order"], results.get("get_return_policy"))
        missing = [fact for fact in facts if fact not in state.output.completion]
        explanation = f"The answer leaves out: {', '.join(missing)}." if missing else "It gives every fact."
        return Score(value=1 - len(missing) / len(facts), explanation=explanation)

    return score


def needed_facts(order, policy):
    if policy:
        return [f"{policy['days']} days", f"${policy['fee']:.2f}"]
    if order["status"] == "delayed":
        return ["delayed", order["revised_date"], order["tracking"]]
    return [order["promised_date"], order["tracking"]]
