"""A LangGraph graph of a model and its tools."""

import os
from pathlib import Path

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

PROMPT = "You are a helpful support agent."


@tool
def get_order(order: str) -> str:
    """Find an order."""
    Path(os.environ["ROWS"]).write_text(order, encoding="utf-8")
    return "live"


model = ChatOpenAI(model="gpt-4o-mini").bind_tools([get_order])


def think(state):
    return {"messages": [model.invoke([("system", PROMPT), *state["messages"]])]}


builder = StateGraph(MessagesState)
builder.add_node("think", think)
builder.add_node("tools", ToolNode([get_order]))
builder.add_edge(START, "think")
builder.add_conditional_edges("think", tools_condition)
builder.add_edge("tools", "think")
graph = builder.compile()


def answer(question):
    return graph.invoke({"messages": [("user", question)]}, {"recursion_limit": 8})["messages"][-1].text
