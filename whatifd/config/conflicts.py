"""Keys that would have no effect, given what another section says.

These read the raw mapping, so that they are reported together with every other error.
"""

from collections.abc import Iterator
from typing import Any

from whatifd.config.documents import Key

_BUILTIN_ONLY = [("target", key) for key in ("model", "tools_file")]
_CONVERSATION_ONLY = [("target", "user_model"), ("target", "max_turns"), ("decision", "max_turn_growth")]
_LIVE = {"on_miss": "live", "run": True}


def conflicts(raw: dict[str, Any]) -> Iterator[tuple[Key, str]]:
    """Each such key, with the reason and the fix."""

    def get(*key: str) -> Any:
        value: Any = raw
        for name in key:
            value = value.get(name) if isinstance(value, dict) else None
        return value

    runner = str(get("target", "runner") or "builtin").partition(":")[0]
    mode = get("control", "mode") or "auto"
    if get("experiment_shape") == "regression_check" and get("selection", "failure_cohort") is not None:
        yield (
            ("selection", "failure_cohort"),
            "a regression_check has no failure cohort. Remove it, or use experiment_shape: failure_rescue.",
        )
    if get("target", "fork") != "conversation":
        for key in (key for key in _CONVERSATION_ONLY if get(*key) is not None):
            yield key, "only whole conversations use this. Remove it, or set target.fork: conversation."
    elif get("source", "turns") == "last":
        yield ("source", "turns"), "target.fork: conversation replays every turn. Remove this."
    if runner != "builtin":
        if get("target", "fork") == "step":
            yield (
                ("target", "fork"),
                "only the builtin runner uses this. Use turn or conversation, or set target.runner: builtin.",
            )
        for key in [*_BUILTIN_ONLY, *([("change", "tools_file")] if runner == "exec" else ())]:
            if get(*key) is not None:
                yield key, "only the builtin runner uses this. Remove it, or set target.runner: builtin."
    else:
        for key in (("target", "watch"), ("control", "ref")):
            if get(*key):
                yield key, "the builtin runner runs none of your code. Remove this, or name a runner."
        if mode == "ref":
            yield ("control", "mode"), "ref runs your code, which the builtin runner does not. Name a runner."
        for tool in tools if isinstance(tools := get("target", "tools"), dict) else ():
            for name in (name for name, live in _LIVE.items() if get("target", "tools", tool, name) == live):
                yield (
                    ("target", "tools", tool, name),
                    "the builtin runner has no live tools. Use simulate or a fixed result, or name a runner.",
                )
    if runner == "builtin" and get("target", "allow_hosts"):
        yield ("target", "allow_hosts"), "the builtin runner reaches only the model. Remove this."
    for section in ("target", "control"):
        if runner == "builtin" and get(section, "python"):
            yield (
                (section, "python"),
                "the builtin runner runs none of your code. Remove this, or name a runner.",
            )
    if get("control", "ref") and mode not in ("auto", "ref"):
        yield ("control", "ref"), f"control.mode: {mode} runs no commit. Remove this, or use mode: ref."
    for name in ("python", "system_prompt", "model", "overrides"):
        if get("control", name) and mode in ("recorded", "baseline"):
            yield ("control", name), f"control.mode: {mode} replays no control. Remove this, or use replay."
    if get("execution", "address") and get("execution", "engine") != "ray":
        yield ("execution", "address"), "only the Ray engine has an address. Add engine: ray, or remove this."
    if get("reporting", "write_scores") and get("source", "adapter") != "langfuse":
        yield ("reporting", "write_scores"), "scores can be written only to a Langfuse source. Remove this."
