"""The sections of a first config, as lines of YAML."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from whatifd.init.providers import (
    Judge,
    has_key,
    is_reachable,
    provider_of,
)
from whatifd.models.prices import cost_usd
from whatifd.models.routes import Route
from whatifd.traces.messages import SYSTEM_ROLES, text_of, tool_calls_of
from whatifd.traces.trace import Trace

_PLAIN = (
    r"file|langfuse|mlflow|datadog|braintrust|anthropic|openai|google"
    r"|(\w+/)?(claude|gpt|gemini)-[\w.-]+|\w[\w/-]*\.[a-z]{2,5}"
)
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}


@dataclass
class Starter:
    """The files to write, and what to tell the user."""

    files: dict[Path, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    config_lines: list[str] = field(default_factory=list)
    first_step: str = ""


def builtin_lines(
    starter: Starter, recorded: dict[str, Route | None], judge: Judge
) -> tuple[list[str], list[str]]:
    """The `target` and `control` lines."""
    target, model = ["runner: builtin  # To test your own code: command:python app.py"], as_yaml(judge.model)
    keyless = [
        route.model
        for route in recorded.values()
        if route and not (is_reachable(route) and has_key(provider_of(route)))
    ]
    if keyless and has_key(judge.provider):
        starter.notes.append(f"No key for {keyless[0]} is set, so both arms replay on {judge.model}.")
        return target, [f"model: {model}  # Remove this to replay on the recorded model."]
    if None in recorded.values():
        target.append(f"model: {model}  # For traces that name no known model. Put your agent's here.")
    return target, []


def tool_lines(starter: Starter, traces: list[Trace], folder: Path) -> list[str]:
    """The builtin runner's `target` lines for tools."""
    target = []
    calls = [(trace, call) for trace in traces for call in tool_calls_of(trace.conversation)]
    if calls:
        target.append(
            "fork: step  # Judges each next action. With turn, whole turns replay on recorded results."
        )
    if any(not trace.tools for trace, _ in calls):
        known = {tool["function"]["name"]: tool["function"] for trace in traces for tool in trace.tools}
        guessed: dict[str, Any] = {}
        for _, call in calls:
            blank = {"name": call.name, "description": "", "parameters": {"type": "object", "properties": {}}}
            properties = guessed.setdefault(call.name, blank)["parameters"]["properties"]
            for name, value in call.args.items() if isinstance(call.args, dict) else ():
                properties.setdefault(name, {"type": _JSON_TYPES.get(type(value), "string")})
        starter.files[folder / "whatifd.tools.json"] = (
            json.dumps([*(guessed | known).values()], indent=2) + "\n"
        )
        target.append("tools_file: whatifd.tools.json")
        starter.notes.append(
            "whatifd.tools.json is guessed from the recorded calls. Put your real definitions there."
        )
    return target


def selection_lines(traces: list[Trace]) -> list[str]:
    names = Counter(name for trace in traces for name in trace.scores)
    cohort = [
        "baseline_cohort:",
        "  limit: 30",
        "  max_limit: 320  # An undecided run grows up to this many traces.",
    ]
    for name, _ in names.most_common():
        values = [trace.scores[name] for trace in traces if name in trace.scores]
        if (
            all(0 <= value <= 1 for value in values)
            and sum(value < 0.5 for value in values) <= len(traces) * 0.9
        ):
            return [f"score_name: {as_yaml(name)}  # Traces scored below 0.5 are left out.", *cohort]
    return [*cohort, "  filter: all  # No score tells good traces from bad."] if names else cohort


def change_lines(starter: Starter, traces: list[Trace], folder: Path) -> list[str]:
    prompts = Counter(map(_first_prompt, traces))
    prompt = prompts.most_common(1)[0][0]
    shared = [
        line for line in prompt.splitlines() if line.strip() and all(line in other for other in prompts)
    ]
    if len(prompts) > 1 and shared:
        starter.first_step = "Each trace has its own system prompt. Edit change.prompt_edits in the config"
        line = as_yaml(max(shared, key=len).strip()[:200])
        return ["prompt_edits:", f"  - find: {line}", f"    replace: {line}"]
    path = folder / ("whatifd.prompt.md" if (folder / "prompt.md").exists() else "prompt.md")
    starter.files[path] = prompt
    starter.first_step = (
        f"Edit {path}, which holds {'the' if len(prompts) == 1 else 'one'} recorded system prompt"
    )
    if not prompt:
        starter.first_step = f"Write the new system prompt in {path}"
        starter.notes.append("These traces record no system prompt. Give today's as control.system_prompt.")
    return [f"system_prompt_file: {path.name}"]


def _first_prompt(trace: Trace) -> str:
    """The system message that a change replaces."""
    return next(filter(None, (text_of(m) for m in trace.conversation if m.get("role") in SYSTEM_ROLES)), "")


def budget_lines(models: list[str]) -> list[str]:
    if all(cost_usd(model, input_tokens=1, output_tokens=1) is not None for model in models):
        return ["max_usd: 10", "max_model_calls: 10000"]
    return ["max_model_calls: 2000  # To set max_usd, first give each model's price under models."]


def as_yaml(value: object) -> str:
    """JSON is YAML, and keeps any text as text."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, str) and re.fullmatch(_PLAIN, value):
        return value
    return re.sub(
        r"[\x7f-\x9f\u2028\u2029\ufffe\uffff]",
        lambda m: f"\\u{ord(m[0]):04x}",
        json.dumps(value, ensure_ascii=False),
    )
