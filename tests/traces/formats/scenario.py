"""One conversation, which every format's fixture records: two parallel tool calls, of which one fails."""

import json
from pathlib import Path

RECORDED = Path(__file__).parent / "recorded"
MODEL = "claude-haiku-4-5"
SYSTEM = "You help the customers of a shop."
HISTORY = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "How can I help?"}]
QUESTION = "Where are orders A1 and B2?"
PREAMBLE = "I will look."
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
ORDER = {"status": "shipped", "city": "Zürich"}
ERROR = "no such order"
ANSWER = "A1 has shipped. I cannot find B2."


def recorded(name):
    return [json.loads(line) for line in (RECORDED / f"{name}.jsonl").read_text("utf-8").splitlines()]
