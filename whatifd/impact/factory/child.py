"""The process that a factory runs in."""

import asyncio
import inspect
import json
import os
import sys
from pathlib import Path
from typing import Any

from whatifd.base.home import write_whole
from whatifd.base.usercode import describe, load_object
from whatifd.errors import ConfigError
from whatifd.impact.factory.langgraph import describe_graph
from whatifd.impact.factory.objects import describe_mapping, is_a, plain
from whatifd.impact.factory.openai_agents import describe_agent
from whatifd.replay.workers.descendants import kill_session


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


def _check_is_inside(checkout: str, reference: str) -> None:
    file = getattr(sys.modules[reference.split(":")[1]], "__file__", None)
    if not (file and Path(file).resolve().is_relative_to(checkout)):
        raise ConfigError(f"{reference} is not part of that commit.")


def main() -> None:
    request = json.loads(sys.argv.pop())
    reference, folders = request["reference"], [Path(folder) for folder in request["folders"]]
    try:
        found = _describe(reference, folders)
        if request["base"]:
            _check_is_inside(request["base"], reference)
        answer = json.dumps({"manifest": found}, default=plain)
    except ConfigError as error:
        answer = json.dumps({"error": str(error)})
    except BaseException as error:
        fix = "Call it from Python to see the whole error. A client that wants a key can be given any text."
        answer = json.dumps({"error": f"{reference} raised {describe(error)}. {fix}"})
    write_whole(Path(request["answer"]), answer)
    kill_session(os.getpid())  # The factory's threads and exit hooks are not waited for.


if __name__ == "__main__":
    main()
