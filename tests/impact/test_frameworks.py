"""Real LangGraph and OpenAI Agents objects. Their clients point at a server that must see no request."""

import json

import pytest

from tests.impact.helpers import assess, severities, trace, turn, write
from tests.standins.server import Reply, StandIn

pytestmark = pytest.mark.external

SHARED = '''
from typing import Literal
from pydantic import BaseModel

class Answer(BaseModel):
    text: str

def refund(order: str, how: Literal["card", "cash"]) -> str:
    """Refund an order."""

def invoice(order: str) -> str:
    """Send an invoice."""
'''
LANGGRAPH = """
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import SystemMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent, tools_condition

model = ChatOpenAI(model="gpt-4o", temperature=0.2)
SYSTEM_PROMPT = "You run a shop."

def prebuilt():
    return create_agent(model, [refund], system_prompt=SYSTEM_PROMPT, response_format=Answer)

def react():
    return create_react_agent(model, [refund], prompt=SYSTEM_PROMPT, response_format=Answer)

def chained():
    prompt = ChatPromptTemplate([("system", SYSTEM_PROMPT), ("placeholder", "{messages}")])
    return create_react_agent(model, [refund], prompt=prompt).with_config(recursion_limit=5)

def custom():
    bound = model.bind_tools([refund])

    def think(state):
        return {"messages": [bound.invoke([SystemMessage(SYSTEM_PROMPT), *state["messages"], "Be brief."])]}

    billing = create_agent(ChatAnthropic(model="claude-haiku-4-5"), [invoice], system_prompt="You bill.")
    graph = StateGraph(MessagesState).add_node(think).add_node("tools", ToolNode([refund]))
    graph.add_node("billing", billing).add_edge(START, "think").add_edge("tools", "billing")
    return graph.add_conditional_edges("think", tools_condition).compile()
"""
OPENAI_AGENTS = """
from agents import Agent, ModelSettings, WebSearchTool, function_tool, handoff

billing = Agent(name="Billing Agent", instructions=lambda *_: "You bill.", tools=[function_tool(invoice)])
sales = Agent(name="Sales", instructions="You sell.")
poet = Agent(name="Poet", instructions="You rhyme.")
shop = Agent(
    name="Shop",
    instructions="You run a shop.",
    model="gpt-4o",
    model_settings=ModelSettings(temperature=0.2, extra_headers={"x-key": "hidden-value"}),
    tools=[function_tool(refund), WebSearchTool(), poet.as_tool("rhyme", "Write a rhyme.")],
    handoffs=[billing, handoff(sales)],
    output_type=Answer,
)
billing.handoffs.append(shop)
"""


class Models(StandIn):
    def handle(self, request):
        return Reply({}, 400)


@pytest.fixture(autouse=True)
def _no_model_call(monkeypatch):
    with Models() as server:
        for provider in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{provider}_BASE_URL", server.url)
            monkeypatch.setenv(f"{provider}_API_KEY", "unused-value")
        yield
        assert not server.requests


def printed(whatifd, folder, source, name):
    write(folder / "shop.py", SHARED + source)
    done = whatifd("manifest", f"python:shop:{name}")
    assert done.returncode == 0, done.stderr
    assert "-value" not in done.stdout
    return json.loads(done.stdout)


def names(items):
    return [item["name"] for item in items]


@pytest.mark.parametrize("name", ["prebuilt", "react", "chained", "custom"])
def test_a_graph_gives_its_model_prompt_and_tools(whatifd, tmp_path, name):
    manifest = printed(whatifd, tmp_path, LANGGRAPH, name)
    assert (manifest["model"], manifest["parameters"]) == ("openai/gpt-4o", {"temperature": 0.2})
    assert manifest["system_prompt"] == "You run a shop."
    assert manifest["tools"][-1]["parameters"]["properties"]["how"]["enum"] == ["card", "cash"]
    is_structured = name in ("prebuilt", "react")
    assert ("output_schema" in manifest) == ("Answer" in names(manifest["tools"])) == is_structured
    assert names(manifest["subagents"]) == (["billing"] if name == "custom" else [])


def test_edits_to_a_graph_are_found_in_its_subgraphs_and_in_its_nodes_code(whatifd, tmp_path):
    old = printed(whatifd, tmp_path, LANGGRAPH, "custom")
    write(tmp_path / "shop.py", SHARED + LANGGRAPH.replace("[invoice]", "[]").replace("Be brief.", "Ramble."))
    report = assess(
        tmp_path, "python:shop:custom", old, [trace("a", turn(("invoice", {"order": "1"}))), trace("b")]
    )
    assert severities(report) == {"a": "high", "b": "medium"}


def test_an_openai_agent_gives_its_parts_and_every_agent_that_it_reaches(whatifd, tmp_path):
    manifest = printed(whatifd, tmp_path, OPENAI_AGENTS, "shop")
    assert (manifest["model"], manifest["parameters"]) == ("gpt-4o", {"temperature": 0.2})
    assert manifest["system_prompt"] == "You run a shop."
    assert names(manifest["tools"]) == [
        "refund",
        "rhyme",
        "transfer_to_billing_agent",
        "transfer_to_sales",
        "web_search",
    ]
    assert names(manifest["subagents"]) == ["Billing Agent", "Poet", "Sales"]
    assert manifest["output_schema"]["required"] == ["text"]


def test_edits_to_an_openai_agent_reach_the_traces_that_they_break(whatifd, tmp_path):
    old = printed(whatifd, tmp_path, OPENAI_AGENTS, "shop")
    edited = OPENAI_AGENTS.replace(", handoff(sales)", "").replace("You bill.", "You dun.")
    write(tmp_path / "shop.py", SHARED.replace('"card", "cash"', '"card", "voucher"') + edited)
    calls = {
        "cash": ("refund", {"order": "1", "how": "cash"}),
        "card": ("refund", {"order": "1", "how": "card"}),
        "sales": ("transfer_to_sales", {}),
        "billing": ("transfer_to_billing_agent", {}),
    }
    report = assess(
        tmp_path, "python:shop:shop", old, [trace(name, turn(call)) for name, call in calls.items()]
    )
    assert severities(report) == {"cash": "high", "card": "low", "sales": "high", "billing": "medium"}
