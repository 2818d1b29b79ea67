"""Whole runs on a real cluster of two nodes, with a stand-in for the model."""

import json
import shutil
import signal
import subprocess
import sys
import threading
from itertools import count
from pathlib import Path

import pytest

from tests.conftest import COMMAND
from tests.project import codes, trace
from tests.replay.relay import conftest as relayed
from tests.standins.anthropic import KEY, judged, strict_judge, text, tool_use
from tests.standins.provider import Provider
from tests.standins.server import Reply
from whatifd import ConfigError

pytestmark = pytest.mark.external

RUNNER = {"runner": "python:agent:run"}
FREE = {"metrics": [{"name": "free", "check": {"not_contains": "BAD"}}]}
AGENT = """
import os, subprocess, time
from pathlib import Path

def run(trace_input, config, tool_cache):
    number, is_candidate = int(trace_input.user_message.split()[1]), "kind" in config.system_prompt
    node = os.environ.get("NODE_NAME")
    {body}
"""


def agent(experiment, *lines):
    experiment.write("agent.py", AGENT.format(body="\n    ".join(lines)))


def assert_same_report(experiment, nodes, **sections):
    reports = []
    for execution in (None, nodes.execution):
        shutil.rmtree(experiment.folder / ".whatifd", ignore_errors=True)
        reports.append(experiment.run(execution=execution, reporting={"profile": "review"}, **sections))
    assert timeless(reports[1]) == timeless(reports[0])
    return reports[1]


def timeless(report):
    def kept(fields):
        changing = ("run_id", "started_at", "seconds", "latency")
        return {key: value for key, value in fields.items() if not any(word in key for word in changing)}

    return json.loads(report.to_json(), object_hook=kept)


def answers(report, arm="candidate"):
    return {shown.text for result in report.traces if (shown := getattr(result.evidence, arm))}


def test_the_builtin_runner_gives_the_embedded_report(experiment, anthropic, nodes):
    def with_a_tool(body):
        if len(body["messages"]) == 1:
            return [tool_use("lookup", {"order": int(text(body["messages"][0]["content"]).split()[1])})]
        return (
            f"{'BAD' if 'HARM' in text(body['system']) else 'Good'} {text(body['messages'][-1]['content'])}"
        )

    anthropic.agent = with_a_tool
    experiment.traces(trace(n, tool=True) for n in range(20))
    report = assert_same_report(experiment, nodes, change={"system_prompt": "HARM"})
    assert (report.verdict_state, report.failures) == ("dont_ship", [])


def test_a_python_runner_and_scorers_give_the_embedded_report(experiment, anthropic, nodes):
    experiment.traces(trace(n, tool=True) for n in range(20))
    agent(
        experiment,
        "if number == 7 and is_candidate: raise ValueError('a bug')",
        "return f\"{is_candidate} {tool_cache.lookup('lookup', {'order': number + (number == 3)})}\"",
    )
    experiment.write(
        "scoring.py",
        "import asyncio\n"
        "async def twice(case, judge):\n"
        "    return min(await asyncio.gather(judge.grade(case), judge.grade(case)))\n",
    )
    experiment.write("schema.json", '{"type": "object"}')
    metrics = [
        {"name": "rubric"},
        {"name": "own", "score_fn": "python:scoring:twice"},
        {"name": "shape", "check": {"json_schema_file": "schema.json"}},
    ]
    target = RUNNER | {"tools": {"lookup": {"on_miss": "simulate"}}}
    anthropic.agent = lambda body: "made up"
    report = assert_same_report(experiment, nodes, target=target, scorer={"metrics": metrics})
    assert [(f.trace_id, f.code) for f in report.failures] == [("t7", "runner_exception")]
    assert "True made up" in answers(report)


def test_both_nodes_work_on_their_own_copy_and_nothing_leaks(experiment, anthropic, nodes, whatifd):
    """The command runs in a process of its own here, so that its whole output can be seen."""
    experiment.write("data/greeting.txt", "hello")
    agent(
        experiment,
        "print('PRIVATE runner', os.environ['ANTHROPIC_API_KEY'])",
        "return f\"{node} {Path('data/greeting.txt').read_text()} {__file__} {number}\"",
    )
    experiment.write(
        "scoring.py",
        "import os\n"
        "async def score(case, judge):\n"
        "    print('PRIVATE scorer', os.environ['NODE_NAME'], os.environ['ANTHROPIC_API_KEY'], __file__)\n"
        "    os.write(2, b'PRIVATE descriptor')\n"
        "    return await judge.grade(case)\n",
    )

    def judge(body):
        shutil.rmtree(experiment.folder / "data", ignore_errors=True)
        return strict_judge(body)

    anthropic.judge = judge
    experiment.set(
        execution=nodes.execution,
        target=RUNNER | {"concurrency": 2},
        scorer={"score_fn": "python:scoring:score", "concurrency": 2},
    )
    done = whatifd("fork")
    assert done.returncode == 0, done.stdout + done.stderr
    replayed = [words for body in anthropic.judge_calls if (words := judged(body).split())[1] == "hello"]
    assert {words[0] for words in replayed} == {"head", "second"}
    assert len({words[3] for words in replayed}) == 20
    assert all(words[2].startswith(str(nodes.copies)) for words in replayed)
    logs = "".join(log.read_text() for log in experiment.folder.glob(".whatifd/logs/*.log"))
    assert all(f"PRIVATE {who} [key]" in logs for who in ("runner", "scorer head", "scorer second"))
    assert "PRIVATE" not in done.stdout + done.stderr
    assert [nodes.files_with(secret) for secret in (KEY, "PRIVATE", "Recorded answer")] == [[], [], []]


def test_an_exec_runner_travels(experiment, nodes):
    child = experiment.write(
        "child.py",
        "import json, sys\n"
        "def send(kind, **fields): print(json.dumps({'v': 1, 'type': kind, **fields}), flush=True)\n"
        "send('hello', protocol='whatifd-exec/1')\n"
        "for frame in map(json.loads, sys.stdin):\n"
        "    if frame['type'] == 'replay_request':\n"
        "        send('replay_response', request_id=frame['request_id'], output={'text': __file__})\n",
    )
    report = experiment.run(
        execution=nodes.execution,
        target={"runner": f"exec:{sys.executable} -S {child}", "concurrency": 2},
        scorer=FREE,
        reporting={"profile": "review"},
    )
    assert [answer.startswith(str(nodes.copies)) for answer in answers(report)] == [True, True]


def run_against_the_last_commit(experiment, nodes, prompt_file):
    experiment.write("prompt.txt", "Good")
    experiment.write("agent.py", f"def run(*_): return open({str(prompt_file)!r}).read()")
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=a", "-c", "user.email=a@b", "commit", "-m", "a"],
    ):
        subprocess.run(["git", *command], cwd=experiment.folder, check=True, capture_output=True)
    experiment.write("prompt.txt", "BAD")
    return experiment.run(
        execution=nodes.execution,
        target=RUNNER,
        change=None,
        control={"ref": "HEAD"},
        scorer=FREE,
        reporting={"profile": "review"},
    )


@pytest.mark.parametrize("runner", ["python:agent:run", f"command:{sys.executable} agent.py"])
def test_the_relay_serves_an_unmodified_agent(experiment, nodes, monkeypatch, runner):
    experiment.traces(relayed.conversations())
    experiment.write("client.py", relayed.CLIENT)
    experiment.write("agent.py", relayed.PLAIN)
    with Provider(relayed.model) as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        report = assert_same_report(experiment, nodes, target={"runner": runner}, scorer=FREE)
        assert (report.verdict_state, report.spend.model_calls) == ("ship", len(provider.asked) // 2)
        assert experiment.run().spend.model_calls == 0
        assert experiment.run(change={"system_prompt": "HARM"}).verdict_state == "dont_ship"
    assert not any(result.text == '"live"' for asked in provider.asked for result in asked.results)


def test_the_control_runs_the_base_commit(experiment, nodes):
    report = run_against_the_last_commit(experiment, nodes, "prompt.txt")
    assert (answers(report, "control"), answers(report)) == ({"Good"}, {"BAD"})
    assert report.verdict_state == "dont_ship"


def test_a_control_that_reads_the_original_folder_stops_the_run(experiment, nodes):
    report = run_against_the_last_commit(experiment, nodes, experiment.folder / "prompt.txt")
    assert (report.verdict_state, codes(report)) == ("inconclusive", {"control_not_isolated"})


def test_timeouts_and_crashes_are_as_when_embedded(experiment, nodes):
    agent(
        experiment,
        "if number == 1 and is_candidate: subprocess.run(['sleep', '600'], start_new_session=True)",
        "if number == 2 and is_candidate: os._exit(3)",
        "return f'{is_candidate} {number}'",
    )
    experiment.write(
        "scoring.py",
        "import time\ndef score(case): return time.sleep(600 * (case.replayed_output.text == 'True 3')) or 1",
    )
    report = experiment.run(
        execution=nodes.execution,
        target=RUNNER,
        scorer={"score_fn": "python:scoring:score"},
        timeouts={"replay_seconds": 3, "score_seconds": 3},
    )
    failures = {(f.trace_id, f.code) for f in report.failures}
    assert failures == {("t1", "runner_timeout"), ("t2", "runner_died"), ("t3", "score_timeout")}


def test_the_connection_guard_holds(experiment, anthropic, nodes, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    agent(experiment, "import urllib.request", f"urllib.request.urlopen({anthropic.url!r})")
    report = experiment.run(execution=nodes.execution, target=RUNNER, scorer=FREE)
    assert (codes(report), anthropic.requests) == ({"connection_refused"}, [])


def test_a_runner_that_does_not_import_is_named_with_this_machines_paths(experiment, nodes):
    experiment.write("agent.py", "print('loading')\nraise KeyError")
    with pytest.raises(ConfigError, match=r"KeyError at agent\.py:2") as refusal:
        experiment.run(execution=nodes.execution, target=RUNNER, scorer=FREE)
    assert "loading" in Path(str(refusal.value).split()[-1].rstrip(".")).read_text()


def test_the_budget_resume_and_the_cache_hold(experiment, anthropic, nodes):
    numbers = count()
    anthropic.agent = lambda body: f"Good {next(numbers)}"
    experiment.traces(trace(n) for n in range(100))
    experiment.write("scoring.py", "async def score(case, judge): return await judge.grade(case)")
    report = experiment.run(
        execution=nodes.execution,
        selection={"baseline_cohort": {"limit": 5, "max_limit": 100}},
        scorer={"score_fn": "python:scoring:score"},
        budget={"max_model_calls": 70},
    )
    assert (report.verdict_state, report.decision_findings[0].code) == ("inconclusive", "budget_exhausted")
    assert len(anthropic.requests) == report.spend.model_calls <= 70
    resumed = experiment.run(resume=True, budget=None)
    calls = 4 * resumed.cohort_results[0].selected + 2 * len(resumed.probe_traces)
    assert (resumed.verdict_state, len(anthropic.requests)) == ("ship", calls)
    for execution in (nodes.execution, None):
        assert (experiment.run(execution=execution).verdict_state, len(anthropic.requests)) == ("ship", calls)


def test_a_scorer_that_kills_its_actor_once_costs_nothing(experiment, anthropic, nodes, tmp_path_factory):
    flag = tmp_path_factory.mktemp("flags") / "crashed"
    experiment.write(
        "scoring.py",
        "import os\n"
        "async def score(case, judge):\n"
        "    grade = await judge.grade(case)\n"
        f"    if case.trace_id == 't5' and not os.path.exists({str(flag)!r}):\n"
        f"        os.mkdir({str(flag)!r}); os._exit(1)\n"
        "    return grade\n",
    )
    report = experiment.run(execution=nodes.execution, scorer={"score_fn": "python:scoring:score"})
    assert (flag.exists(), report.verdict_state, report.failures) == (True, "ship", [])
    assert report.spend.model_calls == 60


def test_a_scorer_that_always_kills_its_actor_cannot_ship(experiment, nodes):
    agent(experiment, "return str(is_candidate)")
    experiment.write("scoring.py", "import os\ndef score(case): os._exit(1)")
    report = experiment.run(
        execution=nodes.execution, target=RUNNER, scorer={"score_fn": "python:scoring:score"}
    )
    assert (report.verdict_state, codes(report)) == ("inconclusive", {"cluster_failed"})


def test_a_node_killed_midway_changes_nothing(experiment, anthropic, nodes):
    """The second node's replays hang from the tenth trace on, and then it is killed."""
    agent(
        experiment,
        "if node == 'second' and number >= 10:",
        "    import urllib.request",
        "    urllib.request.urlopen(os.environ['ANTHROPIC_BASE_URL'] + '/hanging')",
        "    time.sleep(600)",
        "return f'Good {is_candidate} {number}'",
    )
    killer, once = threading.Thread(target=nodes.cluster.remove_node, args=(nodes.second, False)), count()
    answer = anthropic.handle

    def handle(request):
        if request.path != "/hanging":
            return answer(request)
        if next(once) == 0:
            killer.start()
        return Reply({})

    anthropic.handle = handle
    try:
        report = assert_same_report(experiment, nodes, target=RUNNER | {"concurrency": 4})
    finally:
        killer.join()
        nodes.second = nodes.add("second")
    assert (report.verdict_state, report.failures) == ("ship", [])


@pytest.mark.parametrize(("ending", "code"), [(signal.SIGTERM, 2), (signal.SIGKILL, -9)])
def test_nothing_is_left_when_the_command_is_killed(experiment, anthropic, nodes, ending, code):
    agent(
        experiment,
        "subprocess.Popen(['sleep', '600'], start_new_session=True)",
        "import urllib.request",
        "urllib.request.urlopen(os.environ['ANTHROPIC_BASE_URL'])",
    )
    experiment.set(execution=nodes.execution, target=RUNNER | {"concurrency": 2}, scorer=FREE)
    called, over = threading.Event(), threading.Event()
    anthropic.handle = lambda request: called.set() or (over.wait(120) and None)
    with subprocess.Popen([COMMAND, "fork"], cwd=experiment.folder) as command:
        try:
            assert called.wait(120)
            assert list(nodes.copies.glob("whatifd-*"))
        finally:
            command.send_signal(ending)
    left = nodes.leftovers()
    over.set()
    assert (command.returncode, left) == (code, [])
