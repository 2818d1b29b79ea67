"""Retries, rate limits, wrong keys and budgets."""

import time
from collections import Counter
from itertools import count

import pytest

from tests.project import codes, trace
from tests.standins.anthropic import error, judged, obedient_agent, strict_judge, text
from whatifd import ConfigError
from whatifd.models.throttle import ATTEMPTS

pytestmark = pytest.mark.usefixtures("quick_retries")


def test_a_wrong_key_stops_the_run_at_once_and_is_named(experiment, anthropic, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-not-the-right-one")
    experiment.traces(trace(n) for n in range(200))
    selection = {"baseline_cohort": {"limit": 200}}
    report = experiment.run(selection=selection, target={"concurrency": 4}, scorer={"concurrency": 4})
    assert (report.verdict_state, codes(report)) == ("inconclusive", {"invalid_api_key"})
    assert "ANTHROPIC_API_KEY" in report.decision_findings[0].fix
    assert len(anthropic.requests) <= 16


def test_a_missing_key_costs_nothing(experiment, anthropic, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    report = experiment.run()
    assert (report.verdict_state, anthropic.requests) == ("inconclusive", [])
    assert "ANTHROPIC_API_KEY" in report.summary


@pytest.mark.parametrize(
    "failure", [error(429), error(529), error(500), None], ids=["429", "529", "500", "reset"]
)
def test_passing_failures_lose_nothing(experiment, anthropic, failure):
    seen = Counter()

    def flaky(answer):
        def reply(body):
            seen[str(body)] += 1
            return failure if seen[str(body)] <= 2 else answer(body)

        return reply

    anthropic.agent, anthropic.judge = flaky(obedient_agent), flaky(strict_judge)
    report = experiment.run()
    assert (report.verdict_state, report.failures) == ("ship", [])
    assert len(anthropic.requests) == 3 * report.spend.model_calls


def test_retry_after_is_honoured(experiment, anthropic):
    times = []

    def judge(body):
        times.append(time.monotonic())
        return error(429, retry_after=0.4) if len(times) == 1 else strict_judge(body)

    anthropic.judge = judge
    assert experiment.run(scorer={"concurrency": 1}).verdict_state == "ship"
    assert times[1] - times[0] >= 0.4


def test_concurrency_backs_off_to_what_the_service_takes(experiment, anthropic):
    experiment.traces(trace(n) for n in range(60))
    anthropic.agent = lambda body: error(429) if anthropic.in_flight > 6 else obedient_agent(body)
    anthropic.latency_s = 0.02
    check = {"metrics": [{"name": "free", "check": {"not_contains": "BAD"}}]}
    report = experiment.run(selection={"baseline_cohort": {"limit": 60}}, scorer=check)
    assert (report.verdict_state, report.failures) == ("ship", [])
    assert len(anthropic.requests) < 2.5 * 120


def test_a_call_that_always_fails_is_tried_a_finite_number_of_times(experiment, anthropic):
    anthropic.judge = lambda body: error(503) if judged(body) == "Recorded answer 3" else strict_judge(body)
    report = experiment.run(scorer={"judge_recordings": "always"})
    assert [(f.trace_id, f.kind, f.code) for f in report.failures] == [
        ("t3", "unknown", "service_unavailable")
    ]
    assert sum(judged(body) == "Recorded answer 3" for body in anthropic.judge_calls) == ATTEMPTS


@pytest.mark.parametrize("failure", [error(529), error(429, retry_after=0.01), error(429, retry_after=3600)])
def test_an_outage_ends_the_run_and_resume_completes_it(experiment, anthropic, failure):
    anthropic.judge = lambda body: failure
    report = experiment.run()
    assert report.verdict_state == "inconclusive"
    assert f"HTTP {failure.status}" in report.summary
    anthropic.judge = strict_judge
    assert experiment.run(resume=True).verdict_state == "ship"


def test_slow_replies_time_out(experiment, anthropic):
    def slow(answer, marker):
        return lambda body: time.sleep(3 * (marker in str(body))) or answer(body)

    anthropic.agent, anthropic.judge = (
        slow(obedient_agent, "question 13"),
        slow(strict_judge, "Recorded answer 14"),
    )
    experiment.traces(trace(n) for n in range(12, 16))
    experiment.set(scorer={"judge_recordings": "always"})
    report = experiment.run(timeouts={"replay_seconds": 1.5, "score_seconds": 1.5})
    assert {(f.trace_id, f.code) for f in report.failures} == {
        ("t13", "runner_timeout"),
        ("t14", "score_timeout"),
    }


def test_requests_that_the_change_makes_invalid_count_against_it(experiment, anthropic):
    anthropic.agent = lambda body: error(400, message="SECRET") if "kind" in text(body["system"]) else "Good"
    report = experiment.run()
    assert report.verdict_state == "dont_ship"
    assert "SECRET" not in report.to_json()


def test_concurrency_and_requests_per_minute_are_limits(experiment, anthropic):
    experiment.traces(trace(n) for n in range(5))
    anthropic.latency_s = 0.02
    experiment.run(target={"concurrency": 1}, scorer={"concurrency": 2})
    assert 2 <= anthropic.most_in_flight <= 3
    started = time.monotonic()
    report = experiment.run(budget={"requests_per_minute": 1200}, scorer={"cache_mode": "off"})
    assert time.monotonic() - started >= (report.spend.model_calls - 1) * 0.05


@pytest.mark.parametrize("budget", [{"max_model_calls": 50}, {"max_usd": 0.001}])
def test_a_run_that_cannot_fit_its_budget_does_not_start(experiment, anthropic, budget):
    with pytest.raises(ConfigError, match=f"over budget.{next(iter(budget))}"):
        experiment.run(budget=budget)
    assert not anthropic.requests


@pytest.mark.parametrize("budget", [{"max_model_calls": 70}, {"max_usd": 0.04}])
def test_a_budget_stops_the_run_and_keeps_its_results(experiment, anthropic, budget):
    numbers = count()
    anthropic.agent = lambda body: f"Good {next(numbers)} " + "and so on " * 60
    experiment.traces(trace(n) for n in range(100))
    report = experiment.run(selection={"baseline_cohort": {"limit": 5, "max_limit": 100}}, budget=budget)
    assert (report.verdict_state, report.decision_findings[0].code) == ("inconclusive", "budget_exhausted")
    assert len(anthropic.requests) == report.spend.model_calls <= budget.get("max_model_calls", 200)
    assert report.spend.cost_usd <= budget.get("max_usd", 1)
    assert report.cohort_results[0].scored >= 5
    resumed = experiment.run(resume=True, budget=dict.fromkeys(budget))
    assert resumed.verdict_state == "ship"
    paid = 4 * resumed.cohort_results[0].selected + 2 * len(resumed.probe_traces)
    assert len(anthropic.requests) == resumed.spend.model_calls == paid
