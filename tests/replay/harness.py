"""Runs a user's runner on made-up cases."""

import asyncio
import json
import subprocess
import textwrap
import time
from functools import partial

import psutil

from whatifd import Trace
from whatifd.config import load_config
from whatifd.contract import ReplayConfig
from whatifd.replay.cases import cases_of
from whatifd.replay.code import Code
from whatifd.replay.runners.launch import plan_launch
from whatifd.replay.runners.lone_driver import LoneDriver
from whatifd.replay.runners.process import ProcessRunner
from whatifd.replay.variant import Edits, Variant


def conversation(question, calls=(), answer="done"):
    """`calls` holds (name, args, result), and then True if the call failed."""
    messages = [{"role": "user", "content": question}]
    for number, (name, args, result, *failed) in enumerate(calls):
        call = {"id": f"c{number}", "function": {"name": name, "arguments": json.dumps(args)}}
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [{"type": "function", **call}]},
            {"role": "tool", "tool_call_id": f"c{number}", "content": result, "is_error": bool(failed)},
        ]
    return [*messages, {"role": "assistant", "content": answer}]


def case(question="hi", calls=()):
    return cases_of(Trace(trace_id=question[:20], messages=conversation(question, calls)))[0]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text), encoding="utf-8")


async def no_simulation(case, name, args, earlier):
    raise AssertionError("nothing should be simulated")


def runner_in(folder, *, runner="python:agent:run", seconds=60, target=None, peers=None, **options):
    config = {
        "source": {"path": "traces.jsonl"},
        "target": {"runner": runner, **(target or {})},
        "timeouts": {"replay_seconds": seconds},
    }
    write(folder, {"config.yaml": json.dumps(config)})
    options = {"allowed_urls": [], "checkout": None, **options}
    loaded, log = load_config(folder / "config.yaml"), folder / ".whatifd/logs/arm.log"
    launch = plan_launch(
        loaded, Code(checkout=options["checkout"]), allowed_urls=options["allowed_urls"], log=log
    )
    return ProcessRunner(launch, loaded, peers)


async def replay_on(runner, case, settings=None, simulate=no_simulation):
    driver = LoneDriver()
    driver.simulate = partial(simulate, case)
    try:
        return await runner.replay(
            case, Variant("arm", edits=Edits(**vars(settings or ReplayConfig()))), driver
        )
    finally:
        await driver.client.close()


def replay(folder, *cases, settings=None, simulate=no_simulation, **options):
    """The replays of all the cases, asked for at once. A string stands for a case with that question."""

    async def run():
        runner = runner_in(folder, **options)
        try:
            every = [case(c) if isinstance(c, str) else c for c in cases or ["hi"]]
            return await asyncio.gather(*(replay_on(runner, c, settings, simulate) for c in every))
        finally:
            await runner.close()

    return asyncio.run(run())


def outcomes(replays):
    return [replay.fault.code if replay.fault else replay.output.text for replay in replays]


def log_of(folder):
    return (folder / ".whatifd/logs/arm.log").read_text(encoding="utf-8")


def eventually(condition):
    for _ in range(3000):
        if condition():
            return True
        time.sleep(0.01)
    return False


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    command = ["git", *identity, "-c", "protocol.file.allow=always", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, files):
    """Write and commit files, in a new repository if there is none. Gives the commit."""
    write(folder, files)
    if not (folder / ".git").exists():
        git(folder, "init", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--message=edit")
    return git(folder, "rev-parse", "HEAD")
