"""Harm to one slice blocks in `diff`."""

import pytest

from tests.project import trace
from whatifd.config import load_config
from whatifd.diff.run import run_diff


def compare(experiment, column, cell, broken, **decision):
    for name, worst in (("a.csv", 0), ("b.csv", broken)):
        rows = (f"i{n},{int(n >= worst)},{cell if n < 10 else 'other'}\n" for n in range(250))
        experiment.write(name, f"item_id,score,{column}\n{''.join(rows)}")
    experiment.set(decision=decision)
    return run_diff("a.csv", "b.csv", load_config(experiment.path))


@pytest.mark.parametrize(
    ("column", "cell"), [("tags", "refund"), ("Tag", "eu; refund"), ("tags", "\"['eu', 'refund']\"")]
)
def test_a_tag_that_is_broken_throughout(experiment, column, cell):
    report = compare(experiment, column, cell, 10)
    assert report.verdict_state == "dont_ship"
    assert "tag:refund" in [each.name for each in report.cohort_results[0].slices if each.harmed]
    assert compare(experiment, column, cell, 1).verdict_state == "ship"


def test_a_column_that_the_slice_key_names_blocks_and_its_values_stay_hidden(experiment):
    report = compare(experiment, "customer", "Acme", 10, slice_key="customer")
    assert (report.verdict_state, "Acme" in report.to_json()) == ("dont_ship", False)


def test_two_runs_keep_their_slices(experiment, anthropic):
    experiment.traces(
        trace(n, tags=["refund"] if n < 3 else [], metadata={"plan": "Gold"}) for n in range(80)
    )
    experiment.write(
        "agent.py",
        "def run(trace, config, tools):\n"
        "    return 'BAD' if 'HARM' in config.system_prompt and int(trace.trace_id[1:]) < 3 else 'Good'\n",
    )
    experiment.set(
        target={"runner": "python:agent:run", "concurrency": 1},
        selection={"baseline_cohort": {"limit": 80}},
        scorer={"metrics": [{"name": "fine", "check": {"not_contains": "BAD"}}]},
        decision={"slice_key": "plan"},
    )
    good, bad = experiment.run(), experiment.run(change={"system_prompt": "HARM"})
    assert (good.verdict_state, bad.verdict_state) == ("ship", "dont_ship")
    report = run_diff(good.runtime.run_id, bad.runtime.run_id, load_config(experiment.path))
    assert (report.verdict_state, report.decision_findings[0].code) == ("inconclusive", "slice_suspect")
    assert not any("Gold" in path.read_text() for path in experiment.folder.glob(".whatifd/runs/**/*.json"))


def test_bare_reports_keep_their_slices(experiment):
    for name, broken in (("good.json", 0), ("bad.json", 10)):
        experiment.write(
            name, compare(experiment, "customer", "Acme", broken, slice_key="customer").to_json()
        )
    config = load_config(experiment.path)
    assert run_diff("good.json", "bad.json", config).decision_findings[0].code == "slice_harmed"
    assert run_diff("good.json", "good.json", config).verdict_state == "ship"
