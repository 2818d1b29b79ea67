"""How behaviour moved, in every kind of report."""

import numpy as np
import pytest
from scipy.stats import binomtest

from tests.project import trace
from tests.standins.anthropic import text, tool_use
from whatifd import Report, Scores, Trace, run_pipeline
from whatifd.behaviour.moves import Reading, Series, behaviour_of
from whatifd.behaviour.records import Behaviour, Move
from whatifd.stats.signs import sign_test
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.outcome import ArmScores, Outcome


def cases(count, cluster=str):
    scores = ArmScores(recorded=None, control=(1,), candidate=(1,))
    return [
        Outcome(trace_id=str(n), cohort="baseline", cluster=cluster(n), scores=scores) for n in range(count)
    ]


def moves(outcomes, tools):
    series = [Series("tool", map(Reading, outcomes, *arms), str(n)) for n, arms in enumerate(tools)]
    return behaviour_of(outcomes, DecisionPolicy(), series).moves


@pytest.mark.parametrize(("up", "down"), [(6, 0), (3, 9), (5, 5), (1100, 1000)])
def test_the_sign_test_is_the_binomial_test(up, down):
    assert sign_test([1] * up + [0] + [-2] * down) == pytest.approx(binomtest(up, up + down).pvalue)


def test_many_tools_that_vary_by_chance_seldom_show_a_move():
    rng, outcomes = np.random.default_rng(0), cases(40)
    alarms = [bool(moves(outcomes, (rng.random((20, 2, 40)) < 0.4).astype(int).tolist())) for _ in range(200)]
    assert np.mean(alarms) <= 0.05


def test_one_session_is_one_piece_of_evidence():
    tool = [[0] * 20, [1] * 10 + [0] * 10]
    assert moves(cases(20), [tool])
    assert not moves(cases(20, lambda n: str(n // 10)), [tool])


def test_a_fork_shows_a_vanished_call_a_new_one_and_longer_answers(experiment, anthropic):
    def agent(body):
        is_new, is_first = "kind" in text(body["system"]), len(body["messages"]) == 1
        number = int(text(body["messages"][0]["content"]).split()[-1])
        if is_first and not (is_new and number % 2):
            return [tool_use("ask_ada_lovelace" if is_new else "lookup", {"order": number})]
        return "Good answer" + " and more" * 5 * is_new

    anthropic.agent = agent
    experiment.traces(trace(number, tool=True) for number in range(30))
    experiment.write("scorer.py", "def score(case):\n    return bool(case.replayed_output.text)\n")
    report = experiment.run(scorer={"score_fn": "python:scorer:score"})
    found = {move.tool or move.measure: (move.control, move.candidate) for move in report.behaviour.moves}
    assert found["(unknown name 1)"] == (0, 0.5)
    assert (found["lookup"], found["answer_length"]) == ((1, 0), (11, 56))
    assert Report.model_validate_json(report.to_json()).behaviour == report.behaviour
    for shown in (str(report), report.to_markdown(), report.to_html()):
        assert "Calls lookup (vanished)" in shown
        assert "lovelace" not in shown


def test_a_name_from_a_models_output_follows_the_profile():
    move = Move(
        measure="tool",
        cohort="baseline",
        tool="mail_ada@example.com",
        is_unknown_tool=True,
        control=0,
        candidate=1,
        cases=9,
    )
    section = Behaviour(measured=["tool", "errors"], moves=[move])
    assert section.cut("forensic") == section
    assert "example.com" not in section.cut("review").moves[0].tool
    assert section.cut("default").moves[0].tool == "(unknown name 1)"
    assert section.cut("minimal") == Behaviour(measured=["errors"], moves=[])


def test_run_pipeline_shows_errors_which_are_all_that_it_knows():
    def score(each):
        if int(each.trace_id) % 3 == 0:
            raise RuntimeError
        return Scores(control=1, candidate=1)

    section = run_pipeline([Trace(trace_id=str(n), cohort="baseline") for n in range(30)], score).behaviour
    assert section.measured == ["errors"]
    assert [(move.measure, move.candidate) for move in section.moves] == [("errors", pytest.approx(1 / 3))]
