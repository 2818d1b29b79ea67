"""Tools that are no tools: frameworks use them for hand-offs and structured output, and need their calls."""

import re
from collections.abc import Sequence

from whatifd.contract import ToolSpan
from whatifd.models.apis.api import Json

# pydantic-ai, smolagents, Google's ADK, LiteLLM and Vercel's AI SDK.
_OUTPUT_NAMES = re.compile(r"final_result(_\w+)?|final_answer|set_model_response|json_tool_call|json")
# A name alone is not enough, since transfer_to_savings may move money. These are the descriptions that
# OpenAI Agents, LangGraph's supervisor and swarm, and the ADK write.
_HAND_OFF = re.compile(
    r"Handoff to the .* agent|Ask agent '.*' for help|Transfer the (question|query) to another agent"
)
_LANGCHAIN_OUTPUT = "Returning structured response:"


def hand_offs(request: Json) -> set[str]:
    tools = [tool.get("function", tool) for tool in request.get("tools") or ()]
    named = [tool for tool in tools if tool.get("name", "").startswith("transfer_to_")]
    return {tool["name"] for tool in named if _HAND_OFF.match(tool.get("description") or "")}


def steers(name: str, request: Json, recorded: Sequence[ToolSpan]) -> bool:
    results = [call.output for call in recorded if call.name == name and call.output is not None]
    # LangChain and Instructor force the model to call the one tool, which is named after a class.
    is_a_schema = forced_tool(request) == name and len(request["tools"]) == 1 and name[:1].isupper()
    return (
        bool(_OUTPUT_NAMES.fullmatch(name))
        or name in hand_offs(request)
        or (is_a_schema and not results)
        or any(str(result).startswith(_LANGCHAIN_OUTPUT) for result in results)
    )


def forced_tool(request: Json) -> str | None:
    choice = request.get("tool_choice")
    return choice.get("function", choice).get("name") if isinstance(choice, dict) else None


def must_call_a_tool(request: Json) -> bool:
    choice = request.get("tool_choice")
    return (choice.get("type") if isinstance(choice, dict) else choice) in ("required", "any")
