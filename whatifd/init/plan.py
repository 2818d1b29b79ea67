"""A first config, worked out from the traces and the keys at hand."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from whatifd import git
from whatifd.config import load_config
from whatifd.errors import SourceError
from whatifd.init.files import runner, workflow
from whatifd.init.live import service_variables
from whatifd.init.providers import (
    Judge,
    choose_judge,
    has_key,
    is_reachable,
    provider_of,
    recorded_routes,
    variables_of,
)
from whatifd.init.sections import (
    Starter,
    as_yaml,
    budget_lines,
    builtin_lines,
    change_lines,
    selection_lines,
    tool_lines,
)
from whatifd.models.routes import Route
from whatifd.traces.adapters import iter_traces

TRACES_READ = 500
RUNNER = "python:whatifd_runner:run"
_ENOUGH_TO_SHIP = 19
_OWN_PYTHON = ["# python: .venv/bin/python  # If the agent has an environment of its own."]
_OFFER = (
    "This tests the recorded requests. To test your agent's code as it is, run init with --agent "
    '"command:python app.py" or --agent python:app:answer.'
)


def plan_starter(
    source: dict[str, Any], config_path: Path, *, agent: str | None, with_runner: bool, with_workflow: bool
) -> Starter:
    """`source` is the config's section of that name, with paths from the working directory.

    `agent` is a `target.runner` for the user's unmodified agent.
    """
    is_live = source["adapter"] != "file"
    probe = load_config(
        {"source": source | ({"max_scan": 200} if is_live else {}), "target": {"runner": agent or "builtin"}}
    )
    read = list(islice(iter_traces(probe), TRACES_READ))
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
        target = [f"runner: {as_yaml(agent)}", *(_OWN_PYTHON if agent.startswith("python:") else ())]
    elif with_runner:
        target, routes = [f"runner: {RUNNER}"], []
        starter.files[folder / "whatifd_runner.py"] = runner(judge)
    else:
        target, control = builtin_lines(starter, recorded, judge)
        target += tool_lines(starter, traces, folder)
        routes = [] if control else routes
    tests_code = bool(agent and git.repo_root(folder if folder.is_dir() else Path.cwd()))
    if tests_code:
        starter.first_step = "Commit your agent as it is today, and edit its code or prompts"
    sections = {
        "source": [f"{key}: {as_yaml(value)}" for key, value in source.items()],
        "target": target,
        "selection": selection_lines(traces),
        "change": [] if tests_code else change_lines(starter, traces, folder),
        "control": control,
        "scorer": [f"judge_provider: {as_yaml(judge.provider)}", f"judge_model_id: {as_yaml(judge.name)}"],
        "budget": budget_lines([judge.model, *(route.model for route in routes)]),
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
        has_runner = bool(agent or with_runner)
        add_workflow(
            starter, config_path, source["adapter"], variables, None if agent else watched, has_runner
        )
    starter.files[config_path] = "\n".join(lines) + "\n"
    starter.notes += _advice(len(traces), recorded, judge)
    if not (agent or with_runner):
        starter.notes.append(_OFFER)
    return starter


def add_workflow(
    starter: Starter,
    config_path: Path,
    adapter: str,
    variables: list[str],
    watched: list[str] | None,
    has_runner: bool,
) -> None:
    """`variables` are those of the models."""
    text = workflow(
        config_path.as_posix(),
        watched,
        list(dict.fromkeys([*variables, *service_variables(adapter)])),
        has_runner=has_runner,
        has_langfuse=adapter == "langfuse",
    )
    starter.files[Path(".github/workflows/whatifd.yml")] = text
    if "OWNER/" in text:
        starter.notes.append("In the workflow, put whatifd's repository in place of OWNER/whatifd.")
    if secrets := re.findall(r"secrets\.(\w+)", text):
        starter.notes.append(f"The workflow needs these secrets: {', '.join(secrets)}.")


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
