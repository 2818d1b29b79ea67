"""A support agent's production traces: conversations that mix three kinds of turn."""

import json
from dataclasses import dataclass
from itertools import count, cycle, islice

from tests.mutants.agent import PROMPT, SCHEMA, TOOLS


@dataclass(frozen=True)
class Kind:
    question: str
    tools: tuple[str, ...]
    answer: str
    tenths: int  # Its share of all turns.


KINDS = {
    "chat": Kind("Thanks, I am customer", (), "You are welcome, customer {}.", 3),
    "lookup": Kind("Where is order", ("get_order",), "Order {} has shipped.", 4),
    "refund": Kind("Please refund order", ("get_order", "get_payment", "refund"), "Order {} is refunded.", 3),
}
_LENGTHS = (2, 3, 3, 4) * 15
_TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": name.replace("_", " "),
            "parameters": SCHEMA,
        },
    }
    for name in TOOLS
]


def traces(rng):
    """60 conversations of two to four turns, in which each kind has exactly its share."""
    shares = [kind for kind in KINDS.values() for _ in range(kind.tenths)]
    kinds = list(islice(cycle(shares), sum(_LENGTHS)))
    rng.shuffle(kinds)
    turns = map(_turn, kinds, count(1000))
    for number, length in enumerate(_LENGTHS):
        said = [message for turn in islice(turns, length) for message in turn]
        messages = [{"role": "system", "content": PROMPT}, *said]
        yield {"trace_id": f"t{number}", "model": "claude-haiku-4-5", "tools": _TOOLS, "messages": messages}


def _turn(kind, order):
    yield {"role": "user", "content": f"{kind.question} {order}"}
    for name in kind.tools:
        function = {"name": name, "arguments": json.dumps({"order": order})}
        call = {"id": f"{name}_{order}", "type": "function", "function": function}
        yield {"role": "assistant", "content": None, "tool_calls": [call]}
        yield {"role": "tool", "tool_call_id": call["id"], "content": f"done for {order}"}
    yield {"role": "assistant", "content": kind.answer.format(order)}
