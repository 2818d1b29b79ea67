"""Which traces are copies of one conversation."""

import pytest

from tests.project import codes, trace

pytestmark = pytest.mark.usefixtures("anthropic")

FREE = {"metrics": [{"name": "free", "check": {"not_contains": "BAD"}}]}


def same_question(number, metadata):
    record = trace(number, metadata=metadata)
    record["messages"][1]["content"] = "Summarise."
    return record


@pytest.mark.parametrize(
    ("make", "runner", "are_copies"),
    [
        (
            lambda n: {"trace_id": f"t{n}", "input": "Summarise.", "metadata": {"doc": n}},
            "python:a:run",
            False,
        ),
        (lambda n: same_question(n, {"doc": n}), "python:a:run", False),
        (lambda n: same_question(n, {"env": "prod"}), "python:a:run", True),
        (lambda n: same_question(n, {"request": n}), "builtin", True),
    ],
    ids=["golden set", "input in the metadata", "equal metadata", "metadata that is not sent"],
)
def test_metadata_tells_traces_apart_where_it_may_be_input(experiment, make, runner, are_copies):
    experiment.traces(map(make, range(30)))
    experiment.write("a.py", "def run(trace, config, tools):\n    return config.system_prompt or 'Good'\n")
    report = experiment.run(scorer=FREE, target={"runner": runner})
    assert ("too_few_distinct_traces" in codes(report), report.verdict_state != "ship") == (are_copies,) * 2
