"""Tools that are no tools: frameworks use them for hand-offs and structured output, and need their calls."""

import re
from collections.abc import Sequence

from whatifd.contract import ToolSpan
from whatifd.models.apis.api import Json, named_part
from whatifd.traces.arguments import canonical

# pydantic-ai, Google's ADK and LiteLLM.
OUTPUT_NAMES = re.compile(r"final_result(_\w+)?|set_model_response|json_tool_call")
# smolagents and Vercel's AI SDK. A real tool may be named so too.
_COMMON_OUTPUT_NAMES = ("final_answer", "json")
# A name alone is not enough, since transfer_to_savings may move money. These are the descriptions that
# OpenAI Agents, LangGraph's supervisor and swarm, and the ADK write.
_HAND_OFF = re.compile(
    r"Handoff to the .* agent|Ask agent '.*' for help|Transfer the (question|query) to another agent"
)
_HAND_OFF_PREFIX = "transfer_to_"
_LANGCHAIN_OUTPUT = "Returning structured response:"


def hand_offs(request: Json) -> set[str]:
    tools = [named_part(tool) for tool in request.get("tools") or ()]
    named = [tool for tool in tools if tool.get("name", "").startswith(_HAND_OFF_PREFIX)]
    return {tool["name"] for tool in named if _HAND_OFF.match(tool.get("description") or "")}


def steers(name: str, request: Json, recorded: Sequence[ToolSpan]) -> bool:
    calls = [call for call in recorded if call.name == name and call.output is not None]
    # LangChain and Instructor force the model to call the one tool, which is named after a class.
    is_a_schema = forced_tool(request) == name and len(request.get("tools") or ()) == 1 and name[:1].isupper()
    return (
        bool(OUTPUT_NAMES.fullmatch(name))
        or (name in _COMMON_OUTPUT_NAMES and all(map(_gave_back_its_arguments, calls)))
        or (name.startswith(_HAND_OFF_PREFIX) and name in hand_offs(request))
        or (is_a_schema and not calls)
        or any(str(call.output).startswith(_LANGCHAIN_OUTPUT) for call in calls)
    )


def _gave_back_its_arguments(call: ToolSpan) -> bool:
    given = [call.args, *(call.args.values() if isinstance(call.args, dict) else ())]
    return any(canonical(call.output) == canonical(value) for value in given)


def forced_tool(request: Json) -> str | None:
    choice = request.get("tool_choice")
    return named_part(choice).get("name") if isinstance(choice, dict) else None
