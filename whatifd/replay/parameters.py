"""The settings of a request: the recorded ones with the overrides laid over them, for one destination."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from whatifd.models.apis.api import Json
from whatifd.replay.destination import Destination
from whatifd.replay.equivalents import (
    GROUPS,
    from_chat_words,
    in_chat_words,
    is_own_shape,
    limit_key,
    reasons_by_default,
)
from whatifd.traces.formats.settings import LIMITS, SERVER_SETTINGS, typed

SAMPLING = ("temperature", "top_p", "top_k")
# Tracers fill these in where the app gave none, and leaving them out changes nothing.
_DEFAULTS: Json = {
    **dict.fromkeys(("temperature", "top_p", "n"), 1),
    **dict.fromkeys(("frequency_penalty", "presence_penalty", "top_logprobs", "logprobs"), 0),
    "parallel_tool_calls": True,
    "tool_choice": "auto",
    "verbosity": "medium",
    "truncation": "disabled",
    "response_format": {"type": "text"},
    "thinking": {"type": "disabled"},
}
# OpenAI and Anthropic both have these, with other values.
_SAME_IN_NAME_ONLY = ("metadata", "service_tier", "context_management")


@dataclass
class Settings:
    """`unsent` names the recorded settings that have no equivalent, and `refused` the overrides."""

    sent: Json = field(default_factory=dict)
    unsent: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


def settings_for(to: Destination, recorded: Mapping[str, Any], overrides: Mapping[str, Any]) -> Settings:
    """An override of `None` takes the setting out."""
    found = Settings()
    if to.is_logged and not to.is_translated:
        found.sent = dict(recorded)
    else:
        # A format with no schema must not take the place of one that has it.
        for name in sorted(recorded, key=lambda name: name != "response_mime_type"):
            if (value := typed(name, recorded[name])) is not None:
                _lay(found.sent, name, value, to, found.unsent, is_override=False)
    passed_on = set(found.sent)
    for name, value in overrides.items():
        if value is None:
            _remove(found.sent, name)
        elif (
            to.api and name in passed_on and name not in (*GROUPS, *LIMITS, "tool_choice", "response_format")
        ):
            found.sent[name] = typed(name, value)
        else:
            _lay(found.sent, name, typed(name, value), to, lost := list[str](), is_override=True)
            found.refused += [name] if lost else []
    if str(found.sent.get("anthropic_version")) >= "2026-10-21" and "anthropic_version" in found.sent:
        found.refused += [name for name in SAMPLING if overrides.get(name) is not None]
    if to.api == "anthropic" and "tool_choice" in found.sent:
        found.sent["tool_choice"] = {"type": "auto"} | found.sent["tool_choice"]
    return found


def _lay(sent: Json, name: str, value: Any, to: Destination, lost: list[str], *, is_override: bool) -> None:
    """Put one setting into `sent` in the destination's words, or its name into `lost`."""
    if name in LIMITS:
        key = next((key for key in LIMITS if key in sent), None) if is_override else None
        if to.api == "openai-chat" and name == "max_completion_tokens" and not to.is_translated:
            key = name
        for other in LIMITS:
            sent.pop(other, None)
        sent[key or limit_key(to.api, to.route.name)] = value
    elif _is_for_the_server(name, sent, to, is_override=is_override) or _is_kept(
        name, value, to, is_override=is_override
    ):
        _merge(sent, {name: value})
    elif name == "effort" and to.api == "anthropic":
        _merge(sent, {"output_config": {"effort": value}})
    else:
        for key, each in _in_chat_words(name, value):
            is_default = not is_override and key in _DEFAULTS and _DEFAULTS[key] == each
            written = from_chat_words(to.api, to.route.name, key, each) or {key: each}
            if is_default and (to.is_translated or not all(map(to.has, written))):
                continue
            if is_override and to.alters(key, each):
                lost.append(key)
            elif all(_may_take(one, to, is_override=is_override) for one in written):
                _merge(sent, written)
            else:
                lost.append(key)


def _is_for_the_server(name: str, sent: Json, to: Destination, *, is_override: bool) -> bool:
    """Gateways add settings to the chat API. `reasoning` is one only where the recording has it."""
    if to.api != "openai-chat":
        return False
    if is_override:
        return name in SERVER_SETTINGS and (name in sent or name not in GROUPS)
    return name in SERVER_SETTINGS and to.is_certain and not to.is_translated


def _is_kept(name: str, value: Any, to: Destination, *, is_override: bool) -> bool:
    is_default = not is_override and name in _DEFAULTS and _DEFAULTS[name] == value
    if not to.api or (to.is_translated and is_default):
        return False
    return _may_take(name, to, is_override=is_override) and is_own_shape(to.api, name, value)


def _may_take(name: str, to: Destination, *, is_override: bool) -> bool:
    if to.is_translated and not is_override:
        if name in _SAME_IN_NAME_ONLY and "anthropic" in (to.api, to.origin):
            return False
        if name in SAMPLING and reasons_by_default(to.route.name):  # Such a model refuses them.
            return False
    return to.has(name)


def _in_chat_words(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    is_group = name in GROUPS and isinstance(value, dict)
    for key, each in ((f"{name}.{k}", v) for k, v in value.items()) if is_group else [(name, value)]:
        yield from in_chat_words(key, each).items()


def _merge(sent: Json, more: Json) -> None:
    for name, value in more.items():
        old = sent.get(name)
        is_group = name in GROUPS or (name == "tool_choice" and _only_limits_calls(value, old))
        sent[name] = old | value if is_group and isinstance(old, dict) and isinstance(value, dict) else value


def _only_limits_calls(*choices: Any) -> bool:
    return any(isinstance(each, dict) and list(each) == ["disable_parallel_tool_use"] for each in choices)


def _remove(sent: Json, name: str) -> None:
    if name in sent:
        del sent[name]
        return
    meaning = next(iter(in_chat_words(name, {"type": "text"} if "format" in name else "auto")))
    for key, value in list(sent.items()):
        if key in GROUPS and isinstance(value, dict):
            sent[key] = {k: v for k, v in value.items() if meaning not in in_chat_words(f"{key}.{k}", v)}
        elif meaning in in_chat_words(key, value):
            del sent[key]
