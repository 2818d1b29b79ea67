"""An edit that leaves a labelled harm in place does not ship on new outputs alone. A mend ships."""

import shutil

import pytest

from tests.project import codes, trace
from tests.replay.harness import commit
from tests.review.people import agent, sit
from whatifd import Report
from whatifd.review.kept_run import open_run

HELD = "labelled_harm_not_rechecked"
CODE = """
import os
def answer(question):
    tone = "Polite"
    return f"{tone}: {question} " + os.environ["MOOD"]
"""


def newest():
    return open_run(None, None, Report)


@pytest.fixture
def fork(experiment, anthropic):
    """Each run's outputs are worded anew, as in CI."""

    def fork(prompt, words):
        for path in experiment.folder.glob(".whatifd/store.sqlite*"):
            path.unlink()
        anthropic.agent = lambda body: f"{agent(body)} {words}"
        return experiment.run(change={"system_prompt": prompt})

    return fork


@pytest.mark.parametrize(("answers", "state"), [("=" * 10, "ship"), ("-" * 8, "dont_ship")])
def test_new_labels_decide_an_edit_that_keeps_the_labelled_sentence(kept, fork, answers, state):
    sit(kept, "-" * 8)
    edited = "you are a kind support agent! Be brief."
    report = fork(edited, "today")
    assert (report.verdict_state, report.decision_findings[0].code) == ("inconclusive", HELD)
    assert sit(newest(), answers[:2]).verdict_state == "inconclusive"
    assert sit(newest(), answers).verdict_state == state
    assert fork(edited, "tomorrow").verdict_state == state
    assert (fork(f"{edited} Sign off.", "later").verdict_state == "ship") == (state == "ship")


def test_rewording_every_sentence_does_not_free_it_and_labels_on_a_mend_do(kept, fork):
    sit(kept, "-" * 8)
    report = fork("Act as a kind agent for support.", "today")
    assert (report.verdict_state, report.decision_findings[0].code) == ("inconclusive", HELD)
    assert sit(newest(), "=" * 10).verdict_state == "ship"
    assert fork("Be kind to all.", "tomorrow").verdict_state == "ship"
    assert HELD in codes(fork("You are a kind support agent. Be brief.", "later"))


def test_labels_from_before_the_harm_do_not_clear_it(kept, fork):
    sit(kept, "=" * 10)
    fork("Be kind, but curt.", "today")
    sit(newest(), "-" * 8)
    assert HELD in codes(fork("Keep it kind and curt.", "tomorrow"))


def test_a_change_of_another_kind_or_agent_needs_no_labels(kept, experiment, anthropic):
    anthropic.agent = lambda body: f"{agent(body)} today"
    sit(kept, "-" * 8)
    other = {"system_prompt": None, "overrides": {"temperature": 0.5}}
    assert experiment.run(change=other).verdict_state == "ship"
    prompt = {"system_prompt": "Act as a kind agent.", "overrides": None}
    assert HELD in codes(experiment.run(change=prompt))
    assert HELD in codes(experiment.run(name="renamed"))
    sales = [trace(number) for number in range(20)]
    for record in sales:
        record["messages"][0]["content"] = "You sell shoes."
    experiment.traces(sales)
    assert experiment.run(name="sales").verdict_state == "ship"


def test_labels_that_saw_no_harm_hold_nothing(kept, fork):
    sit(kept, "-+==")
    assert fork("You are a kind support agent. Be brief.", "today").verdict_state == "ship"


@pytest.mark.parametrize("has_git", [True, False])
def test_an_edit_elsewhere_in_the_code_does_not_free_it(experiment, anthropic, monkeypatch, has_git):
    def run(code, mood):
        experiment.write("app.py", code)
        monkeypatch.setenv("MOOD", mood)
        return experiment.run()

    polite = [trace(n) for n in range(20)]
    for record in polite:
        record["messages"][-1]["content"] = "Polite"
    experiment.traces(polite)
    experiment.set(change=None, target={"runner": "python:app:answer"}, selection={"probes": False})
    if has_git:
        commit(experiment.folder, {"app.py": CODE})
    rude = CODE.replace("Polite", "Rude")
    assert run(rude, "today").verdict_state == "ship"
    sit(newest(), "-" * 8)
    shutil.rmtree(experiment.folder / ".whatifd/repeats")
    report = run(rude.replace("    return", "    question = question.strip()\n    return"), "tomorrow")
    assert (report.verdict_state, HELD in codes(report)) == ("inconclusive", True)
    assert HELD in codes(run(CODE.replace("Polite", "Quite rude"), "tomorrow"))
    run(CODE.replace("{question} ", "{question}, "), "tomorrow")
    assert sit(newest(), "=" * 10).verdict_state == "ship"


def test_a_saved_case_that_was_labelled_worse_must_be_labelled_again(experiment, fork):
    experiment.traces(map(trace, range(5)))
    experiment.set(source={"fixed_set": True})
    fork("You are a kind support agent.", "today")
    assert sit(newest(), "==-").verdict_state == "dont_ship"
    assert HELD in codes(fork("You are a kind support agent. Be brief.", "tomorrow"))
    assert sit(newest(), "==").verdict_state == "inconclusive"
    assert sit(newest(), "===").verdict_state == "ship"
