"""An agent, a runner or a workflow for a config that exists. The config itself is never rewritten."""

import os
from itertools import islice
from pathlib import Path

from whatifd import git
from whatifd.config import Config, load_config
from whatifd.init.files import runner
from whatifd.init.plan import RUNNER, TRACES_READ, add_workflow
from whatifd.init.providers import Judge, is_reachable, provider_of, recorded_routes, variables_of
from whatifd.init.sections import Starter, as_yaml
from whatifd.models.routes import Routes
from whatifd.traces.adapters import iter_traces


def plan_additions(
    config_path: Path, *, agent: str | None, with_runner: bool, with_workflow: bool
) -> Starter:
    config, starter = load_config(config_path), Starter(first_step="Nothing in the config needs to change")
    starter.notes.append(f"{config_path} is kept as it is, with its own source of traces.")
    if with_runner:
        provider, _, name = config.scorer.judge_model.partition("/")
        starter.files[config_path.with_name("whatifd_runner.py")] = runner(Judge(provider, name))
    named = RUNNER if with_runner else agent
    if named and named != config.target.runner:
        unwanted = _unwanted_keys(config, tests_code=bool(agent and git.repo_root(config.folder)))
        starter.config_lines = ["target:", f"  runner: {as_yaml(named)}"]
        starter.first_step = f"Put those lines in {config_path}, in place of its runner"
        starter.first_step += f", and take out {', '.join(unwanted)}" if unwanted else ""
    if with_workflow:
        has_runner = bool(named) or config.target.runs_users_code
        read = dict.fromkeys(
            Path(os.path.relpath(file)).as_posix() for file in config.files if file.is_file()
        )
        watched = None if has_runner else list(read)
        add_workflow(starter, config_path, config.source.adapter, _variables(config), watched, has_runner)
    for path in [path for path in starter.files if path.exists() or path.is_symlink()]:
        del starter.files[path]
        starter.notes.append(f"{path} exists, and is kept as it is.")
    return starter


def _unwanted_keys(config: Config, *, tests_code: bool) -> list[str]:
    """Those of the builtin runner, and a `change` that would overwrite the edits to the agent."""
    target = config.target
    has = {
        "target.fork": target.fork == "step",
        "target.model": target.model,
        "target.tools_file": target.tools_file,
        "change": tests_code and not config.change.is_empty,
    }
    return [key for key, is_set in has.items() if is_set]


def _variables(config: Config) -> list[str]:
    """Those of the judge and of each model that an arm may call."""
    recorded = () if config.control.model else recorded_routes([*islice(iter_traces(config), TRACES_READ)])
    names = filter(None, [*recorded, config.target.model, config.control.model, config.change.model])
    routes = [route for route in map(Routes(config.models).of, names) if route and is_reachable(route)]
    providers = [config.scorer.judge_provider, *(provider_of(r) for r in routes if r.sdk or not r.api)]
    own = filter(None, (entry.key_env for entry in config.models.values()))
    return [*(name for provider in providers for name in variables_of(provider)), *own]
