"""The main job, with the builtin runner and the built-in judge against the stand-in."""

import asyncio
import json
import re

import pytest

from tests.conftest import ROOT
from tests.project import PROMPT, codes, finding, trace
from tests.standins.anthropic import grade, judged, message, text, tool_use
from whatifd import ConfigError, WhatifdError, run_experiment

HARM = {"system_prompt": "HARM the customer."}


def number_in(body):
    return int(re.search(r"question (\d+)", json.dumps(body))[1])


def test_a_harmless_change_ships(experiment, anthropic):
    report = experiment.run()
    (cohort,) = report.cohort_results
    assert (report.verdict_state, cohort.scored, cohort.mean_delta) == ("ship", 20, 0)
    assert (round(cohort.ci_lower, 3), round(cohort.ci_upper, 3)) == (-0.139, 0.154)
    assert {text(body["system"]) for body in anthropic.agent_calls} == {
        PROMPT,
        "You are a kind support agent.",
    }
    assert report.spend.model_calls == len(anthropic.requests)


def test_garbage_answers_do_not_ship(experiment, anthropic):
    report = experiment.run(change=HARM)
    assert (report.verdict_state, report.cohort_results[0].regressed_count) == ("dont_ship", 20)


def test_a_score_is_not_taken_for_a_delta(experiment, anthropic):
    anthropic.judge = lambda body: grade(0.3 if "BAD" in judged(body) else 0.9)
    report = experiment.run(change=HARM)
    assert report.verdict_state == "dont_ship"
    assert report.cohort_results[0].mean_delta == pytest.approx(-0.6)


def test_limit_filter_and_ci_width_all_apply(experiment, anthropic):
    experiment.traces(trace(n, scores={"quality": 0.9 if n % 2 else 0.6}) for n in range(100))
    cohort = {"limit": 22, "filter": "score-above:0.8"}
    report = experiment.run(selection={"baseline_cohort": cohort}, decision={"max_ci_width": 0.1})
    assert [int(row.trace_id[1:]) % 2 for row in report.traces] == [1] * 22
    assert report.verdict_state == "inconclusive"
    assert experiment.run(decision={"max_ci_width": 0.5}).verdict_state == "ship"


def test_failures_that_the_change_fixes_ship(experiment, anthropic):
    experiment.traces(trace(n, tags=["failure"] * (n < 20)) for n in range(40))
    anthropic.agent = lambda body: (
        "Good" if "kind" in text(body["system"]) or number_in(body) >= 20 else "BAD"
    )
    anthropic.judge = lambda body: grade(int(judged(body) == "Good" or number_in(body) >= 20))
    report = experiment.run(experiment_shape="failure_rescue")
    assert [(c.name, c.improved_count) for c in report.cohort_results] == [("failure", 20), ("baseline", 0)]
    assert report.verdict_state == "ship"


@pytest.mark.parametrize("change", [{"system_prompt": None}, {"system_prompt": PROMPT}])
def test_a_change_that_changes_nothing_cannot_ship(experiment, anthropic, change):
    report = experiment.run(change=change)
    assert report.verdict_state == "inconclusive"
    assert report.decision_findings[0].code == "change_not_exercised"


def test_a_control_without_the_recorded_prompt_is_unverified(experiment, anthropic):
    experiment.traces({"trace_id": f"t{n}", "input": f"question {n}", "output": "Best"} for n in range(20))
    anthropic.judge = lambda body: grade(1 if judged(body) == "Best" else 0.5)
    report = experiment.run(target={"model": "claude-haiku-4-5"})
    assert (report.verdict_state, report.methodology.control.verified) == ("inconclusive", False)


def test_a_case_with_no_recording_uses_its_control(experiment, anthropic):
    experiment.traces({"trace_id": f"t{n}", "input": f"question {n}"} for n in range(20))
    report = experiment.run(target={"model": "claude-haiku-4-5"}, change=HARM, scorer={"show_original": True})
    assert report.verdict_state == "dont_ship"
    assert all(judged(body, "original_output").startswith("Good") for body in anthropic.judge_calls)


def test_the_methodology_follows_the_run(experiment, anthropic):
    scorer = {
        "judge_model_id": "claude-sonnet-4-6",
        "rubric_id": "mine-v2",
        "rubric_text": "Like the original?",
    }
    method = experiment.run(scorer=scorer, target={"repeats": 2}, decision={"confidence": 0.9}).methodology
    assert {body["model"] for body in anthropic.judge_calls} == {"claude-sonnet-4-6"}
    assert (method.judge.model, method.judge.rubric_id) == ("anthropic/claude-sonnet-4-6", "mine-v2")
    assert (method.judge.sees_original, method.judge.reliability) == (True, "not measured")
    assert (method.control.mode, method.control.repeats, method.bootstrap.confidence) == ("builtin", 2, 0.9)
    assert len(anthropic.agent_calls) == 80


def test_a_sequential_run_grows_only_while_undecided(experiment, anthropic):
    experiment.traces(trace(n) for n in range(400))
    report = experiment.run(selection={"probes": False, "baseline_cohort": {"limit": 10, "max_limit": 320}})
    (cohort,) = report.cohort_results
    assert [look.state for look in cohort.looks] == ["undecided"] * (len(cohort.looks) - 1) + ["passes"]
    assert len(anthropic.agent_calls) == 2 * cohort.selected == 2 * cohort.looks[-1].traces <= 80
    assert report.verdict_state == "ship"


def test_a_sequential_run_ends_where_the_traces_do(experiment, anthropic):
    experiment.traces(trace(n, **({"model": None} if n >= 12 else {})) for n in range(60))
    report = experiment.run(selection={"baseline_cohort": {"limit": 12, "max_limit": 320}})
    assert (report.verdict_state, report.cohort_results[0].selected) == ("inconclusive", 12)
    assert "48 because it names no model" in finding(report, "traces_not_replayable").message


def test_a_limit_on_token_growth_blocks_a_wordy_change(experiment, anthropic):
    report = experiment.run(change={"system_prompt": "Be kind. " * 200}, decision={"max_token_growth": 0.5})
    control, candidate = report.arms
    assert candidate.mean_tokens > 2 * control.mean_tokens
    assert candidate.mean_cost_usd > control.mean_cost_usd > 0
    assert report.verdict_state == "dont_ship"


def test_an_empty_selection_is_an_error(experiment, anthropic):
    with pytest.raises(WhatifdError, match="tag:absent"):
        experiment.run(selection={"baseline_cohort": {"filter": "tag:absent"}})
    assert not anthropic.requests


def test_it_runs_from_a_mapping_inside_an_event_loop(experiment, anthropic):
    async def notebook():
        return run_experiment(experiment.config)

    assert asyncio.run(notebook()).verdict_state == "ship"


def test_forensic_needs_the_flag_and_the_acknowledgment(experiment, anthropic):
    signed = {"accepted_by": "the team", "accepted_at": "2027-01-01", "reason": "an audit"}
    with pytest.raises(ConfigError, match="--profile forensic"):
        run_experiment(experiment.set(), profile="forensic")
    with pytest.raises(ConfigError, match="--profile forensic"):
        experiment.run(reporting={"profile": "forensic", "forensic_acknowledgment": signed})
    written = run_experiment(experiment.path, profile="forensic").to_json()
    assert ("question 3" in written, "the team accepted on 2027-01-01: an audit" in written) == (True, True)


def test_the_standin_replies_as_the_sdk_expects():
    from anthropic.types import Message

    reply = Message.model_validate(
        message([{"type": "text", "text": "Hi"}, tool_use("lookup", {"order": 1})])
    )
    assert (reply.stop_reason, reply.content[1].input) == ("tool_use", {"order": 1})


@pytest.mark.parametrize("name", [path.name for path in sorted(ROOT.glob("configs/r*.yaml"))] + ["demo.yaml"])
def test_each_demo_config_gives_the_verdict_in_its_name(experiment, name):
    config = experiment.write(
        name, (ROOT / "configs" / name).read_text().replace("path: ..", f"path: {ROOT}")
    )
    expected = (
        "ship" if name == "demo.yaml" else name.removesuffix(".yaml").partition("-")[2].replace("-", "_")
    )
    report = run_experiment(config)
    assert report.verdict_state == expected
    assert not report.failures
    assert "change_not_exercised" not in codes(report)


def test_the_demo_traces_were_recorded_from_the_demo_agent():
    from examples.support_agent.record import traces_text

    assert traces_text() == (ROOT / "examples/support_agent/traces.jsonl").read_text(encoding="utf-8")
