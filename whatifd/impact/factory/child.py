"""The process that a factory runs in."""

import asyncio
import inspect
import json
import os
import sys
from pathlib import Path
from typing import Any

import whatifd
from whatifd.base.home import write_whole
from whatifd.base.usercode import describe, load_object
from whatifd.errors import ConfigError
from whatifd.impact.factory.langgraph import describe_graph
from whatifd.impact.factory.objects import describe_mapping, is_a, is_installed, plain
from whatifd.impact.factory.openai_agents import describe_agent


def _describe(reference: str, folders: list[Path]) -> Any:
    agent = load_object(reference, folders=folders, key="impact.manifest")
    if callable(agent) and not is_a(agent, "Runnable"):
        agent = agent()
    if inspect.iscoroutine(agent):
        agent = asyncio.run(agent)
    if isinstance(agent, dict | list | tuple):
        return describe_mapping(agent if isinstance(agent, dict) else {"tools": agent})
    while is_a(agent, "RunnableBindingBase"):
        agent = agent.bound
    if is_a(agent, "StateGraph", "CompiledStateGraph"):
        return describe_graph(agent)
    if is_a(agent, "AgentBase") and hasattr(agent, "handoffs"):
        return describe_agent(agent)
    raise ConfigError(
        f"{reference} gave a {type(agent).__name__}. Return a manifest's mapping, a list of tools, a "
        "LangGraph graph or an OpenAI Agents agent."
    )


def _describe_at_commit(reference: str, folders: list[Path], tree: Path, checkout: Path) -> Any:
    def is_todays(path: Path) -> bool:
        return path.is_relative_to(tree) and not path.is_relative_to(checkout) and not is_installed(path)

    def move(path: Path) -> Path:
        return checkout / path.relative_to(tree) if is_todays(path := path.resolve()) else path

    folders = [move(folder) for folder in folders]
    # An editable install may find the project through an import hook, which comes after sys.path.
    roots = [str(root / part) for root in (*folders, checkout) for part in ("", "src")]
    sys.path[:] = [*(str(move(Path(entry))) for entry in sys.path), *roots]
    os.chdir(folder if (folder := move(Path.cwd())).is_dir() else checkout)
    manifest = _describe(reference, folders)
    own = Path(whatifd.__file__).resolve().parent
    files = {name: file for name, m in list(sys.modules.items()) if (file := _file_of(m))}
    for name, file in files.items():
        if is_todays(file) and not file.is_relative_to(own):
            raise ConfigError(f"{reference} loaded {name} from the working tree, not from that commit.")
    if not files.get(reference.split(":")[1], tree).is_relative_to(checkout):
        raise ConfigError(f"{reference} is not part of that commit.")
    return manifest


def _file_of(module: object) -> Path | None:
    file = inspect.getattr_static(module, "__file__", None)
    return Path(file).resolve() if isinstance(file, str) and Path(file).is_absolute() else None


def main() -> None:
    request = json.loads(sys.argv.pop())
    reference, folders = request["reference"], [Path(folder) for folder in request["folders"]]
    try:
        if request["moved"]:
            found = _describe_at_commit(reference, folders, *(Path(p).resolve() for p in request["moved"]))
        else:
            found = _describe(reference, folders)
        answer = json.dumps({"manifest": found}, default=plain)
    except ConfigError as error:
        answer = json.dumps({"error": str(error)})
    except BaseException as error:
        fix = "Call it from Python to see the whole error. A client that wants a key can be given any text."
        answer = json.dumps({"error": f"{reference} raised {describe(error)}. {fix}"})
    write_whole(Path(request["answer"]), answer)
    os._exit(0)  # The factory's threads and exit hooks are not waited for.


if __name__ == "__main__":
    main()
