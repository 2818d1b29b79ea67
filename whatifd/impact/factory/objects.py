"""Python functions, types and frameworks' tools, as a manifest holds them."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from enum import Enum
from importlib import import_module
from pathlib import PurePath
from typing import Annotated, Any, get_type_hints

from pydantic import Field, PydanticUserError, TypeAdapter, create_model

from whatifd.base.hashing import digest
from whatifd.errors import ConfigError


def is_a(value: object, *names: str) -> bool:
    """By class name, so that no framework has to be installed or imported."""
    return any(kind.__name__ in names for kind in type(value).__mro__)


def private_attribute(value: object, name: str) -> Any:
    """For what a framework offers under no public name. Raises if the name has gone."""
    if not hasattr(value, name):
        raise ConfigError(
            f"whatifd cannot read this version's {type(value).__name__}, which has no {name}. Upgrade "
            "whatifd and the framework, or have the factory return a manifest's mapping."
        )
    return getattr(value, name)


def plain(value: object) -> Any:
    """JSON for a value that `json` does not know."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return value.model_dump(mode="json", exclude_none=True)
    raise ConfigError(f"The factory's manifest holds a {type(value).__name__}. Use JSON values there.")


def fingerprint(function: Callable[..., Any]) -> str:
    """A hash of a function's code and of the texts that it refers to. Comments and layout do not count."""
    function = inspect.unwrap(getattr(function, "func", function))
    if not inspect.isroutine(function):
        return type(function).__name__
    try:
        code = ast.dump(ast.parse(textwrap.dedent(inspect.getsource(function))))
    except (OSError, SyntaxError, TypeError):  # Such as a lambda in the middle of a call.
        code = (
            repr([c for c in function.__code__.co_consts if isinstance(c, str)])
            if hasattr(function, "__code__")
            else ""
        )
    texts = {name: value for name, value in referred_to(function).items() if isinstance(value, str)}
    return digest(
        code, {name: text for name, text in texts.items() if "prompt" in name.lower() or " " in text}
    )[:16]


def referred_to(function: Any) -> dict[str, Any]:
    """The outer variables that a function uses."""
    try:
        variables = inspect.getclosurevars(function)
    except (TypeError, ValueError):
        return {}
    return {**variables.globals, **variables.nonlocals}


def schema_of(kind: Any) -> Any:
    """A mapping as it is, and a type as its JSON Schema."""
    return kind if isinstance(kind, dict | None) else TypeAdapter(kind).json_schema(mode="serialization")


def describe_mapping(mapping: dict[str, Any]) -> dict[str, Any]:
    """A manifest's mapping whose tools may be objects, and whose output schema may be a type."""
    described = dict(mapping)
    if isinstance(tools := mapping.get("tools"), list | tuple):
        described["tools"] = [describe_tool(tool) for tool in tools]
    if "output_schema" in mapping:
        described["output_schema"] = schema_of(mapping["output_schema"])
    for key in ("skills", "subagents"):
        parts = mapping.get(key)
        if isinstance(parts, list | tuple):
            described[key] = [describe_mapping(p) if isinstance(p, dict) else p for p in parts]
        elif isinstance(parts, dict):
            described[key] = {n: describe_mapping(p) if isinstance(p, dict) else p for n, p in parts.items()}
    return described


def describe_tool(tool: Any) -> Any:
    if isinstance(tool, dict | str):
        return tool
    if is_a(tool, "BaseTool"):
        return import_module("langchain_core.utils.function_calling").convert_to_openai_tool(tool)
    if is_a(tool, "FunctionTool"):
        return {
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.params_json_schema,
            "returns": getattr(tool, "output_json_schema", None),
        }
    if is_a(tool, "HostedMCPTool"):
        return tool.tool_config
    if inspect.isroutine(inspect.unwrap(tool)):
        return _describe_function(tool)
    if hasattr(tool, "model_dump"):  # Such as an MCP server's tool.
        return plain(tool)
    if isinstance(name := getattr(tool, "name", None), str):  # A provider's own tool.
        settings = {k: v for k, v in vars(tool).items() if isinstance(v, str | int | float | list | dict)}
        return {**settings, "type": name, "name": name}
    raise ConfigError(f"A tool is a {type(tool).__name__}. Use a typed function, or a tool definition.")


def _describe_function(function: Callable[..., Any]) -> dict[str, Any]:
    name = function.__name__
    try:
        hints = get_type_hints(function, include_extras=True)
        parameters = inspect.signature(function).parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        # Aliases, since a parameter may be called what pydantic reserves.
        fields: dict[str, Any] = {
            f"field_{n}": (
                Annotated[hints.get(p.name, Any), Field(validation_alias=p.name)],
                ... if p.default is p.empty else p.default,
            )
            for n, p in enumerate(named)
        }
        arguments = create_model(name, **fields).model_json_schema()
    except (NameError, PydanticUserError):
        raise ConfigError(
            f"The tool {name} has a parameter whose type has no JSON Schema. Use JSON-like types or "
            "pydantic models, or give the tool's definition as a mapping."
        ) from None
    try:
        returns = schema_of(hints.get("return"))
    except PydanticUserError:
        returns = None
    return {
        "name": name,
        "description": inspect.getdoc(function),
        "parameters": arguments,
        "returns": returns,
    }
