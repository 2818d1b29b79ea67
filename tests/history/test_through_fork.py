import json
import subprocess

import pytest

from tests.history.simulated import run_id, severities
from tests.standins.anthropic import Anthropic
from whatifd import Report

AGENT = """
import os

def run(trace_input, config, tool_cache):
    return f"{os.environ['QUALITY']} is the quality of this private answer to {trace_input.user_message}"
"""
SCORER = """
def quality(case):
    return float((case.replayed_output.text or "0").split()[0])

def halved(case):
    return quality(case) / 2

def blind(case):
    return 0.9 if isinstance(case.replayed_output.text, str) else 0

def parts(case):
    return {"facts": quality(case), "tone": 1}
"""


@pytest.fixture
def fork(whatifd, tmp_path):
    """A nightly check of a golden set, whose agent is as good as it is told to be."""
    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "scores.py").write_text(SCORER)

    def run(quality, *options, cases=30, scorer=None, env=None, **sections):
        golden = [
            {"trace_id": f"g{n}", "input": f"private {n}", "output": "0.85 private"} for n in range(cases)
        ]
        (tmp_path / "golden.jsonl").write_text("\n".join(map(json.dumps, golden)))
        config = {
            "experiment_shape": "regression_check",
            "source": {"path": "golden.jsonl"},
            "selection": {"baseline_cohort": {"limit": 100}},
            "target": {"runner": "python:agent:run", "concurrency": 2},
            "control": {"mode": "baseline"},
            "scorer": {"score_fn": "python:scores:quality"} if scorer is None else scorer,
        }
        (tmp_path / "whatifd.config.yaml").write_text(json.dumps(config | sections))
        (tmp_path / "out.json").unlink(missing_ok=True)
        result = whatifd(
            "fork", "--output-json", "out.json", *options, env={"QUALITY": str(quality), **(env or {})}
        )
        return Report.load(tmp_path / "out.json") if (tmp_path / "out.json").exists() else result

    return run


def test_a_nightly_check_catches_drift_and_keeps_no_content(fork, cli, tmp_path):
    first, second, third = fork(0.85), fork(0.82, cases=32), fork(0.71)
    assert [report.verdict_state for report in (first, second, third)] == ["ship", "ship", "dont_ship"]
    assert "no_baseline" in severities(first)
    assert (second.history.comparison.suite.status, second.cohort_results[0].scored) == ("clean", 30)
    assert second.history.comparison.new_cases == ["g30", "g31"]
    assert (third.history.decay.best_run_id, third.history.decay.status) == (run_id(first), "critical")
    assert "Against the best earlier baseline" in third.to_markdown()
    against_first = cli("diff", run_id(first), "out.json")
    assert (against_first.returncode, "-16.5%" in against_first.stdout) == (1, True)

    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    listing = subprocess.check_output(
        ["git", "ls-files", "-o", "--exclude-standard", ".whatifd"], cwd=tmp_path
    )
    records = [tmp_path / name for name in listing.decode().split()]
    assert len(records) == 3
    assert not any("private" in path.read_text() for path in records)


def test_a_new_judge_scores_the_stored_outputs_again_or_gives_no_verdict(fork, tmp_path):
    halved = {"score_fn": "python:scores:halved"}
    fork(0.85)
    rejudged = fork(0.85, scorer=halved)
    assert (rejudged.verdict_state, rejudged.history.comparison.rejudged) == ("ship", True)
    assert (rejudged.history.comparison.suite.before, rejudged.history.comparison.suite.delta) == (0.425, 0)
    for path in (tmp_path / ".whatifd/evidence").iterdir():
        path.unlink()
    without_outputs = fork(0.5)
    assert without_outputs.verdict_state == "inconclusive"
    assert "another judge" in without_outputs.summary


def test_each_metric_is_compared_and_new_weights_are_no_gain(fork, cli):
    def metrics(weight):
        steady = {"name": "steady", "score_fn": "python:scores:blind", "weight": weight}
        return {"metrics": [{"name": "parts", "score_fn": "python:scores:parts", "gate": True}, steady]}

    first = fork(0.85, scorer=metrics(1))
    reweighted = fork(0.85, scorer=metrics(20))
    assert (reweighted.verdict_state, reweighted.history.comparison.suite.delta) == ("ship", 0)
    worse = fork(0.45, scorer=metrics(20))
    deltas = {metric.name: metric.delta for metric in worse.history.comparison.metrics}
    assert deltas == {"parts.facts": -0.4, "parts.tone": 0, "steady": 0}
    assert (worse.verdict_state, worse.history.comparison.suite.status) == ("dont_ship", "clean")
    assert cli("diff", run_id(reweighted), run_id(worse)).returncode == 1
    assert cli("diff", run_id(first), run_id(worse)).returncode == 2


def test_a_missing_pin_stops_the_run_before_any_call(fork):
    with Anthropic() as api:
        result = fork(0.85, scorer={}, history={"strategy": "pinned"}, env=api.env)
    assert (result.returncode, api.requests) == (2, [])
    assert "has no pin" in result.stderr


def test_a_partial_run_is_no_baseline(fork):
    fork(0.85, "--trace", "g1")
    assert "no_baseline" in severities(fork(0.85))


def test_a_judge_known_to_miss_damage_cannot_ship(fork, whatifd):
    blind = {"score_fn": "python:scores:blind"}
    unchecked = fork(0.85, scorer=blind)
    assert (unchecked.verdict_state, unchecked.methodology.judge.planted_damage) == ("ship", "not measured")
    assert whatifd("judge-check").returncode == 1
    checked = fork(0.85, scorer=blind)
    assert (checked.verdict_state, severities(checked)["judge_misses_damage"]) == (
        "inconclusive",
        "blocks_ship",
    )
    assert "0% [0%, 10%] of 30 empty answers" in checked.methodology.judge.planted_damage
