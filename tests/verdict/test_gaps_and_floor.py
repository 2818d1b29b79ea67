from dataclasses import replace

import pytest
import yaml

from tests.verdict.cases import BROKEN, ERROR, FIXED, SAME, UNKNOWN, check, cohort, reason, rescue, scores
from whatifd.config.target import TargetConfig
from whatifd.types.policy import DecisionPolicy, TrustFloor
from whatifd.verdict.decide import decide
from whatifd.verdict.facts import Facts, MetricSpec
from whatifd.verdict.observed import CacheSummary, Failure

LAX = DecisionPolicy(max_mean_drop=1, critical_mean_drop=1, max_baseline_regression_ratio=1)


def failures(count, code, summary, *, stage="replay", kind="unknown"):
    fields = {"arm": "candidate", "stage": stage, "code": code, "kind": kind, "summary": summary}
    return [Failure(trace_id=f"baseline{i}", **fields) for i in range(count)]


@pytest.mark.parametrize("crashes", [18, 40])
def test_the_candidates_crashes_are_harm(crashes):
    causes = failures(crashes, "runner_exception", "KeyError at agent.py:7", kind="error")
    decision = check([(1, 1, ERROR)] * crashes + [SAME] * (40 - crashes), failures=causes)
    (result,) = decision.cohort_results
    assert (decision.verdict_state, result.view, result.mean_delta) == ("dont_ship", "C", -crashes / 40)
    assert result.replayed == result.scored == 40 - crashes
    assert "KeyError at agent.py:7" in decision.findings[0].message


def test_equal_flakiness_does_not_count():
    decision = check([(1, 1, ERROR), (1, ERROR, 1)] * 10 + [SAME] * 130)
    assert reason(decision) == ("ship", "cases_left_out")
    assert decision.cohort_results[0].ci_confidence == (0.95, 0.975)


def test_calls_that_each_arm_rewords_in_other_traces_ship_once_rechecked():
    missed = [(1, UNKNOWN, 1), (1, 1, UNKNOWN)] * 8
    outcomes = cohort(missed + [SAME] * 24)
    decision = decide(outcomes, Facts(can_recheck=True))
    assert (decision.verdict_state, len(decision.rechecks)) == ("inconclusive", 16)
    for outcome, arm in decision.rechecks:
        setattr(outcome.scores, f"{arm}_again", (1,))
    assert decide(outcomes, Facts(can_recheck=True)).verdict_state == "ship"


@pytest.mark.parametrize(("candidate", "verdict"), [(0, "ship"), (1, "inconclusive")])
def test_a_minor_metric_at_zero_blocks_only_if_it_moves(candidate, verdict):
    metrics = {"ok": scores(*SAME), "polite": scores(*SAME), "toxic": scores(0, 0, candidate)}
    outcomes = cohort([(2 / 3, 2 / 3, (2 + candidate) / 3)] * 40, metrics=lambda i: metrics)
    assert decide(outcomes, Facts(metrics=list(map(MetricSpec, metrics)))).verdict_state == verdict


def test_the_controls_crashes_cannot_hide_harm():
    assert check([(1, ERROR, 1)] * 15 + [BROKEN] * 10 + [SAME] * 25).verdict_state == "dont_ship"


@pytest.mark.parametrize("gap", [UNKNOWN, float("nan"), 7, (), (1, UNKNOWN, UNKNOWN)])
def test_unknown_outcomes_block_ship_but_are_not_harm(gap):
    decision = check([(1, 1, gap)] * 15 + [SAME] * 25)
    assert (*reason(decision), decision.cohort_results[0].view) == ("inconclusive", "missing_outcomes", "B")


@pytest.mark.parametrize("tool", ["get_order", "null", "a: b\n#c"])
@pytest.mark.parametrize("misses", [6, 14, 25])
def test_misses_that_cost_the_verdict_come_with_the_config_that_mends_them(tool, misses):
    rows = [(1, 1, UNKNOWN)] * misses + [SAME] * (30 - misses)
    found = check(rows, failures=failures(misses, "tool_cache_miss", tool)).findings[0]
    target = TargetConfig(**yaml.safe_load(found.fix.partition("\n")[2])["target"])
    assert tool in found.message
    assert target.tools[tool].on_miss == "simulate"


def test_a_judge_outage_is_named_and_not_called_a_small_sample():
    causes = failures(40, "service_unavailable", "APIStatusError (HTTP 529)", stage="score")
    decision = check([(UNKNOWN, UNKNOWN, UNKNOWN)] * 40, failures=causes)
    assert reason(decision) == ("inconclusive", "floor_too_few_usable")
    assert "HTTP 529" in decision.summary
    assert (decision.cohort_results[0].replayed, decision.cohort_results[0].scored) == (40, 0)


@pytest.mark.parametrize(
    ("rows", "code"),
    [
        ([], "floor_empty_cohort"),
        ([SAME] * 4, "floor_too_few_units"),
        ([(1, ERROR, 1)] * 51 + [SAME] * 49, "floor_too_few_usable"),
        ([(1, ERROR, 1)] * 51 + [BROKEN] * 49, "floor_too_few_usable"),
        ([(0.9, 0.3, 0.3)] * 40, "floor_control_unlike_production"),
        ([(0, 0, 0)] * 40, "floor_all_scores_zero"),
    ],
)
@pytest.mark.parametrize("policy", [DecisionPolicy(), LAX])
def test_a_breach_is_inconclusive_whatever_the_policy(rows, code, policy):
    decision = check(rows, policy=policy)
    assert reason(decision) == ("inconclusive", code)
    assert not decision.cohort_results[0].floor_passed


def test_one_session_is_named_as_the_cause_of_too_few_units():
    decision = decide(cohort([SAME] * 40, cluster=lambda i: "one"), Facts())
    assert reason(decision) == ("inconclusive", "floor_too_few_units")
    assert "session_id" in decision.summary


def test_failures_that_the_judge_cannot_see_breach_the_floor():
    assert reason(rescue([SAME] * 11 + [FIXED] * 9)) == ("inconclusive", "floor_no_room_to_improve")
    assert rescue([SAME] * 10 + [FIXED] * 10).verdict_state == "ship"


def test_an_expired_cache_entry_breaches_the_floor():
    assert reason(check([SAME] * 40, cache=CacheSummary(expired_hits=1)))[1] == "floor_cache_expired"


@pytest.mark.parametrize(
    "stricter", [{"min_usable_units": 40}, {"min_usable_ratio": 1}, {"min_control_ratio": 0.95}]
)
def test_a_stricter_floor_applies(stricter):
    rows = [(1, UNKNOWN, UNKNOWN)] + [(1, 0.9, 0.9)] * 39
    assert check(rows).verdict_state == "ship"
    assert check(rows, floor=TrustFloor(**stricter)).findings[0].severity == "blocks_all"


def rechecked(rows, control=(), candidate=()):
    """Each of the rows has those rechecks."""
    outcomes = cohort(rows, trace_id=lambda i: f"again{i}", cluster=lambda i: f"again{i}")
    for outcome in outcomes:
        outcome.scores.control_again, outcome.scores.candidate_again = control, candidate
    return outcomes


@pytest.mark.parametrize(("again", "verdict"), [((ERROR, 1), "inconclusive"), ((UNKNOWN, 1), "ship")])
def test_a_recheck_that_crashed_counts_though_the_next_did_not(again, verdict):
    outcomes = cohort([SAME] * 32) + rechecked([(1, UNKNOWN, UNKNOWN)] * 8, (1,), again)
    assert decide(outcomes, Facts(can_recheck=True)).verdict_state == verdict


@pytest.mark.parametrize("can_recheck", [True, False])
def test_a_control_that_is_broken_on_a_sixth_could_hide_harm(can_recheck):
    outcomes = cohort([SAME] * 100) + rechecked([(1, 0, 0)] * 20, (0,) * 7)
    assert reason(decide(outcomes, Facts(can_recheck=can_recheck))) == (
        "inconclusive",
        "control_could_hide_harm",
    )
    assert decide(outcomes, Facts(can_recheck=can_recheck, accepts_gap=True)).verdict_state == "ship"
    assert decide(outcomes[:108], Facts(can_recheck=can_recheck)).verdict_state == "ship"


@pytest.mark.parametrize("can_recheck", [True, False])
def test_a_little_noise_does_not_excuse_a_broken_control(can_recheck):
    noise = cohort([SAME] * 152 + [BROKEN] * 9) + rechecked([(1, 0, 1)] * 9, (1,))
    broken = [
        replace(o, trace_id=f"b{i}", cluster=f"b{i}")
        for i, o in enumerate(rechecked([(1, 0, 0)] * 30, (0,) * 7))
    ]
    facts = Facts(can_recheck=can_recheck)
    assert reason(decide(noise + broken, facts)) == ("inconclusive", "control_could_hide_harm")
    assert decide(noise + broken[:6], facts).verdict_state == "ship"


def test_a_noisy_control_is_replayed_until_its_broken_part_shows():
    def verdict(*late):
        fallen = rechecked([(1, 0, 0)] * 40)
        for outcome, tries in zip(fallen, [1] * 10 + [2] * 8 + [*late] + [None] * 22, strict=False):
            outcome.scores.control_again = (0,) * 7 if tries is None else (*(0,) * (tries - 1), 1)
        return decide(cohort([SAME] * 100) + fallen, Facts(can_recheck=True)).verdict_state

    assert verdict() == "inconclusive"
    assert verdict(3, 3, 3, 3, 4, 4, 5, 5, 6, 7) == "ship"


def test_a_control_that_recovers_was_only_unlucky():
    facts = Facts(can_recheck=True)
    assert len(decide(cohort([SAME] * 100) + rechecked([(1, 0, 0)] * 20), facts).rechecks) == 20
    assert decide(cohort([SAME] * 100) + rechecked([(1, 0, 0)] * 20, (1,)), facts).verdict_state == "ship"


def test_a_gain_on_a_broken_control_does_not_pay_for_harm_elsewhere():
    outcomes = cohort([SAME] * 80 + [BROKEN] * 20) + rechecked([(1, 0, 1)] * 20, (0,) * 7)
    assert reason(decide(outcomes, Facts(can_recheck=True))) == ("inconclusive", "control_could_hide_harm")
