"""From recorded model parameters to Inspect's settings."""

from collections.abc import Mapping
from typing import Any

from whatifd.traces.messages import parse_structure

DEFAULT_MAX_TOKENS = 4096
_SPELLINGS = {
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "stop": "stop_seqs",
    "stop_sequences": "stop_seqs",
}
_TYPES: dict[str, type] = {
    "max_tokens": int,
    "temperature": float,
    "top_p": float,
    "top_k": int,
    "frequency_penalty": float,
    "presence_penalty": float,
    "stop_seqs": list,
    "parallel_tool_calls": bool,
    "reasoning_effort": str,
    "reasoning_tokens": int,
    "effort": str,
    "verbosity": str,
}
PARAMETERS = tuple(_TYPES)
_REFUSED = {"anthropic": ("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty")}


def usable_parameters(parameters: Mapping[str, Any], model: str) -> dict[str, Any]:
    """Those that Inspect knows and this model's provider takes, under Inspect's names."""
    usable = {}
    for spelled, value in parameters.items():
        name = _SPELLINGS.get(spelled, spelled)
        if name in _TYPES and name not in _REFUSED.get(model.partition("/")[0], ()):
            usable[name] = _typed(value, _TYPES[name])
    return {name: value for name, value in usable.items() if value is not None}


def _typed(value: Any, kind: type) -> Any:
    """Tracers often keep parameters as text. `None` for a value that does not fit."""
    value = parse_structure(value)
    if value is None or isinstance(value, dict):
        return None
    if kind is list:
        return [str(item) for item in value] or None if isinstance(value, list) else [str(value)]
    if kind is bool:
        return {"true": True, "false": False}.get(str(value).lower())
    try:
        return kind(value)
    except (ValueError, TypeError, OverflowError):
        return None
