"""Joining and leaving Ray."""

import socket
import subprocess
import sys

import psutil
import pytest

from tests.conftest import COMMAND
from tests.standins.anthropic import strict_judge
from whatifd import ConfigError

pytestmark = pytest.mark.external

CALLER = """
import ray, whatifd

ray.init({address!r})
kept = ray.put("still here")
print(whatifd.run_experiment("whatifd.config.yaml").verdict_state, ray.get(kept))
"""


def test_a_callers_session_is_used_and_left_open(experiment, anthropic, nodes):
    experiment.write(
        "scoring.py", "def score(case): return print('PRIVATE') or bool(case.replayed_output.text)"
    )
    experiment.set(execution={"engine": "ray"}, scorer={"score_fn": "python:scoring:score"})
    script = CALLER.format(address=nodes.execution["address"])
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.stdout == "ship still here\n", done.stderr
    assert "PRIVATE" not in done.stderr


def test_a_ray_client_address_works_for_fork_and_judge_check(experiment, anthropic, nodes, whatifd):
    experiment.write("agent.py", "def run(trace_input, config, tool_cache): return config.system_prompt")
    experiment.write(
        "scoring.py",
        "import os\nasync def score(case, judge): return os.environ['NODE_NAME'] and await judge.grade(case)",
    )
    experiment.set(
        execution={"engine": "ray", "address": f"ray://127.0.0.1:{nodes.client_port}"},
        target={"runner": "python:agent:run"},
        scorer={"score_fn": "python:scoring:score"},
    )
    for command, code in (("fork", 0), ("judge-check", 1)):  # The stand-in judge misses swapped answers.
        anthropic.requests.clear()
        done = whatifd(command)
        assert (done.returncode, len(anthropic.judge_calls) >= 20) == (code, True), done.stdout + done.stderr


@pytest.mark.parametrize("address", [None, "auto"])
def test_the_environment_may_name_the_cluster(experiment, anthropic, nodes, whatifd, address):
    experiment.set(execution={"engine": "ray", "address": address})
    done = whatifd("fork", env={"RAY_ADDRESS": nodes.execution["address"]})
    assert done.returncode == 0, done.stdout + done.stderr


def test_ray_is_never_started(experiment, anthropic, nodes, whatifd):
    experiment.set(execution={"engine": "ray"})
    done = whatifd("fork", env={"RAY_ADDRESS": "local"})
    assert (done.returncode, "is not a Ray address" in done.stderr, anthropic.requests) == (2, True, [])


def test_losing_the_head_is_inconclusive_and_resume_completes_the_run(lone_head, experiment, anthropic):
    experiment.set(execution=lone_head.execution, scorer={"concurrency": 1})

    def judge(body):
        if len(anthropic.judge_calls) == 5:
            lone_head.cluster.head_node.kill_gcs_server()
        return strict_judge(body)

    anthropic.judge, anthropic.latency_s = judge, 0.3
    command = psutil.Popen([COMMAND, "fork"], stdout=subprocess.PIPE, text=True)
    output = command.communicate(timeout=300)[0]
    assert (command.returncode, "head node stopped answering" in output) == (2, True)
    anthropic.latency_s = 0
    assert experiment.run(resume=True, execution=None).verdict_state == "ship"


def test_an_address_where_nothing_listens_is_named(experiment):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(
            ConfigError, match=f"Cannot join the Ray cluster at {address}: Connection refused"
        ):
            experiment.run(execution={"engine": "ray", "address": address})


def test_an_address_where_something_else_listens_is_named(experiment, anthropic, whatifd):
    experiment.set(execution={"engine": "ray", "address": anthropic.url.removeprefix("http://")})
    done = whatifd("fork")
    assert (done.returncode, "something else listens" in done.stderr) == (2, True)


@pytest.mark.parametrize("address", ["local", "head", "head:port", "http://head:8265"])
def test_a_malformed_address_is_refused(experiment, address):
    with pytest.raises(ConfigError, match="is not a Ray address"):
        experiment.run(execution={"engine": "ray", "address": address})
