"""Checking an override's name and value, whatever API it is for."""

from difflib import get_close_matches
from typing import Any

from whatifd.traces.formats.settings import SETTINGS, typed

_MEMBERS = {
    "text": ("format", "verbosity"),
    "reasoning": (
        "effort",
        "experimental",
        "summary",
        "generate_summary",
        "context",
        "mode",
        "max_tokens",
        "enabled",
        "exclude",
    ),
    "output_config": ("effort", "format", "task_budget"),
    "thinking": ("type", "budget_tokens", "display", "block_binding"),
}


def override_problem(name: str, value: Any) -> str | None:
    """Why no API would take this. Many servers pass over a key that they do not know, in silence."""
    if name not in SETTINGS:
        close = get_close_matches(name, SETTINGS, n=1)
        advice = (
            f"Did you mean {close[0]}?" if close else "Remove it, or name your agent under target.runner."
        )
        return f"this is no setting of a model's API, so the builtin runner cannot test it. {advice}"
    if value is not None and typed(name, value) is None:
        return (
            f"{value!r} is not a value of this setting. Correct it, or write null to leave the setting out."
        )
    if name in _MEMBERS and value is not None:
        unknown = [key for key in value if key not in _MEMBERS[name]] if isinstance(value, dict) else [value]
        if unknown:
            return f"it has no setting {unknown[0]!r}. Give a mapping of {', '.join(_MEMBERS[name])}."
    return None
