"""One setting in another API's words. OpenAI's chat API is the way between any two."""

import re
from typing import Any

from whatifd.config.models import ApiName
from whatifd.models.apis.api import Json
from whatifd.traces.formats.values import first, folded, mapping

_CHOICES = {"auto": "auto", "none": "none", "required": "required", "any": "required"}
_NAMES = {
    **dict.fromkeys(("max_completion_tokens", "max_output_tokens"), "max_tokens"),
    **dict.fromkeys(("stop_sequences", "stop_seqs"), "stop"),
    **dict.fromkeys(("effort", "reasoning.effort", "output_config.effort"), "reasoning_effort"),
    "text.verbosity": "verbosity",
}
_FORMATS = ("response_format", "text.format", "output_config.format", "output_format")
GROUPS = ("text", "reasoning", "output_config", "thinking_config")
"""Settings that are a group of others, which are set and translated one by one."""

# These take a budget for thinking, and later ones an effort.
_BUDGETED_CLAUDE = re.compile(r"claude-(3|\w+-4(-[015]\b|-\d{8}|$))")
_SAMPLING_CLAUDE = re.compile(r"claude-(3|\w+-4(-[0156]\b|-\d{8}|$))")
_REASONING_GPT = re.compile(r"(^|/|ft:)(o\d|gpt-[5-9])(?!.*chat)")


def reasons_by_default(model: str) -> bool:
    return bool(_REASONING_GPT.search(model) or ("claude-" in model and not _SAMPLING_CLAUDE.search(model)))


def limit_key(api: ApiName | None, model: str) -> str:
    if api == "openai-chat" and _REASONING_GPT.search(model):
        return "max_completion_tokens"
    return "max_output_tokens" if api == "openai-responses" else "max_tokens"


def is_own_shape(api: ApiName, name: str, value: Any) -> bool:
    """For the settings whose name is the same on every API, or whose value tracers rewrite."""
    kind = mapping(value).get("type")
    if name == "response_format":
        return kind in ("text", "json_object") or "json_schema" in mapping(value)
    if name != "tool_choice":
        return True
    if api == "anthropic":
        return kind in ("auto", "any", "none") or (kind == "tool" and "name" in value)
    if not isinstance(value, dict):
        return value in ("auto", "none", "required")
    is_nested = isinstance(value.get(str(kind)), dict)
    return kind not in (*_CHOICES, "tool", None) and is_nested == (api == "openai-chat")


def in_chat_words(name: str, value: Any) -> Json:
    """`name` may be one of a group, as `text.format`. What has no equivalent keeps its name."""
    if name in ("tool_choice", "function_call", "tool_config"):
        return _choice(value) or {f"{name} (of this kind)": value}
    if name in _FORMATS or name in ("response_schema", "response_json_schema"):
        return _format(mapping(value)) or {f"{name} (of this kind)": value}
    if name == "response_mime_type" and value in ("application/json", "text/plain"):
        return {"response_format": {"type": "json_object" if "json" in value else "text"}}
    if name in ("thinking_config.thinking_budget", "thinking_config.thinkingBudget"):
        return {"reasoning_tokens": value}
    if name == "thinking" and "budget_tokens" in mapping(value):
        return {"reasoning_tokens": value["budget_tokens"]}
    return {_NAMES.get(name, name): value}


def _choice(value: Any) -> Json | None:
    given = mapping(value)
    given = mapping(folded(given).get("functioncallingconfig")) or given
    kind = value if isinstance(value, str) else str(first(given, "type", "mode")).lower()
    name = first(mapping(given.get("function")) or given, "name", "toolName")
    name = name or (value if isinstance(value, str) and kind not in _CHOICES else None)
    if name and (isinstance(value, str) or kind in ("tool", "function") or "type" not in given):
        found: Json = {"tool_choice": {"type": "function", "function": {"name": name}}}
    elif (kind in _CHOICES and given.keys() & {"type", "mode"}) or isinstance(value, str):
        found = {"tool_choice": _CHOICES[kind]}
    else:
        return None
    return found | ({"parallel_tool_calls": False} if given.get("disable_parallel_tool_use") else {})


def _format(given: Json) -> Json | None:
    if given.get("type") in ("text", "json_object"):
        return {"response_format": {"type": given["type"]}}
    named = mapping(given.get("json_schema")) or given
    if "schema" not in named:  # A bare schema, or Inspect's, which is under `json_schema`.
        if not named.keys() & {"properties", "items", "anyOf", "enum"}:
            return None
        named = {"schema": named} | ({k: v for k, v in given.items() if v != named} if named != given else {})
    kept = {key: named[key] for key in ("name", "description", "schema", "strict") if key in named}
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "answer"} | kept}}


def from_chat_words(api: ApiName | None, model: str, name: str, value: Any) -> Json | None:
    """`None` where the API has no equivalent under another name. No API stands for Inspect's settings."""
    if name == "max_tokens":
        return {limit_key(api, model): value}
    if api == "anthropic":
        return _for_anthropic(model, name, value)
    if api == "openai-responses":
        return _for_responses(name, value)
    return None if api else _for_inspect(name, value)


def _for_responses(name: str, value: Any) -> Json | None:
    match name:
        case "reasoning_effort":
            return {"reasoning": {"effort": value}}
        case "verbosity":
            return {"text": {"verbosity": value}}
        case "response_format":
            return {"text": {"format": {"type": value["type"]} | value.get("json_schema", {})}}
        case "tool_choice" if isinstance(value, dict):
            return {name: {"type": "function", "name": value["function"]["name"]}}
    return None


def _for_anthropic(model: str, name: str, value: Any) -> Json | None:
    match name:
        case "stop":
            return {"stop_sequences": [value] if isinstance(value, str) else value}
        case "reasoning_tokens" if _SAMPLING_CLAUDE.search(model):
            return {"thinking": {"type": "enabled", "budget_tokens": value}}
        case "reasoning_effort" if value == "none":
            return {"thinking": {"type": "disabled"}}
        case "reasoning_effort" if not _BUDGETED_CLAUDE.search(model):
            effort = "low" if value == "minimal" else value
            return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}
        case "response_format" if "json_schema" in value:
            schema = value["json_schema"]["schema"]
            return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}
        case "tool_choice" if isinstance(value, dict):
            return {name: {"type": "tool", "name": value["function"]["name"]}}
        case "tool_choice":
            return {name: {"type": "any" if value == "required" else value}}
        case "parallel_tool_calls":
            return {"tool_choice": {"disable_parallel_tool_use": not value}}
    return None


def _for_inspect(name: str, value: Any) -> Json | None:
    match name:
        case "stop":
            return {"stop_seqs": [value] if isinstance(value, str) else value}
        case "response_format" if "json_schema" in value:
            rest = dict(value["json_schema"])
            return {"response_schema": {"json_schema": rest.pop("schema"), **rest}}
        case "tool_choice" if isinstance(value, dict):
            return {name: {"name": value["function"]["name"]}}
        case "tool_choice":
            return {name: "any" if value == "required" else value}
    return None
