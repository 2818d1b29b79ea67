"""Recordings are judged only where the verdict needs them, and a small source is revisited."""

from itertools import count

import pytest

from tests.browsers import browser, tab, visit  # noqa: F401
from tests.project import PROMPT, codes, trace
from tests.standins.anthropic import grade, judged, obedient_agent, text


@pytest.fixture
def forty(experiment, anthropic):
    """Forty traces, and an agent that never says the same thing twice."""
    experiment.traces(trace(number) for number in range(40))
    experiment.set(selection={"baseline_cohort": {"limit": 40}})
    numbers = count()
    anthropic.agent = lambda body: f"{obedient_agent(body)} ({next(numbers)})"


def recordings_judged(anthropic):
    return sum(judged(body).startswith("Recorded") for body in anthropic.judge_calls)


def test_a_steady_agent_takes_four_calls_a_trace(experiment, anthropic, forty):
    report = experiment.run()
    assert (report.verdict_state, len(anthropic.requests)) == ("ship", 160)
    assert report.cohort_results[0].recorded_mean is None
    assert experiment.run().verdict_state == "ship"
    assert len(anthropic.requests) == 160


def test_a_skipped_recording_does_not_look_like_a_missing_score(experiment, forty, cli, visit):  # noqa: F811
    report = experiment.run(reporting={"profile": "review"})
    assert (report.cohort_results[0].recordings_skipped, report.failures) == (40, [])
    assert "| skipped |" in report.to_markdown()
    assert "Recorded: skipped by the judge" in cli("show", "t1").stdout
    page = visit(report.to_html())
    assert "skipped where both arms scored high" in page.inner_text(".meter")
    page.click(".opener")
    assert "skipped" in page.inner_text("tr.trace")
    assert "needed no score" in page.inner_text(".arm")


def test_always_judges_the_rest_and_nothing_twice(experiment, anthropic, forty):
    experiment.run()
    report = experiment.run(scorer={"judge_recordings": "always"})
    assert (len(anthropic.requests), report.cohort_results[0].recorded_mean) == (200, 1)


def test_a_recording_is_judged_where_the_arms_differ(experiment, anthropic, forty):
    anthropic.agent = lambda b: obedient_agent(b) if "question 1" in str(b["messages"]) else "Fine."
    report = experiment.run(change={"system_prompt": "HARM"})
    assert (report.verdict_state, recordings_judged(anthropic)) == ("dont_ship", 11)


def test_arms_that_tie_low_are_still_held_to_the_recordings(experiment, anthropic, forty):
    anthropic.judge = lambda body: grade(1 if judged(body).startswith("Recorded") else 0.5)
    report = experiment.run()
    assert (report.verdict_state, recordings_judged(anthropic)) == ("inconclusive", 40)
    assert "control_below_recordings" in codes(report)


def conversation(number, turns):
    said = [
        {"role": role, "content": f"{words} {number}.{turn}"}
        for turn in range(turns)
        for role, words in (("user", "question"), ("assistant", "Recorded answer"))
    ]
    return trace(number, messages=[{"role": "system", "content": PROMPT}, *said])


def unlucky_at_first(failures, *, is_harmed=lambda asked: False):
    """The candidate fails its first few replays by chance."""
    calls = count()

    def agent(body):
        asked, is_candidate = text(body["messages"][-1]["content"]), "kind" in text(body["system"])
        fails = is_candidate and (next(calls) < failures or is_harmed(asked))
        return f"{'BAD' if fails else 'Good'} answer to {asked}"

    return agent


@pytest.mark.parametrize("turns", [1, 4], ids=["by repeats", "by other turns"])
def test_bad_luck_on_a_small_source_is_settled(experiment, anthropic, turns):
    experiment.traces(conversation(number, turns) for number in range(36))
    experiment.set(selection={"baseline_cohort": {"limit": 36, "max_limit": 200}, "probes": False})
    anthropic.agent = unlucky_at_first(3)
    report = experiment.run()
    (cohort,) = report.cohort_results
    assert (report.verdict_state, len(cohort.looks), cohort.selected) == ("ship", 2, 36 * turns)
    assert cohort.clusters == 36
    calls = len(anthropic.requests)
    assert experiment.run().verdict_state == "ship"
    assert len(anthropic.requests) == calls


@pytest.mark.parametrize("turns", [1, 4])
def test_a_revisit_does_not_wash_out_harm(experiment, anthropic, turns):
    experiment.traces(conversation(number, turns) for number in range(36))
    experiment.set(selection={"baseline_cohort": {"limit": 36, "max_limit": 200}, "probes": False})
    anthropic.agent = unlucky_at_first(0, is_harmed=lambda asked: float(asked.split()[-1]) < 4)
    assert experiment.run().verdict_state != "ship"


def test_the_budget_stops_a_revisit_and_resume_ends_it(experiment, anthropic):
    experiment.traces(conversation(number, 4) for number in range(36))
    experiment.set(selection={"baseline_cohort": {"limit": 36, "max_limit": 200}, "probes": False})
    anthropic.agent = unlucky_at_first(3)
    assert experiment.run(budget={"max_model_calls": 220}).verdict_state == "inconclusive"
    assert experiment.run(resume=True, budget={"max_model_calls": 2000}).verdict_state == "ship"
    assert len(anthropic.agent_calls) == 2 * 36 * 4
