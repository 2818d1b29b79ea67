"""The revisit of a small source, where it meets history, other controls and earlier reports."""

from collections import Counter

import pytest

from tests.experiment.test_fewer_calls import conversation, unlucky_at_first
from tests.project import codes
from tests.standins.anthropic import text

TRACES = 36


@pytest.fixture
def mixed(experiment):
    """A third of the traces have four turns, and the others one."""
    experiment.traces(conversation(number, 4 if number < 12 else 1) for number in range(TRACES))
    experiment.set(
        selection={"baseline_cohort": {"limit": TRACES, "max_limit": 200}, "probes": False},
        scorer={"cache_mode": "off"},
    )


def number_of(asked):
    return int(float(asked.split()[-1]))


def test_long_traces_keep_their_weight_against_a_baseline_run(experiment, anthropic, mixed):
    assert experiment.run(control={"mode": "baseline"}).verdict_state == "ship"
    anthropic.agent = unlucky_at_first(0, is_harmed=lambda asked: number_of(asked) < 3)
    report = experiment.run(change={"system_prompt": "Be kind."})
    (cohort,) = report.cohort_results
    assert (len(cohort.looks), cohort.mean_delta) == (2, pytest.approx(-3 / TRACES))
    assert (len(report.traces), report.verdict_state) == (TRACES, "inconclusive")


def test_further_turns_are_no_edit_to_the_cases(experiment, anthropic, mixed):
    first = experiment.run()
    anthropic.agent = unlucky_at_first(3)
    second = experiment.run()
    assert len(second.traces) > len(first.traces)
    assert second.history.comparison.changes["cases"] == second.history.comparison.changes["data"] == "same"


def test_a_new_judge_does_not_hold_a_run_to_a_revisits_worst_repeats(experiment, anthropic, mixed):
    seen, unlucky = Counter(), unlucky_at_first(3)

    def agent(body):
        asked = text(body["messages"][-1]["content"])
        seen[asked] += "kind" in text(body["system"])
        is_late_slip = asked == "question 35.0" and "kind" in text(body["system"]) and seen[asked] == 3
        return "BAD" if is_late_slip else unlucky(body)

    anthropic.agent = agent
    experiment.traces(conversation(number, 4 if number < 30 else 1) for number in range(TRACES))
    assert experiment.run(target={"concurrency": 1}).verdict_state == "ship"
    anthropic.agent = unlucky_at_first(0)
    report = experiment.run(control={"mode": "baseline"}, scorer={"rubric_text": "Is it kind?"})
    (row,) = (row for row in report.traces if row.trace_id == "t35")
    assert (seen["question 35.0"], row.control) == (4, 1)


def test_repeats_do_not_thin_out_the_answers_that_no_scorer_read(experiment, anthropic, mixed):
    seen = Counter()

    def agent(body):
        asked = text(body["messages"][-1]["content"])
        seen[asked] += 1
        if number_of(asked) > 32 and seen[asked] == 1:
            return ""
        return "Rude." if number_of(asked) < 6 else asked.replace("question", "Recorded answer")

    anthropic.agent = agent
    experiment.traces(conversation(number, 1) for number in range(TRACES))
    experiment.write("scorer.py", "def score(case):\n    return not case.replayed_output.tool_spans\n")
    report = experiment.run(control={"mode": "recorded"}, scorer={"score_fn": "python:scorer:score"})
    assert (len(report.cohort_results[0].looks), report.verdict_state) == (2, "inconclusive")
    assert "change_not_scored" in codes(report)
