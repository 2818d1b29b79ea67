"""A customer and a scorer for the claims agent, which need no model."""

import re


def customer(recording, conversation):
    """Answers in the recorded words, and leaves when it is settled or a question comes twice."""
    complaint, choice, consent = [m["content"] for m in recording if m["role"] == "user"][:3]
    *earlier, question = [m["content"] for m in conversation if m["role"] == "assistant"]
    if question in earlier:
        return None
    order = re.search(r"A-\d+", complaint)[0]
    replies = {"Which order": f"It's {order}.", "Would you like": choice, "Shall I": consent}
    return next((reply for words, reply in replies.items() if words in question), None)


def settled(case):
    """Whether the agent answered, and settled just the claims that it did in production."""

    def claims(output):
        return [span.args for span in output.tool_spans if span.name == "settle_claim"]

    return bool(case.replayed_output.text) and claims(case.replayed_output) == claims(case.original_output)
