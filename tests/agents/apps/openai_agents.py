"""OpenAI Agents, with a hand-off to the agent that has the tool."""

import os
from pathlib import Path

from agents import Agent, Runner, function_tool

PROMPT = "You are a helpful support agent."


@function_tool
def get_order(order: str) -> str:
    """Find an order."""
    Path(os.environ["ROWS"]).write_text(order, encoding="utf-8")
    return "live"


orders = Agent(name="orders", instructions=PROMPT, model="gpt-4o-mini", tools=[get_order])
triage = Agent(name="triage", instructions="Pass the customer on.", model="gpt-4o-mini", handoffs=[orders])


async def answer(question):
    return (await Runner.run(triage, question, max_turns=8)).final_output
