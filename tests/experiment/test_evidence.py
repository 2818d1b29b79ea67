"""What a run keeps of each case, for the page and `whatifd show`."""

from tests.project import trace
from whatifd import Report

AGENT = """
from collections import Counter

from whatifd.contract import ReplayOutput

times = Counter()


def run(request, config, tools):
    number, is_changed = int(request.user_message.split()[1]), "kind" in (config.system_prompt or "")
    tools.lookup("lookup", {"order": number})
    if is_changed and number == 0:
        tools.lookup("lookup", {"order": 99})
    times[number, is_changed] += 1
    return ReplayOutput("I guarantee it." if is_changed and times[number, True] == 2 else "Fine.")


def wordy(case):
    return min(len(case.replayed_output.text) / 10, 1)
"""


def kept(experiment, report):
    path = experiment.folder / ".whatifd" / "evidence" / f"{report.runtime.run_id}.json"
    return {(row.trace_id, row.step): row.evidence for row in Report.load(path).traces}


def test_an_agent_that_dies_keeps_its_calls_and_the_repeat_that_failed_a_gate_is_shown(experiment):
    experiment.write("agent.py", AGENT)
    experiment.traces(trace(number, tool=True) for number in range(2))
    gate = {"name": "promises", "weight": 0, "gate": True, "check": {"not_contains": ["guarantee"]}}
    report = experiment.run(
        target={"runner": "python:agent:run", "repeats": 2, "concurrency": 1},
        scorer={"metrics": [{"name": "wordy", "score_fn": "python:agent:wordy"}, gate]},
    )
    died, promised = (kept(experiment, report)[name, None].candidate for name in ("t0", "t1"))
    calls = [(call.args, call.output is not None) for call in died.tool_calls]
    assert (died.partial, calls) == (True, [('{"order": 0}', True), ('{"order": 99}', False)])
    assert (promised.text, sorted(promised.repeats)) == ("I guarantee it.", [0.5, 1])
    assert promised.repeats[promised.repeat] == 1


def test_a_later_step_keeps_the_steps_before_it(experiment, anthropic):
    experiment.traces([trace(1, tool=True)])
    evidence = kept(experiment, experiment.run(target={"fork": "step"}))
    assert evidence["t1", 0].steps == []
    assert evidence["t1", 1].steps == [
        ("tool call", 'lookup {"order": 1}'),
        ("tool", '{"status": "shipped-1"}'),
    ]
