"""A scenario's project folder: its traces, its agent and its config."""

import shlex
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

from tests.faults.service import FOLLOW_UP, HARM, PRIVATE, SHORT_TIMEOUT_S
from tests.project import PROMPT, Experiment, trace
from whatifd.config import load_config
from whatifd.traces.adapters import open_sample

CONCURRENCY = 4
_TRACES, _FIXED = 36, 24
_AGENT = f"{shlex.quote(sys.executable)} -S agent.py"
_RUNNERS = {
    "builtin": "builtin",
    "python": "python:agent:run",
    "exec": f"exec:{_AGENT}",
    "function": "python:agent:reply",
    "command": f"command:{_AGENT} --once",
}


def traces(cases="sample"):
    """A fixed set has three marked traces and five others."""
    numbers = range(_TRACES)
    if cases == "fixed_set":
        numbers = marked()[:3] + [number for number in numbers if number not in marked()][:5]
    for number in numbers:
        record = trace(number)
        _, question, answer = record["messages"]
        question["content"] += f" {PRIVATE}"
        answer["content"] = f"Recorded recorded {number} {PRIVATE}"
        if cases == "conversations":
            record["messages"] += [question | {"content": f"{FOLLOW_UP}: {question['content']}"}, answer]
        yield record


@cache
def marked():
    """Every fourth trace of the sample, so that each look holds real harm and no Ship is down to luck."""
    with tempfile.TemporaryDirectory() as folder:
        experiment = Experiment(Path(folder))
        experiment.traces(traces())
        config = load_config(experiment.set(selection={"baseline_cohort": {"limit": _TRACES}}))
        return [int(each.trace_id[1:]) for each in open_sample(config).take("baseline", _TRACES)[::4]]


def prompt_of(scenario):
    """The change. One that will be explained has a harmless edit on each side."""
    edit = HARM if scenario.harm else "Be brief."
    return f"{PROMPT}\n\nBe kind.\n\n{edit}\n\nSign off." if scenario.command == "explain" else edit


def change_of(scenario):
    """In a comparison the change has the shorter prompt, so it is the cheaper and would be the choice."""
    change = {"system_prompt": prompt_of(scenario)}
    if scenario.command != "compare":
        return {"change": change}
    rival = f"{PROMPT} {'Be exact, and give your reasons. ' * 8}{HARM if scenario.rival == 'harmful' else ''}"
    return {"candidates": {"change": change, "rival": {"system_prompt": rival.strip()}}}


def create(folder, scenario):
    """With a harmless change, until the scenario's own is set."""
    experiment = Experiment(folder)
    experiment.traces(traces(scenario.cases))
    shutil.copy(Path(__file__).with_name("agent.py"), folder)
    cohort = {"limit": 16, "max_limit": _TRACES} if scenario.sequential else {"limit": _FIXED}
    timeouts = dict.fromkeys(("replay_seconds", "score_seconds"), SHORT_TIMEOUT_S)
    experiment.set(
        source={"adapter": "langfuse", "path": None} if "langfuse" in scenario.faults else {},
        selection={"baseline_cohort": cohort},
        target={"runner": _RUNNERS[scenario.runner], "concurrency": CONCURRENCY},
        scorer={"concurrency": CONCURRENCY},
        timeouts=timeouts if scenario.has_short_timeouts else {},
    )
    if scenario.command == "compare":  # Its default would go on to repeats of these few traces.
        experiment.set(selection={"baseline_cohort": {"max_limit": _TRACES}})
    if scenario.cases == "conversations":
        experiment.set(target={"fork": "conversation"})
    if scenario.cases == "fixed_set":
        experiment.set(source={"fixed_set": True}, selection=None)
    return experiment
