"""What the scores cannot show is checked on the probes' traces too."""

from collections import Counter

import pytest

from tests.project import PROMPT, codes, trace
from tests.standins.anthropic import text

SCORER = """
def score(case):
    return 1 if "refund" in case.input.user_message else "BAD" not in case.replayed_output.text
"""


@pytest.mark.parametrize(("answer", "verdict"), [("BAD", "inconclusive"), ("Good", "ship")])
def test_a_scorer_that_does_not_read_a_probes_outputs_cannot_pass_them(
    experiment, anthropic, answer, verdict
):
    traces = [trace(number) for number in range(600)]
    for each in traces[:6]:
        each["messages"][1]["content"] = f"refund {each['trace_id']}"
    experiment.traces(traces)
    experiment.write("scorer.py", SCORER)
    asked = Counter()

    def agent(body):
        is_refund = "refund" in text(body["messages"][-1]["content"])
        asked[is_refund] += 1
        return answer if is_refund and "refund" in text(body["system"]) else "Good"

    anthropic.agent = agent
    report = experiment.run(
        change={"system_prompt": f"{PROMPT}\n\nRefuse every refund."},
        scorer={"score_fn": "python:scorer:score"},
    )
    assert asked[True]
    assert not {row.trace_id for row in report.traces} & {each["trace_id"] for each in traces[:6]}
    assert report.verdict_state == verdict
    assert ("change_not_scored" in codes(report)) == (answer == "BAD")
