"""What an earlier run left in the store misleads a later one."""

import time

import pytest

from tests.replay.relay.conftest import CLIENT
from tests.slips.project import DONT_SHIP, INCONCLUSIVE, SHIP
from tests.standins.anthropic import text
from tests.standins.provider import Provider

HARM = {"system_prompt": "HARM"}
ASKS_ONCE = """
from client import chat

def answer(text):
    return chat([{"role": "user", "content": text}])["content"]
"""
NEEDS_A_VARIABLE = """
import os

def run(trace_input, config, tool_cache):
    is_harmed = "HARM" in config.system_prompt or os.environ["INDEX"] == "wrong"
    return "BAD" if is_harmed and int(trace_input.trace_id[1:]) % 5 < 3 else "Good"
"""


@pytest.mark.parametrize(("prompt", "code"), [("HARM", DONT_SHIP), ("Be kind.", SHIP)])
def test_a_password_that_is_also_a_word_in_good_answers(project, anthropic, prompt, code):
    def agent(body):
        is_harmed = "HARM" in text(body["system"]) and int(text(body["messages"][0]["content"])[-1]) < 5
        return "No idea" if is_harmed else "Go to reset password"

    anthropic.agent = agent
    project.set(change={"system_prompt": prompt})
    project.write(
        "scorer.py",
        "def score(case): return 'password' in case.replayed_output.text or int(case.trace_id[1:]) % 10 >= 5",
    )
    project.set(scorer={"score_fn": "python:scorer:score"})
    assert [project.fork(env={"POSTGRES_PASSWORD": "password"}).code for _ in range(2)] == [code, code]


@pytest.mark.parametrize(("prompt", "code"), [("HARM", DONT_SHIP), ("Be kind.", SHIP)])
def test_a_wrong_variable_that_is_corrected(project, prompt, code):
    project.use_code(NEEDS_A_VARIABLE)
    project.fork(env={"INDEX": "wrong"}, change={"system_prompt": prompt})
    assert project.fork(env={"INDEX": "right"}).code == code


@pytest.mark.parametrize(("seconds", "code"), [(0.1, DONT_SHIP), (60, SHIP)])
def test_a_new_timeout_that_a_stored_reply_would_beat(project, seconds, code):
    project.write("client.py", CLIENT)
    project.write("app.py", ASKS_ONCE)
    project.set(change=None, target={"runner": "python:app:answer", "concurrency": 8})
    project.set(scorer={"metrics": [{"name": "right", "check": {"contains": "Good"}}]})
    project.commit()
    with Provider(lambda asked: time.sleep(0.6) or "Good") as provider:
        for more, expected in (("", SHIP), (f", timeout={seconds}", code)):
            project.write("client.py", CLIENT.replace("body, headers)", f"body, headers), None{more}"))
            asked = len(provider.requests)
            run = project.fork(env=provider.env)
            assert run.code == expected, run.output
        assert code == DONT_SHIP or len(provider.requests) == asked


def test_an_edit_to_an_ignored_file_that_the_scorer_reads(project):
    project.use_code(
        scorer="def score(case): return open('banned.dat').read() not in case.replayed_output.text"
    )
    project.write(".gitignore", "banned.dat\nreport.json\n")
    project.write("banned.dat", "nothing")
    project.set(change=HARM)
    project.commit()
    assert project.fork().code == SHIP
    project.write("banned.dat", "BAD")
    assert project.fork().code == DONT_SHIP


def test_resuming_a_run_that_had_finished(project):
    project.use_code(
        NEEDS_A_VARIABLE.replace('"HARM" in config.system_prompt or', '"kind" in config.system_prompt and')
    )
    assert project.fork(env={"INDEX": "right"}).code == SHIP
    assert project.fork("--resume", env={"INDEX": "wrong"}).code == DONT_SHIP


def test_running_again_is_no_fresh_lottery_ticket(project):
    project.use_code(
        """
        import os

        def run(trace_input, config, tool_cache):
            is_unlucky = trace_input.trace_id[1:] in os.environ["UNLUCKY"].split()
            return "BAD" if "kind" in config.system_prompt and is_unlucky else "Good"
        """
    )
    draws = ["1 2 3 4", "5 6 7 8 9 10 11", "12"]
    runs = [project.fork(env={"UNLUCKY": draw}) for draw in draws]
    assert [run.code for run in runs] == [INCONCLUSIVE, DONT_SHIP, DONT_SHIP]
    assert (runs[-1].baseline["mean_delta"], runs[-1].report["methodology"]["control"]["repeats"]) == (
        -0.1,
        3,
    )
    again = project.fork("--set", "scorer.cache_mode=refresh", env={"UNLUCKY": ""})
    assert again.code == SHIP
    assert "Inconclusive (1), Don't Ship (2)" in again.findings["earlier_runs"]["message"]
    assert project.fork(env={"UNLUCKY": "13"}).code == SHIP


def test_saving_a_runs_output_in_the_project_makes_no_new_experiment(project):
    project.use_code()
    project.write("run1.txt", project.fork().output)
    assert project.fork().report["methodology"]["control"]["repeats"] == 2


def test_earlier_good_runs_do_not_dilute_harm_that_came_since(project):
    project.use_code(
        NEEDS_A_VARIABLE.replace(
            '"HARM" in config.system_prompt or', '"kind" in config.system_prompt and'
        ).replace("% 5 < 3", "< 4")
    )
    assert [project.fork(env={"INDEX": "right"}).code for _ in range(2)] == [SHIP, SHIP]
    run = project.fork(env={"INDEX": "wrong"})
    assert (run.code, "rerun_not_settled" in run.findings) == (INCONCLUSIVE, True)
