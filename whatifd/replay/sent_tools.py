"""The tools of a request that the builtin runner sends."""

import json
import re

from whatifd.models.apis.api import Json
from whatifd.models.apis.writing import TOOL_OPTIONS_OF, tools_for
from whatifd.replay.case import Case
from whatifd.replay.destination import Destination
from whatifd.replay.schemas import PlainSchema
from whatifd.replay.variant import ToolDefinitions, UnreplayableError, Variant
from whatifd.traces.formats.apis import api_of_tool
from whatifd.traces.formats.tools import read_tools
from whatifd.traces.messages import TOOL_OPTIONS

LOST_OPTIONS = {key: f"a tool's {key}" for key in TOOL_OPTIONS}
# Any other type may act on the world, as a remote MCP server or a hosted shell does.
_ONLY_READS = r"web_search.*|web_fetch.*|file_search|tool_search.*|image_generation|advisor_\d+|clock"
_SANDBOXED = r"code_interpreter|code_execution_\d+|programmatic_tool_calling"
_RUN_BY_THE_AGENT = r"custom|namespace|(bash|text_editor|memory)_\d+"
_HARMLESS = re.compile("|".join((_ONLY_READS, _SANDBOXED, _RUN_BY_THE_AGENT)))
_SEARCHES = {
    "anthropic": {"type": "web_search_20250305", "name": "web_search"},
    "openai-responses": {"type": "web_search"},
}


def tools_to_send(case: Case, variant: Variant, to: Destination) -> tuple[Json, list[str]]:
    """The key of the request that holds the tools, and what they lose on the way.

    Raises `UnreplayableError` for a provider's tool that must not or cannot be sent.
    """
    if not case.offers_tools:
        return {} if to.api else {"tools": []}, []
    functions = variant.tools(case)
    if case.recorded_calls and not (variant.original.tools(case) or case.trace.provider_tools):
        raise UnreplayableError("it calls tools but has no tool definitions; set target.tools_file")
    others = [_provider_tool(tool, case, to) for tool in variant.provider_tools(case)]
    kept = ("cache_control", "eager_input_streaming", *(TOOL_OPTIONS_OF[to.api] if to.api else ()))
    lost = {
        key for tool in functions for key in TOOL_OPTIONS if tool["function"].get(key) and key not in kept
    }
    unsent = [LOST_OPTIONS[key] for key in sorted(lost)]
    if to.api is None:
        plain = [_for_inspect(tool["function"]) for tool in functions]
        unsent += [] if all(is_exact for _, is_exact in plain) else ["part of a tool's schema"]
        return {"tools": [tool for tool, _ in plain]}, unsent
    request = next((r for r in case.trace.model_requests if r.api == to.api), None)
    tools = _as_recorded(functions, others, (request and request.tools) or [], to)
    if request and request.functions and tools:
        old = [{"type": "function", "function": function} for function in request.functions]
        return {"functions": [tool["function"] for tool in _as_recorded(functions, [], old, to)]}, unsent
    return {"tools": tools} if tools else {}, unsent


def _as_recorded(
    functions: ToolDefinitions, others: list[Json], own: list[Json], to: Destination
) -> list[Json]:
    """A tool that the variant leaves alone goes in the recording's own words, and in its place."""
    assert to.api
    recorded = {_spelling(read): tool for tool in own for read in read_tools([tool])}
    written = tools_for(to.api, functions)
    if to.api == "openai-responses" and to.is_translated:  # Here alone, a tool is strict unless told.
        written = [tool | {"strict": tool.get("strict", False)} for tool in written]
    tools = [recorded.get(_spelling(given), new) for given, new in zip(functions, written, strict=True)]
    for place, tool in sorted(((own.index(t) if t in own else 10**6, t) for t in others), key=lambda p: p[0]):
        tools.insert(place, tool)
    return tools


def _spelling(tool: Json) -> str:
    """The order of a schema's properties shows in the prompt."""
    return json.dumps(tool)


def _provider_tool(tool: Json, case: Case, to: Destination) -> Json:
    kind = str(tool.get("type", ""))
    home = api_of_tool(tool)
    if home is None or not (home == to.api or (to.is_certain and not to.is_translated)):
        is_plain_search = kind.startswith("web_search") and tool.keys() <= {"type", "name"}
        if is_plain_search and to.api in _SEARCHES:
            return _SEARCHES[to.api]
        if home is None or _HARMLESS.fullmatch(kind):
            raise UnreplayableError(
                f"it has a provider's own tool, which {to.route.model} cannot be given; use a runner of "
                "your own"
            )
    is_kept = isinstance(tool.get("container"), str) or "container" in case.trace.model_parameters
    if is_kept or not _HARMLESS.fullmatch(kind):
        named = kind if re.fullmatch(r"[a-z_\d]{1,40}", kind) else "of its own"
        raise UnreplayableError(f"its provider would run a tool ({named}) that can act on the world")
    return tool


def _for_inspect(function: Json) -> tuple[Json, bool]:
    plain = PlainSchema(function["parameters"], is_tools=True)
    description = "\n\n".join(filter(None, (function["description"], plain.note)))
    written = {"name": function["name"], "description": description, "parameters": plain.schema}
    return {"type": "function", "function": written}, plain.is_exact
