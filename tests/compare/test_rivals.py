"""Rivals share a control, and nothing of one may stand in for another's."""

import pytest

from tests.compare.test_command import AGENT, project  # noqa: F401
from tests.project import PROMPT, trace
from tests.slips.project import Project
from tests.standins.anthropic import error, text
from whatifd import run_comparison

OWN_PROMPT = AGENT.replace("config.model", f'"claude-small", "system": "{PROMPT}"')
FUNCTION = OWN_PROMPT.replace("trace_input, config, tool_cache", "message").replace(
    "trace_input.user_message", "message"
)


@pytest.fixture
def repository(project, anthropic):  # noqa: F811
    """Commits the files and the config. The agent reads prompt.md, and HARM spoils a fifth of its answers."""

    def agent(body):
        number = int(text(body["messages"][-1]["content"]).split()[-1])
        return "BAD" if "HARM" in text(body["system"]) and number % 5 == 0 else "Good"

    def commit(**sections):
        git = Project(project.folder, command=None)
        project.traces(map(trace, range(45)))
        reads = (
            'config.model or "claude-haiku-4-5", "system": config.system_prompt or open("prompt.md").read()'
        )
        project.write("agent.py", AGENT.replace("config.model", reads))
        project.write("prompt.md", PROMPT)
        path = project.set(target={"runner": "python:agent:run", "concurrency": 2}, **sections)
        git.commit()
        return path

    anthropic.agent = agent
    return commit


def test_a_candidates_file_at_the_base_commit_is_not_the_control(project, repository):  # noqa: F811
    project.write("terse.md", "HARM, and be terse.")
    path = repository(control={"ref": "main"})
    project.write("terse.md", "HARM, and be very terse.")
    report = run_comparison(path, prompts=["terse.md"])
    assert (report.choice, {case.today.score for case in report.traces}) == (None, {1}), str(report)


def test_an_edit_to_the_agents_prompt_file_counts_against_a_rival_too(project, repository):  # noqa: F811
    path = repository(
        candidates={"edited": {"system_prompt_file": "prompt.md"}, "small": {"model": "claude-small"}}
    )
    project.write("prompt.md", f"{PROMPT} HARM")
    report = run_comparison(path)
    assert (report.choice, {case.today.score for case in report.traces}) == (None, {1}), str(report)


def test_edits_to_a_prompt_that_is_seldom_recorded_are_each_replayed(project):  # noqa: F811
    traces = [trace(number) for number in range(45)]
    for each in traces[3:]:
        del each["messages"][0]
    project.traces(traces)
    project.write("agent.py", FUNCTION)
    candidates = {word: {"prompt_edits": [{"find": "helpful", "replace": word}]} for word in ("kind", "HARM")}
    path = project.set(target={"runner": "python:agent:run"})
    report = run_comparison(path, candidates=candidates, settle_all=True)
    assert {case.candidates["HARM"].score for case in report.traces if "HARM" in case.candidates} == {0}
    assert report.choice == "kind"


def test_running_again_does_not_thin_out_a_candidates_errors(project, anthropic):  # noqa: F811
    calls = []

    def agent(body):
        calls.append(body["model"])
        is_due = body["model"] == "claude-small" and calls.count("claude-small") % 9 == 0
        return error(400) if is_due else "Good"

    anthropic.agent = agent
    path = project.set(scorer={"cache_mode": "auto"})
    reports = [run_comparison(path, models=["claude-small"]) for _ in range(3)]
    assert [report.choice for report in reports] == [None] * 3
    assert all(report.candidates[0].mean_delta < -0.08 for report in reports)
