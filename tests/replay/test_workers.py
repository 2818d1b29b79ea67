import asyncio
import json
import subprocess
import sys
import time

import pytest

from tests.conftest import ROOT
from tests.replay.harness import case, eventually, is_gone, log_of, outcomes, replay, replay_on, runner_in
from tests.standins.anthropic import Anthropic, error
from whatifd import ConfigError
from whatifd.contract import ReplayConfig, ToolSpan

MISBEHAVING = """
    import os, signal, sys, time

    def run(trace, config, tools):
        match trace.user_message:
            case "raise": raise ValueError("jane@example.com")
            case "exit": sys.exit(0)
            case "die": os._exit(3)
            case "kill": os.kill(os.getpid(), signal.SIGKILL)
            case "hang": signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(600)
            case "none": return None
        return "fine"
"""
SPAWNING = """
    import os, pathlib, subprocess, time

    def run(trace, config, tools):
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        orphan = subprocess.check_output("sleep 600 >/dev/null & echo $!", shell=True, text=True)
        pathlib.Path("draft").write_text(f"{os.getpid()} {os.getppid()} {child.pid} {orphan}")
        os.rename("draft", "pids")
        time.sleep(600 * (trace.user_message == "hang"))
        return "fine"
"""


@pytest.mark.parametrize("workers", ["fork", "fresh"])
def test_each_failure_costs_only_its_own_trace(agent, monkeypatch, workers):
    monkeypatch.setenv("WHATIFD_WORKERS", workers)
    questions = ["raise", "a", "exit", "die", "b", "kill", "hang", "none", "c"]
    replays = replay(agent(MISBEHAVING), *questions, seconds=1, target={"concurrency": 2})
    assert dict(zip(questions, outcomes(replays), strict=True)) == {
        **dict.fromkeys("abc", "fine"),
        **dict.fromkeys(["raise", "exit"], "runner_exception"),
        **dict.fromkeys(["die", "kill"], "runner_died"),
        "hang": "runner_timeout",
        "none": "runner_bad_output",
    }
    assert {r.fault.kind for r in replays if r.fault} == {"error"}
    assert replays[0].fault.summary == "ValueError at agent.py:6"
    assert "jane@example.com" in replays[0].fault.detail
    assert "code 3" in replays[3].fault.summary
    assert "SIGKILL" in replays[5].fault.summary


def test_replays_run_side_by_side_and_share_no_globals(agent):
    folder = agent("""
        import glob, pathlib, time

        def run(trace, config, tools):
            global question
            question = trace.user_message
            pathlib.Path(question + ".in").touch()
            while len(glob.glob("*.in")) < 8:
                time.sleep(0.01)
            return question
    """)
    assert outcomes(replay(folder, *"abcdefgh")) == list("abcdefgh")


def test_concurrency_bounds_the_workers_and_the_runner_is_imported_once(agent):
    folder = agent("""
        import os, time
        print("imported")
        def run(trace, config, tools): time.sleep(0.02); return str(os.getpid())
    """)
    assert len(set(outcomes(replay(folder, *"abcdefghijkl", target={"concurrency": 3})))) <= 3
    assert log_of(folder).count("imported") == 1 or sys.platform != "linux"
    assert not (folder / "__pycache__").exists()


def test_an_async_runner_keeps_one_event_loop(agent):
    folder = agent("""
        import asyncio
        loops = []
        async def run(trace, config, tools):
            loops.append(asyncio.get_running_loop())
            return f"{len(loops)} calls, {len(set(loops))} loop"
    """)
    assert outcomes(replay(folder, "a", "b", target={"concurrency": 1}))[1] == "2 calls, 1 loop"


def test_imports_queueing_and_a_stalled_main_process_do_not_count_as_time(agent):
    folder = agent("""
        import time
        time.sleep(1.1)
        def run(trace, config, tools): time.sleep(0.25); return "fine"
    """)

    async def run():
        runner = runner_in(folder, seconds=1, target={"concurrency": 1})
        await runner.start()
        asyncio.get_running_loop().call_later(0.05, time.sleep, 1.2)
        replays = await asyncio.gather(*(replay_on(runner, case()) for _ in range(5)))
        await runner.close()
        return replays

    replays = asyncio.run(run())
    assert outcomes(replays) == ["fine"] * 5
    assert all(r.seconds >= 0.25 for r in replays)


def test_what_an_import_leaves_running_works_in_every_worker(agent):
    folder = agent("""
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        pool.submit(int).result()
        def run(trace, config, tools): return pool.submit(str.upper, trace.user_message).result()
    """)
    assert outcomes(replay(folder, "a", "b")) == ["A", "B"]


@pytest.mark.parametrize(
    "source", ["random", "random.Random()", "numpy.random", "numpy.random.default_rng()"]
)
def test_workers_do_not_share_random_numbers(agent, source):
    folder = agent(f"""
        import time, {source.partition(".")[0]}
        source = {source}
        def run(trace, config, tools): time.sleep(0.1); return str(source.random())
    """)
    assert len(set(outcomes(replay(folder, *"abcd")))) == 4


def test_a_connection_opened_on_import_is_not_shared(agent, monkeypatch):
    folder = agent("""
        import httpx, os
        client = httpx.Client(headers={"x-api-key": os.environ["ANTHROPIC_API_KEY"]})
        def ask(text):
            body = {"model": "m", "messages": [{"role": "user", "content": text}]}
            reply = client.post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json=body)
            return reply.json()["content"][0]["text"]
        ask("warm")
        def run(trace, config, tools): return ask(trace.user_message)
    """)
    with Anthropic(latency_s=0.05) as api:
        for name, value in api.env.items():
            monkeypatch.setenv(name, value)
        assert outcomes(replay(folder, *"abcd")) == [f"Good answer to: {q}" for q in "abcd"]


def test_an_outage_inside_a_runner_is_transient(agent, monkeypatch):
    folder = agent("""
        import os, urllib.request
        def run(trace, config, tools):
            headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"]}
            url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
            urllib.request.urlopen(urllib.request.Request(url, b'{"messages": []}', headers))
    """)
    with Anthropic(lambda body: error(429, retry_after=7)) as api:
        for name, value in api.env.items():
            monkeypatch.setenv(name, value)
        fault = replay(folder)[0].fault
    assert (fault.kind, fault.code, fault.transient, fault.retry_after_s) == (
        "unknown",
        "rate_limited",
        True,
        7,
    )


def test_output_arrives_as_plain_data(agent):
    folder = agent("""
        import datetime
        from whatifd.contract import ReplayOutput, ToolSpan
        def run(trace, config, tools):
            print("noise on stdout")
            metadata = {"day": datetime.date(2027, 1, 2), "nan": float("nan"), "usage": {"model_calls": 2}}
            metadata["loop"] = metadata
            return ReplayOutput(trace.user_message + "\\ud83d", [ToolSpan("t", {"k": (1, 2)}, {3})], metadata)
    """)
    question = "é😀\n" * 100_000
    [result] = replay(folder, question)
    assert result.output.text == question + "?"
    assert result.output.tool_spans == [ToolSpan("t", {"k": [1, 2]}, [3])]
    assert result.output.metadata["day"] == "2027-01-02"
    assert result.reported_usage == {"model_calls": 2}
    assert json.dumps(result.output.metadata, allow_nan=False)


@pytest.mark.parametrize(
    ("expression", "keys"),
    [
        ("config", []),
        ("config.system_prompt", ["system_prompt"]),
        ("config.overrides.get('a'), config.model", ["model", "overrides.a"]),
        ("dict(**config.overrides)", ["overrides.a", "overrides.b"]),
        ("dataclasses.asdict(config)", ["model", "overrides.a", "overrides.b", "system_prompt"]),
    ],
)
def test_the_settings_that_a_runner_reads_are_noted(agent, expression, keys):
    folder = agent(f"import dataclasses\ndef run(trace, config, tools): return str(({expression}))")
    [result] = replay(folder, settings=ReplayConfig("prompt", "model", {"a": 1, "b": 2}))
    assert result.fault is None
    assert result.keys_read == keys


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_package", "no module 'no_such_package'"),
        ("import sys; sys.exit(0)", "SystemExit at agent.py:1"),
        ("import os; os._exit(0)", "ended while loading"),
        ("def other(): ...", "has no 'run'"),
        ("def run(trace, config): ...", r"or of \(trace_input, config, tool_cache\)"),
    ],
)
def test_a_runner_that_cannot_load_is_a_config_error(agent, source, message):
    with pytest.raises(ConfigError, match=message):
        replay(agent(source))


def test_a_flood_of_output_is_capped_and_keys_are_masked(agent, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "very-secret-value")
    folder = agent("""
        import os
        def run(trace, config, tools):
            print(os.environ["SHOP_API_KEY"])
            for _ in range(50):
                print("x" * 2**20)
            raise ValueError(os.environ["SHOP_API_KEY"])
    """)
    fault = replay(folder)[0].fault
    assert fault.code == "runner_exception"
    assert len(log_of(folder)) < 11 * 2**20
    assert "very-secret-value" not in log_of(folder) + fault.detail


@pytest.mark.parametrize("question", ["hi", "hang"])
def test_no_process_outlives_the_runner(agent, question):
    folder = agent(SPAWNING)
    replay(folder, question, seconds=2)
    assert eventually(lambda: all(map(is_gone, (folder / "pids").read_text().split())))


def test_no_process_outlives_a_killed_main_process(agent):
    folder = agent(SPAWNING)
    script = "import pathlib, tests.replay.harness as h; h.replay(pathlib.Path.cwd(), 'hang')"
    main = subprocess.Popen([sys.executable, "-c", f"import sys; sys.path.append({str(ROOT)!r}); {script}"])
    try:
        assert eventually((folder / "pids").exists)
        pids = (folder / "pids").read_text().split()
        assert not all(map(is_gone, pids))
    finally:
        main.kill()
        main.wait()
    assert eventually(lambda: all(map(is_gone, pids)))


def test_a_cancelled_replay_ends_its_worker_and_the_runner_goes_on(agent):
    folder = agent(SPAWNING)

    async def run():
        runner = runner_in(folder, target={"concurrency": 1})
        hanging = asyncio.create_task(replay_on(runner, case("hang")))
        await asyncio.to_thread(eventually, (folder / "pids").exists)
        worker, _, child, _ = (folder / "pids").read_text().split()
        hanging.cancel()
        result = await replay_on(runner, case())
        ended = eventually(lambda: is_gone(worker) and is_gone(child))
        await runner.close()
        return result.output.text, ended

    assert asyncio.run(run()) == ("fine", True)


def test_closing_during_a_slow_import_ends_it(agent):
    folder = agent("import os, time; open('pid', 'w').write(str(os.getpid())); time.sleep(600)")

    async def run():
        runner = runner_in(folder)
        starting = asyncio.create_task(runner.start())
        await asyncio.to_thread(
            eventually, lambda: (folder / "pid").exists() and (folder / "pid").read_text()
        )
        starting.cancel()
        await runner.close()

    asyncio.run(run())
    assert eventually(lambda: is_gone((folder / "pid").read_text()))
