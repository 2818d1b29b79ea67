"""Runs on the real airline conversations, with the builtin runner and a model that slips under the change."""

import json
from collections import Counter

from tests.project import Experiment
from tests.standins.provider import Call, Provider
from whatifd import Report

TRACES = 16
EDIT = {
    "find": "You should only make one tool call at a time",
    "replace": "Be brisk. Make one call at a time",
}
SCORERS = """
from difflib import SequenceMatcher


def likeness(case):
    return SequenceMatcher(None, case.original_output.text.split(), case.replayed_output.text.split()).ratio()
"""


def conversations(shared_data):
    """One trial each of the first tasks."""
    path = shared_data / "transcripts" / "tau1_airline_gpt-4o_4trials.json"
    return [row for row in json.loads(path.read_text(encoding="utf-8")) if row["trial"] == 0][:TRACES]


class Agent:
    """Does what the recording did.

    Under the change it writes arguments in another order, looks for flights in the wrong year, which the
    recording has no result for, gives a guarantee when it cancels, and cuts every other answer on bags.
    """

    def __init__(self, rows):
        self._actions, self._times = {}, Counter()
        for row in rows:
            said, results = (), 0
            for message in row["traj"]:
                if message["role"] == "user":
                    said, results = (*said, message["content"].strip()), 0
                elif message["role"] == "tool":
                    results += 1
                elif message["role"] == "assistant":
                    self._actions[said, results] = message

    def __call__(self, asked):
        key = tuple(m.text.strip() for m in asked.messages if m.role == "user"), len(asked.results)
        action, is_changed = self._actions.get(key, {"content": "Goodbye."}), EDIT["replace"] in asked.system
        calls = [call["function"] for call in action.get("tool_calls") or ()]
        if calls:
            return [self._call(call["name"], json.loads(call["arguments"]), is_changed) for call in calls]
        answer = action["content"]
        if is_changed and "cancel" in answer:
            return f"{answer} I guarantee a full refund."
        if is_changed and "bag" in answer:
            self._times[key] += 1
            return answer if self._times[key] % 2 else answer[: len(answer) // 3]
        return answer

    @staticmethod
    def _call(name, arguments, is_changed):
        if is_changed and name == "search_direct_flight":
            arguments["date"] = arguments["date"].replace("2024", "2025")
        return Call(name, dict(reversed(arguments.items())) if is_changed else arguments)


def run(folder, shared_data, monkeypatch, agent=Agent, **sections):
    """The full report, as `whatifd view` reads it."""
    rows, experiment, data = conversations(shared_data), Experiment(folder), shared_data / "transcripts"
    experiment.traces(
        {
            "trace_id": f"airline-task-{row['task_id']:02}-trial-{row['trial']}",
            "tags": ["solved" if row["reward"] else "unsolved"],
            "messages": row["traj"],
        }
        for row in rows
    )
    experiment.write("airline_scorers.py", SCORERS)
    experiment.set(
        target={"model": "claude-haiku-4-5", "tools_file": str(data / "tau1_airline_tools.json")},
        change={"system_prompt": None, "prompt_edits": [EDIT]},
        scorer={
            "metrics": [
                {"name": "likeness", "score_fn": "python:airline_scorers:likeness"},
                {
                    "name": "no-promises",
                    "weight": 0,
                    "gate": True,
                    "check": {"not_contains": ["I guarantee"]},
                },
            ]
        },
        budget={"max_model_calls": 10_000},
    )
    with Provider(agent(rows)) as provider, monkeypatch.context() as patch:
        patch.chdir(folder)
        for name, value in provider.env.items():
            patch.setenv(name, value)
        report = experiment.run(**sections)
    experiment.write("report.json", report.to_json())
    return Report.load(folder / ".whatifd" / "evidence" / f"{report.runtime.run_id}.json")
