"""The 200 tau-bench airline transcripts, each played to its end by an agent that repeats it."""

import json

from tests.standins.anthropic import text, tool_use


def test_every_transcript_replays_to_its_end_with_no_simulated_turn(experiment, anthropic, shared_data):
    folder = shared_data / "transcripts"
    rows = json.loads((folder / "tau1_airline_gpt-4o_4trials.json").read_text(encoding="utf-8"))

    def repeat(body):
        """Trials of one task may begin alike, so each prompt is cut down to its transcript's number."""
        replies = [m for m in rows[int(text(body["system"]).split()[1])]["traj"] if m["role"] == "assistant"]
        step = sum(message["role"] == "assistant" for message in body["messages"])
        reply = replies[step] if step < len(replies) else {"content": "Goodbye."}
        calls = [call["function"] for call in reply.get("tool_calls") or ()]
        said = [{"type": "text", "text": reply["content"]}] if reply["content"] else []
        return said + [tool_use(call["name"], json.loads(call["arguments"])) for call in calls]

    anthropic.agent = repeat
    experiment.traces(
        {
            "trace_id": str(number),
            "session_id": str(row["task_id"]),
            "messages": [{"role": "system", "content": f"Transcript {number} ."}, *row["traj"][1:]],
        }
        for number, row in enumerate(rows)
    )
    check = {"tool_agreement": "arguments", "not_contains": "BAD"}
    report = experiment.run(
        target={
            "fork": "conversation",
            "model": "claude-haiku-4-5",
            "tools_file": str(folder / "tau1_airline_tools.json"),
            "max_steps": 40,
        },
        control={"mode": "recorded"},
        selection={"baseline_cohort": {"limit": 200}, "probes": False},
        change={"system_prompt": None, "prompt_edits": [{"find": "Transcript", "replace": "Recording"}]},
        scorer={"metrics": [{"name": "calls", "check": check}]},
        budget={"max_model_calls": 10_000},
    )
    (cohort,), candidate = report.cohort_results, report.arms[-1]
    assert (report.verdict_state, cohort.scored, cohort.candidate_mean, report.failures) == (
        "ship",
        200,
        1,
        [],
    )
    roles = [[message["role"] for message in row["traj"]] for row in rows]
    answered = sum(each[:-1].count("user") for each in roles)
    assert (round(200 * candidate.mean_turns), candidate.simulated_turn_share) == (answered, 0)
    assert len(anthropic.requests) == sum(each.count("assistant") + (each[-1] == "tool") for each in roles)
    assert {how for counts in candidate.tool_use.values() for how in counts} == {"recorded"}
