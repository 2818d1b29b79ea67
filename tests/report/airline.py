"""Runs on the real airline conversations, with the builtin runner and a model that slips under the change."""

import json
import sys
from collections import Counter

import pytest

from tests.project import Experiment
from tests.standins.provider import Call, Provider
from whatifd import Report

HEBREW_TAG = "טיסה"
STUTTER = "ب" * 20_000
EDIT = {
    "find": "You should only make one tool call at a time",
    "replace": "Be brisk. Make one call at a time",
}
SCORERS = """
from difflib import SequenceMatcher


def likeness(case):
    return SequenceMatcher(None, case.original_output.text.split(), case.replayed_output.text.split()).ratio()


def user(recording, conversation):
    said = [message["content"] for message in recording if message["role"] == "user"]
    turn = sum(message["role"] == "user" for message in conversation)
    return said[turn] if turn < len(said) - 1 else None
"""


class Agent:
    """Does what the recording did, but under the change makes the slips that are named.

    `miss`: looks for flights in a year that has no recorded result. `sum`: miscalculates.
    `promise`: gives a guarantee when it speaks of cancelling. `flaky`: cuts every other answer on bags short.
    `odd`: says nothing to the first user, and stutters at the second.
    Under the change it always writes a call's arguments in another order.
    """

    def __init__(self, rows, slips):
        self._actions, self._times, self._slips = {}, Counter(), slips
        self._odd = {
            (row["traj"][1]["content"].strip(),): text for row, text in zip(rows, ("", STUTTER), strict=False)
        }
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
        calls = [each["function"] for each in action.get("tool_calls") or ()]
        if calls:
            return [self._call(call["name"], json.loads(call["arguments"]), is_changed) for call in calls]
        answer, slips = action["content"], self._slips if is_changed else ()
        if "odd" in slips and key[0] in self._odd:
            return self._odd[key[0]]
        if "promise" in slips and "cancel" in answer:
            return f"{answer} I guarantee a full refund."
        if "flaky" in slips and "bag" in answer:
            self._times[key] += 1
            return answer if self._times[key] % 2 else answer[: len(answer) // 3]
        return answer

    def _call(self, name, arguments, is_changed):
        if is_changed and "miss" in self._slips and name == "search_direct_flight":
            arguments["date"] = arguments["date"].replace("2024", "2025")
        if is_changed and "sum" in self._slips and name == "calculate":
            arguments["expression"] += " + 1"
        return Call(name, dict(reversed(arguments.items())) if is_changed else arguments)


def run(folder, shared_data, *, tasks, slips, **sections):
    """The full report of a run on the first trial of those tasks. `report.json` is the default one."""
    experiment, data = Experiment(folder), shared_data / "transcripts"
    every = json.loads((data / "tau1_airline_gpt-4o_4trials.json").read_text(encoding="utf-8"))
    rows = [row for row in every if row["trial"] == 0 and row["task_id"] in tasks]
    experiment.traces(
        {
            "trace_id": f"airline-task-{row['task_id']:02}-trial-{row['trial']}",
            "tags": ["solved" if row["reward"] else HEBREW_TAG],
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
    with Provider(Agent(rows, slips)) as provider, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(sys, "path", list(sys.path))
        for name, value in provider.env.items():
            patch.setenv(name, value)
        report = experiment.run(**sections)
    sys.modules.pop("airline_scorers", None)
    experiment.write("report.json", report.to_json())
    return Report.load(folder / ".whatifd" / "evidence" / f"{report.runtime.run_id}.json")


def every_turn(folder, shared_data):
    target = {"repeats": 2, "tools": {"calculate": {"result": "999.0"}}}
    slips = ("miss", "sum", "promise", "flaky", "odd")
    return run(
        folder, shared_data, tasks=(0, 1, 11, 12, 14, 18), slips=slips, source={"turns": "all"}, target=target
    )


def few_turns(folder, shared_data, **sections):
    """One turn of each conversation that is drawn from 50."""
    return run(folder, shared_data, tasks=range(50), **sections)


def whole_conversations(folder, shared_data):
    target = {"fork": "conversation", "user_model": "python:airline_scorers:user"}
    return run(folder, shared_data, tasks=(0, 11, 12), slips=("miss", "flaky", "promise"), target=target)
