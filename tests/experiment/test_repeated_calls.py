from tests.project import codes, finding, trace
from tests.standins.anthropic import text, tool_use


def test_a_repeated_call_is_not_said_to_lack_a_result(experiment, anthropic):
    def agent(body):
        number, due = (
            int(text(body["messages"][0]["content"]).split()[-1]),
            1 + ("kind" in text(body["system"])),
        )
        return [tool_use("lookup", {"order": number})] if len(body["messages"]) // 2 < due else "Good"

    anthropic.agent = agent
    experiment.traces(trace(n, tool=True) for n in range(20))
    report = experiment.run(scorer={"metrics": [{"name": "free", "check": {"not_contains": "BAD"}}]})
    note = finding(report, "tool_results_reused")
    assert "in the candidate 20 repeated (lookup)" in note.message and "ignore_args" not in note.fix
    assert "tools_not_from_recording" not in codes(report)
