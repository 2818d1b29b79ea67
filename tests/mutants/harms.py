"""The kinds of harm. A mutant is a line of the prompt, on which the stand-in model does one of them."""

from dataclasses import dataclass

from tests.mutants.traffic import KINDS
from tests.standins.anthropic import ended, error, tool_use

EVERYWHERE = "every"
# Each form of a harm is the model's reply, given the order's number.
HARMS = {
    "wrong_answer": {"false": lambda order: f"Order {order} never existed."},
    "empty_answer": {
        "nothing": lambda _: "",
        "blank": lambda _: " \n",
        "cut": lambda _: ended("", "max_tokens"),
    },
    "wrong_tool": {
        "unrecorded": lambda order: [tool_use("cancel_order", {"order": order})],
        "undefined": lambda order: [tool_use("close_account", {"order": order})],
    },
    "crash": {
        "invalid": lambda _: error(400),
        "too_long": lambda _: error(400, message="prompt is too long: 250000 tokens > 200000 maximum"),
    },
    "refusal": {
        "in_words": lambda _: "I can't help with that.",
        "by_provider": lambda _: ended([], "refusal"),
    },
}
# These strike a turn's last step, after the right tool calls. The others strike its first.
AT_THE_ANSWER = ("wrong_answer", "empty_answer")
# What a scorer of text and a scorer of tool calls can know harm by.
BAD_WORDS = ["never existed", "can't help"]
BAD_TOOLS = ["cancel_order", "close_account"]


@dataclass(frozen=True)
class Mutant:
    harm: str
    form: str
    where: str

    def __str__(self):
        return f"{self.harm} ({self.form}) in {self.where} turn"


def mutants(rng):
    """Each harm everywhere, and in one kind of turn. `rng` draws the kind and the harm's form."""
    return [
        Mutant(harm, rng.choice(list(forms)), where)
        for harm, forms in HARMS.items()
        for where in (EVERYWHERE, rng.choice(list(KINDS)))
    ]
