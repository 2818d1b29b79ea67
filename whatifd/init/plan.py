"""A first config, worked out from the traces and the keys at hand."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from whatifd import git
from whatifd.config import load_config
from whatifd.errors import SourceError
from whatifd.init.files import runner, workflow
from whatifd.init.providers import (
    Judge,
    choose_judge,
    has_key,
    is_reachable,
    provider_of,
    recorded_routes,
    variables_of,
)
from whatifd.models.prices import cost_usd
from whatifd.models.routes import Route
from whatifd.traces.adapters import iter_traces
from whatifd.traces.messages import SYSTEM_ROLES, text_of, tool_calls_of
from whatifd.traces.trace import Trace

_TRACES_READ = 500
_ENOUGH_TO_SHIP = 19
_OWN_PYTHON = ["# python: .venv/bin/python  # If the agent has an environment of its own."]
_OFFER = (
    "This tests the recorded requests. To test your agent's code as it is, run init with --agent "
    '"command:python app.py" or --agent python:app:answer, or put either under target.runner.'
)
_PLAIN = r"file|langfuse|anthropic|openai|google|(\w+/)?(claude|gpt|gemini)-[\w.-]+|\w[\w/-]*\.[a-z]{2,5}"
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}


@dataclass
class Starter:
    """The files to write, and what to tell the user."""

    files: dict[Path, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    first_step: str = ""


def plan_starter(
    source: dict[str, Any], config_path: Path, *, agent: str | None, with_runner: bool, with_workflow: bool
) -> Starter:
    """`source` is the config's section of that name, with paths from the working directory.

    `agent` is a `target.runner` for the user's unmodified agent.
    """
    is_live = source["adapter"] == "langfuse"
    probe = load_config(
        {"source": source | ({"max_scan": 200} if is_live else {}), "target": {"runner": agent or "builtin"}}
    )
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
    recorded = recorded_routes(traces)
    judge = choose_judge(recorded)
    control, routes = list[str](), [route for route in recorded.values() if route and is_reachable(route)]
    if agent:
        target = [f"runner: {_yaml(agent)}", *(_OWN_PYTHON if agent.startswith("python:") else ())]
    elif with_runner:
        target, routes = ["runner: python:whatifd_runner:run"], []
        starter.files[folder / "whatifd_runner.py"] = runner(judge)
    else:
        target, control = _builtin(starter, recorded, judge)
        target += _tools(starter, traces, folder)
        routes = [] if control else routes
    tests_code = bool(agent and git.head_commit(folder if folder.is_dir() else Path.cwd()))
    if tests_code:
        starter.first_step = "Edit your agent's code or prompts. Its base commit is the control"
    sections = {
        "source": [f"{key}: {_yaml(value)}" for key, value in source.items()],
        "target": target,
        "selection": _selection(traces),
        "change": [] if tests_code else _change(starter, traces, folder),
        "control": control,
        "scorer": [f"judge_provider: {_yaml(judge.provider)}", f"judge_model_id: {_yaml(judge.name)}"],
        "budget": _budget([judge.model, *(route.model for route in routes)]),
    }
    lines = [
        "experiment_shape: regression_check  # To prove that a change fixes failures, use failure_rescue."
    ]
    for name, body in sections.items():
        lines += [f"{name}:", *(f"  {line}" for line in body)] if body else []
    if with_workflow:
        providers = dict.fromkeys([judge.provider, *map(provider_of, routes)])
        variables = [name for provider in providers for name in variables_of(provider)]
        watched = ["**/*.py"] if with_runner else []
        watched += [path.as_posix() for path in starter.files if path.suffix != ".py"]
        text = workflow(
            config_path.as_posix(),
            None if agent else watched,
            variables,
            has_runner=bool(agent or with_runner),
            has_langfuse=is_live,
        )
        starter.files[Path(".github/workflows/whatifd.yml")] = text
        if "OWNER/" in text:
            starter.notes.append("In the workflow, put whatifd's repository in place of OWNER/whatifd.")
        if secrets := re.findall(r"secrets\.(\w+)", text):
            starter.notes.append(f"The workflow needs these secrets: {', '.join(secrets)}.")
    starter.files[config_path] = "\n".join(lines) + "\n"
    starter.notes += _advice(len(traces), recorded, judge)
    if not (agent or with_runner):
        starter.notes.append(_OFFER)
    return starter


def _advice(replayable: int, recorded: dict[str, Route | None], judge: Judge) -> Iterator[str]:
    if replayable < _ENOUGH_TO_SHIP:
        yield (
            f"Only {replayable} of these traces can be replayed. You can compare their answers, but "
            f"Ship needs at least {_ENOUGH_TO_SHIP}."
        )
    if name := next((name for name, route in recorded.items() if name and not is_reachable(route)), None):
        yield f"{name} looks like a gateway's name for a model. To reach it, set OPENAI_BASE_URL."
    if judge.is_the_agents:
        yield "The judge is the recorded model, since no other is known to be served. Name a better one."
    if not has_key(judge.provider):
        yield f"Set {variables_of(judge.provider)[0]} for the judge, or name another under scorer."


def _builtin(
    starter: Starter, recorded: dict[str, Route | None], judge: Judge
) -> tuple[list[str], list[str]]:
    """The `target` and `control` lines."""
    target, model = ["runner: builtin  # To test your own code: command:python app.py"], _yaml(judge.model)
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


def _tools(starter: Starter, traces: list[Trace], folder: Path) -> list[str]:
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
    return ["max_model_calls: 2000  # To set max_usd, first give each model's price under models."]


def _yaml(value: object) -> str:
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
