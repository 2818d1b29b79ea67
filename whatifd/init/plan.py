"""A first config, worked out from the traces and the keys at hand."""

import json
import os
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from whatifd.config import load_config
from whatifd.errors import SourceError
from whatifd.init.files import bundled, workflow
from whatifd.models.names import inspect_name
from whatifd.models.prices import cost_usd
from whatifd.traces.adapters import iter_traces
from whatifd.traces.messages import SYSTEM_ROLES, text_of, tool_calls_of
from whatifd.traces.trace import Trace

_TRACES_READ = 500
_ENOUGH_TO_SHIP = 19
_SMALL_MODELS = {"anthropic": "claude-haiku-4-5", "openai": "gpt-5-mini", "google": "gemini-2.5-flash"}
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}


@dataclass
class Starter:
    """The files to write, and what to tell the user."""

    files: dict[Path, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    first_step: str = ""


def plan_starter(
    source: dict[str, Any], config_path: Path, *, with_runner: bool, with_workflow: bool
) -> Starter:
    """`source` is the config's section of that name, with paths from the working directory."""
    is_live = source["adapter"] == "langfuse"
    probe = load_config({"source": source | ({"max_scan": 200} if is_live else {})})
    read = list(islice(iter_traces(probe), _TRACES_READ))
    if not (traces := [trace for trace in read if not trace.why_unreplayable]):
        reason = f"none can be replayed: {read[0].why_unreplayable}" if read else "there are none"
        raise SourceError(
            f"Cannot start from these traces, since {reason}. whatifd traces shows what was read."
        )
    starter, folder = Starter(), config_path.parent
    if not is_live:
        source = source | {
            "path": [p if Path(p).is_absolute() else os.path.relpath(p, folder) for p in source["path"]]
        }
    # With no key at all, the default judge is as good a guess as any.
    provider = next((name for name in _SMALL_MODELS if _has_key(name)), "anthropic")
    small_model = f"{provider}/{_SMALL_MODELS[provider]}"
    target, control, models = ["runner: python:whatifd_runner:run"], list[str](), [small_model]
    if with_runner:
        starter.files[folder / "whatifd_runner.py"] = bundled("examples/starter/whatifd_runner.py")
    else:
        target, control, models = _builtin(starter, traces, folder, small_model)
    sections = {
        "source": [f"{key}: {_yaml(value)}" for key, value in source.items()],
        "target": target,
        "selection": _selection(traces),
        "change": _change(starter, traces, folder),
        "control": control,
        "scorer": [f"judge_provider: {provider}", f"judge_model_id: {_SMALL_MODELS[provider]}"],
        "budget": _budget(models),
    }
    lines = [
        "experiment_shape: regression_check  # To prove that a change fixes failures, use failure_rescue."
    ]
    for name, body in sections.items():
        lines += [f"{name}:", *(f"  {line}" for line in body)] if body else []
    if with_workflow:
        watched = ["**/*.py"] if with_runner else []
        watched += [path.as_posix() for path in starter.files if path.suffix != ".py"]
        text = workflow(config_path.as_posix(), watched, has_runner=with_runner, has_langfuse=is_live)
        starter.files[Path(".github/workflows/whatifd.yml")] = text.replace("ANTHROPIC", provider.upper())
        if "OWNER/" in text:
            starter.notes.append("In the workflow, put whatifd's repository in place of OWNER/whatifd.")
    starter.files[config_path] = "\n".join(lines) + "\n"
    if len(traces) < _ENOUGH_TO_SHIP:
        starter.notes.append(
            f"Only {len(traces)} of these traces can be replayed. You can compare their answers, but "
            f"Ship needs at least {_ENOUGH_TO_SHIP}."
        )
    if not _has_key(provider):
        starter.notes.append("Set ANTHROPIC_API_KEY for the judge, or name another under scorer.")
    return starter


def _builtin(starter: Starter, traces: list[Trace], folder: Path, small_model: str) -> tuple[list[str], ...]:
    """The `target` and `control` lines, and the models that they lead to."""
    target, control = ["runner: builtin"], []
    recorded = {inspect_name(trace.model or "") for trace in traces}
    models = [small_model, *filter(None, recorded)]
    keyless = sorted({model for model in recorded if model and not _has_key(model.partition("/")[0])})
    if keyless and _has_key(small_model.partition("/")[0]):
        control = [f"model: {small_model}  # Remove this to replay on the recorded model."]
        models = [small_model]
        starter.notes.append(f"No key for {keyless[0]} is set, so both arms replay on {small_model}.")
    elif None in recorded:
        target.append(f"model: {small_model}  # For traces that name none. Put your agent's here.")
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
    return target, control, models


def _selection(traces: list[Trace]) -> list[str]:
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
            return [f"score_name: {_yaml(name)}  # Traces scored below 0.5 are left out.", *cohort]
    return [*cohort, "  filter: all  # No score tells good traces from bad."] if names else cohort


def _change(starter: Starter, traces: list[Trace], folder: Path) -> list[str]:
    prompts = Counter(map(_first_prompt, traces))
    prompt = prompts.most_common(1)[0][0]
    shared = [
        line for line in prompt.splitlines() if line.strip() and all(line in other for other in prompts)
    ]
    if len(prompts) > 1 and shared:
        starter.first_step = "Each trace has its own system prompt. Edit change.prompt_edits in the config"
        line = _yaml(max(shared, key=len).strip()[:200])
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
    return next((text_of(m) for m in trace.conversation if m.get("role") in SYSTEM_ROLES), "")


def _budget(models: list[str]) -> list[str]:
    if all(cost_usd(model, input_tokens=1, output_tokens=1) is not None for model in models):
        return ["max_usd: 10", "max_model_calls: 10000"]
    return ["max_model_calls: 2000  # A model's price is unknown, so max_usd could not be kept."]


def _has_key(provider: str) -> bool:
    prefix = provider.upper().replace("-", "_")
    return any(os.environ.get(f"{prefix}_{suffix}") for suffix in ("API_KEY", "AUTH_TOKEN"))


def _yaml(value: object) -> str:
    """JSON is YAML, and keeps any text as text."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, str) and re.fullmatch(r"file|langfuse|\w[\w/-]*\.[a-z]{2,5}", value):
        return value
    return re.sub(
        r"[\x7f-\x9f\u2028\u2029\ufffe\uffff]",
        lambda m: f"\\u{ord(m[0]):04x}",
        json.dumps(value, ensure_ascii=False),
    )
