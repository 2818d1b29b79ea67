"""Taking an `exec:` runner through the protocol, with a made-up request."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from whatifd.base.home import open_home
from whatifd.config import Config, load_config
from whatifd.config.source import SourceConfig
from whatifd.config.target import TargetConfig, ToolConfig
from whatifd.errors import ConfigError
from whatifd.replay.case import Case, Replay
from whatifd.replay.cases import cases_of
from whatifd.replay.code import Code
from whatifd.replay.runners.launch import plan_launch
from whatifd.replay.runners.lone_driver import LoneDriver
from whatifd.replay.runners.process import ProcessRunner
from whatifd.replay.variant import Edits, Variant
from whatifd.traces.trace import Trace

_REQUESTS = {
    "first request": Edits(),
    "second request": Edits(system_prompt="You are a helpful assistant.\nÉtape 1: “be brief” 🙂"),
}


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    note: str


def check_exec_runner(runner: str | Path, *, question: str, results: Mapping[str, str]) -> list[Check]:
    """Check a command, or the runner of a config file. Tools not in `results` miss."""
    config = _config_for(runner, results)
    log = open_home(config.folder, "logs") / "exec-check.log"
    launch = plan_launch(config, Code(), allowed_urls=[], log=log)
    [case] = cases_of(Trace(trace_id="exec-check", input=question, output=""))
    return asyncio.run(_check(ProcessRunner(launch, config), case, log))


def _config_for(runner: str | Path, results: Mapping[str, str]) -> Config:
    if isinstance(runner, Path):
        config = load_config(runner)
    else:
        target = TargetConfig.model_construct(runner="exec:" + runner.removeprefix("exec:"))
        config = Config.model_construct(source=SourceConfig.model_construct(), target=target)
    if config.target.kind != "exec" or not config.target.runner.removeprefix("exec:").strip():
        raise ConfigError("There is no exec: runner to check. Give one: whatifd exec-check node agent.mjs")
    fixed = {name: tool for name, tool in config.target.tools.items() if tool.has_result}
    fixed |= {name: ToolConfig(result=result) for name, result in results.items()}
    return config.model_copy(update={"target": config.target.model_copy(update={"tools": fixed})})


async def _check(runner: ProcessRunner, case: Case, log: Path) -> list[Check]:
    driver = LoneDriver()
    try:
        await runner.start()
        assert runner.hello
        named = f"{runner.hello.runner_name or 'unnamed'} {runner.hello.runner_version or ''}".strip()
        checks = [Check("hello", True, named)]
        for name, edits in _REQUESTS.items():
            replay = await runner.replay(case, Variant("candidate", edits=edits), driver)
            checks.append(_dropped_prompt(name, replay, edits) or _judge(name, replay, log))
    except ConfigError as error:
        return [Check("hello", False, str(error))]
    finally:
        await runner.close()
        await driver.client.close()
    if all(check.passed for check in checks):
        ended = runner.obeyed_shutdown
        checks.append(Check("shutdown", ended, "it ended" if ended else "it kept running. Exit on shutdown."))
    return checks


def _dropped_prompt(name: str, replay: Replay, edits: Edits) -> Check | None:
    sent = "\n".join(f"{request.instructions}\n{request.prompt}" for request in replay.requests)
    if sent and edits.system_prompt and edits.system_prompt not in sent:
        return Check(name, False, "replay_config.system_prompt reached no model call. Check its spelling.")
    return None


def _judge(name: str, replay: Replay, log: Path) -> Check:
    fault = replay.fault
    if fault is None:
        assert replay.output
        tools = f", after looking up {', '.join(replay.tool_use)}" if replay.tool_use else ""
        return Check(name, True, f"answered {replay.output.text[:60]!r}{tools}")
    if fault.code == "tool_cache_miss":
        return Check(name, True, f"looked up {fault.summary}, a miss. To give a result, use --tool-result.")
    return Check(name, False, f"{fault.summary}. {fault.detail[:200]} Its output is in {log}.")
