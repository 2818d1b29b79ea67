"""The 200 tau-bench airline transcripts, in the native format."""

import json

import pytest

from tests.transcripts import repeater


@pytest.fixture
def transcripts(experiment, shared_data):
    folder = shared_data / "transcripts"
    rows = json.loads((folder / "tau1_airline_gpt-4o_4trials.json").read_text(encoding="utf-8"))
    experiment.traces(
        {
            "trace_id": f"{row['task_id']}-{row['trial']}",
            "session_id": str(row["task_id"]),
            "messages": row["traj"],
        }
        for row in rows
    )
    experiment.set(
        target={"model": "claude-haiku-4-5", "tools_file": str(folder / "tau1_airline_tools.json")},
        selection={"baseline_cohort": {"limit": 200}},
        change={
            "system_prompt": None,
            "prompt_edits": [{"find": "airline agent", "replace": "airline's agent"}],
        },
        scorer={"metrics": [{"name": "calls", "check": {"tool_agreement": "arguments"}}]},
        budget={"max_model_calls": 10_000},
    )
    return [row["traj"] for row in rows]


def test_repeating_the_recorded_calls_never_misses(experiment, anthropic, transcripts):
    anthropic.agent = repeater(transcripts)
    report = experiment.run()
    (cohort,) = report.cohort_results
    assert (report.verdict_state, cohort.scored, cohort.clusters, report.failures) == ("ship", 200, 50, [])
    served = [counts for arm in report.arms for counts in arm.tool_use.values()]
    assert {how for counts in served for how in counts} == {"recorded"}
    assert sum(counts["recorded"] for counts in served) > 300
    assert cohort.candidate_mean > 0.95


def test_every_transcript_replays_step_by_step(experiment, anthropic, transcripts):
    anthropic.agent = repeater(transcripts)
    report = experiment.run(
        target={"fork": "step"}, control={"mode": "recorded"}, selection={"probes": False}
    )
    assert (len({row.trace_id for row in report.traces}), report.failures) == (200, [])
    assert len(anthropic.agent_calls) == report.cohort_results[0].scored > 300
    assert report.verdict_state == "ship"
