"""The Anthropic SDK's own tool runner."""

import os
from pathlib import Path

from anthropic import Anthropic, beta_tool

PROMPT = "You are a helpful support agent."
client = Anthropic()


@beta_tool
def get_order(order: str) -> str:
    """Find an order."""
    Path(os.environ["ROWS"]).write_text(order, encoding="utf-8")
    return "live"


def answer(question):
    runner = client.beta.messages.tool_runner(
        model="claude-haiku-4-5",
        max_tokens=500,
        max_iterations=8,
        system=PROMPT,
        tools=[get_order],
        messages=[{"role": "user", "content": question}],
    )
    return runner.until_done().content[0].text
