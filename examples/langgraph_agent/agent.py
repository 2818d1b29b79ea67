"""An order assistant on LangGraph. Needs `pip install langchain langchain-anthropic`."""

import json
import os
from functools import cache
from pathlib import Path
from urllib.parse import quote
from urllib.request import urlopen

from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.tools import tool

import whatifd

MODEL = "claude-haiku-4-5"
SYSTEM_PROMPT = Path(__file__).with_name("prompt.txt").read_text(encoding="utf-8")


@tool
@whatifd.replayable
def get_order(order_id: str) -> dict:
    """Look up an order by its id."""
    with urlopen(f"{os.environ['ORDERS_URL']}/orders/{quote(order_id)}") as response:
        return json.load(response)


@cache
def graph(system_prompt, model):
    chat = ChatAnthropic(model=model.removeprefix("anthropic/"), max_tokens=1024)
    return create_agent(chat, [get_order], system_prompt=system_prompt)


def run(trace_input, config, tool_cache):
    agent = graph(config.system_prompt or SYSTEM_PROMPT, config.model or MODEL)
    messages = [*trace_input.history, {"role": "user", "content": trace_input.user_message}]
    return agent.invoke({"messages": messages})["messages"][-1].text
