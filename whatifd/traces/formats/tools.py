"""Tool definitions in any dialect: the agent's functions, and the tools that a provider defines."""

import pickle
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from whatifd.traces.formats.values import Record, dig, first, label, mapping, objects
from whatifd.traces.messages import tool_definition

SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema", "parametersJsonSchema")
_GROUP_KEYS = ("function_declarations", "functionDeclarations")
_GEMINI_TOOLS = (
    "google_search",
    "googleSearch",
    "code_execution",
    "codeExecution",
    "url_context",
    "retrieval",
)


def read_tools(value: Any) -> list[Record]:
    """Function definitions in the OpenAI chat shape, and the provider's own tools as they are."""
    if not value:
        return []
    try:
        return list(_shared_tools(pickle.dumps(value)))
    except (pickle.PicklingError, TypeError, AttributeError, RecursionError):  # Such as an SDK's own objects
        return list(_tools(value))


@lru_cache(maxsize=32)
def _shared_tools(pickled: bytes) -> tuple[Record, ...]:
    """An agent sends the same tools with every call. Unlike `==`, a pickle tells true from 1."""
    return tuple(_tools(pickle.loads(pickled)))


def split_tools(tools: list[Record]) -> tuple[list[Record], list[Record]]:
    """The functions among the tools that `read_tools` gave, and the rest."""
    return [t for t in tools if is_function(t)], [t for t in tools if not is_function(t)]


def is_function(tool: Record) -> bool:
    return tool.get("type") == "function" and "function" in tool


def is_providers(raw: Record) -> bool:
    """Whether this is a tool of a type that the provider defines, as opposed to a function."""
    if raw.keys() & {"function", *SCHEMA_KEYS}:
        return False
    return label(raw, "type") not in (None, "function") or any(raw.get(k) is not None for k in _GEMINI_TOOLS)


def without_secrets(tool: Record) -> Record:
    """A remote server's entry holds its token, and is never sent, so only its name is kept."""
    is_remote = tool.get("type") == "mcp"
    return {key: tool[key] for key in ("type", "server_label") if key in tool} if is_remote else tool


def remote_servers(body: Record) -> list[Record]:
    """Anthropic lists MCP servers apart from the tools."""
    return [{"type": "mcp", "server_label": label(each, "name")} for each in objects(body.get("mcp_servers"))]


def _tools(value: Any) -> Iterator[Record]:
    for raw in objects(value):
        if group := first(raw, *_GROUP_KEYS):
            yield from _tools(group)
            continue
        body = mapping(first(raw, "function", "toolSpec") or dig(raw, "tool", "json_schema")) or raw
        body = mapping(body.get("function")) or body
        if is_providers(body):
            yield without_secrets(body)
        elif name := label(body, "name"):
            schema = mapping(first(body, *SCHEMA_KEYS))
            schema = _lower_types(mapping(schema.get("json")) or schema)
            rest = {key: each for key, each in body.items() if key not in (*SCHEMA_KEYS, "function")}
            function = rest | {"name": name, "description": label(body, "description"), "parameters": schema}
            yield tool_definition(raw | {"function": function})


def _lower_types(schema: Any) -> Any:
    """Gemini writes `OBJECT` and `STRING`, which JSON Schema does not know."""
    if not isinstance(schema, dict) or not str(schema.get("type")).isupper():
        return schema
    lowered = {**schema, "type": str(schema["type"]).lower()}
    if "items" in schema:
        lowered["items"] = _lower_types(schema["items"])
    if "properties" in schema:
        lowered["properties"] = {k: _lower_types(v) for k, v in mapping(schema["properties"]).items()}
    return lowered
