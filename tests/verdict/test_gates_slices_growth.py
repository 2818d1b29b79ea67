import numpy as np
import pytest

from tests.verdict.cases import BROKEN, FIXED, SAME, cohort, finding, reason, scores
from whatifd import Trace
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.decide import decide
from whatifd.verdict.facts import Facts, MetricSpec
from whatifd.verdict.observed import ArmStats
from whatifd.verdict.slices import slices_of


def with_safety(rows, suite=SAME, name="baseline"):
    metrics = [{"quality": scores(*suite), "safety": scores(*row)} for row in rows]
    return cohort([suite] * len(rows), name, metrics=metrics.__getitem__)


def facts(gate=True, **more):
    return Facts(metrics=[MetricSpec("quality"), MetricSpec("safety", weight=0, gate=gate)], **more)


@pytest.mark.parametrize(("broken", "verdict"), [(0, "ship"), (4, "inconclusive"), (12, "dont_ship")])
def test_a_gate_must_pass_by_itself_and_other_metrics_only_describe(broken, verdict):
    outcomes = with_safety([BROKEN] * broken + [SAME] * (40 - broken))
    gated, described = decide(outcomes, facts()), decide(outcomes, facts(gate=False))
    assert (gated.verdict_state, described.verdict_state) == (verdict, "ship")
    assert [m.passed for m in gated.cohort_results[0].metrics] == [None, verdict == "ship"]
    assert described.cohort_results[0].metrics[1].delta.mean == -broken / 40
    assert ("'safety'" in gated.summary) == (verdict != "ship")


def test_gates_share_the_budget_for_harm_but_not_for_a_pass():
    outcomes = with_safety([SAME] * 20)
    gated, plain = (decide(outcomes, facts(gate)).cohort_results[0] for gate in (True, False))
    assert gated.ci_lower == plain.ci_lower
    assert gated.ci_upper == pytest.approx(1 - 0.025 ** (1 / 20), abs=0.001)


def test_in_the_failure_cohort_a_gate_has_only_to_show_no_harm():
    for safety, verdict in ((SAME, "ship"), (BROKEN, "dont_ship")):
        outcomes = with_safety([safety] * 10, FIXED, "failure") + with_safety([SAME] * 40)
        assert decide(outcomes, facts(shape="failure_rescue")).verdict_state == verdict


@pytest.mark.parametrize(("broken", "verdict"), [(1, "ship"), (4, "inconclusive")])
def test_a_gate_that_fell_far_in_a_small_failure_cohort_cannot_ship(broken, verdict):
    outcomes = with_safety([BROKEN] * broken + [SAME] * (10 - broken), FIXED, "failure")
    assert decide(outcomes + with_safety([SAME] * 40), facts(shape="failure_rescue")).verdict_state == verdict


def test_a_gate_that_was_never_scored_cannot_ship():
    assert reason(decide(cohort([SAME] * 40), facts())) == ("inconclusive", "floor_too_few_usable")


def test_a_harmed_slice_blocks_though_the_whole_passes():
    groups = {True: ("tool:refund", "tag:all"), False: ("tool:search", "tag:all")}
    decision = decide(cohort([BROKEN] * 8 + [SAME] * 192, slices=lambda i: groups[i < 10]), Facts())
    assert (decision.verdict_state, decision.cohort_results[0].state) == ("dont_ship", "passes")
    assert "tool:refund" in finding(decision, "slice_harmed").message
    found = [(s.name, s.delta.mean, s.harmed) for s in decision.cohort_results[0].slices]
    assert found == [("tool:refund", -0.8, True), ("tool:search", 0, False)]


def test_many_slices_of_noise_raise_few_alarms():
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(60):
        rows = [(1, *pair) for pair in (rng.random((600, 2)) < 0.6).astype(float).tolist()]
        (result,) = decide(cohort(rows, slices=lambda i: (f"tag:{i % 15}",)), Facts()).cohort_results
        alarms += any(each.harmed for each in result.slices)
    assert len(result.slices) == 15
    assert alarms <= 3


def test_slices_come_from_tags_tools_and_the_chosen_key():
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "refund"}}] * 2}
    trace = Trace(trace_id="t", tags=["eu"], messages=[call], metadata={"plan": "pro", "user": "ann"})
    assert slices_of(trace, DecisionPolicy(slice_key="plan")) == (
        "tag:eu",
        "tool:refund",
        "metadata.plan:pro",
    )
    assert slices_of(trace, DecisionPolicy(), tools=["search"]) == ("tag:eu", "tool:search")


@pytest.mark.parametrize(
    ("resource", "use", "expected"),
    [
        ("token", lambda i: (100, 120), ("ship", "cohort_passes")),
        ("token", lambda i: (100, 130), ("dont_ship", "token_grew")),
        ("cost", lambda i: (0, 0.001), ("dont_ship", "cost_grew")),
        ("latency", lambda i: (1, 2), ("dont_ship", "latency_grew")),
        ("latency", lambda i: (1, 1 if i else 60), ("inconclusive", "latency_may_have_grown")),
        ("latency", lambda i: (0.001, 0.004), ("ship", "cohort_passes")),
    ],
)
def test_growth_limits(resource, use, expected):
    outcomes = cohort([SAME] * 40, use=lambda i: {resource: use(i)})
    assert (
        reason(decide(outcomes, Facts(policy=DecisionPolicy(**{f"max_{resource}_growth": 0.2})))) == expected
    )
    assert decide(outcomes, Facts()).verdict_state == "ship"


@pytest.mark.parametrize(
    ("tokens", "code"), [(110, "cohort_passes"), (200, "token_may_have_grown"), (None, "growth_not_measured")]
)
def test_growth_from_the_arms_means_alone(tokens, code):
    arms = [
        ArmStats(arm=arm, replays=40, mean_seconds=1, mean_tokens=mean, mean_cost_usd=None, tool_use={})
        for arm, mean in (("control", 100), ("candidate", tokens))
    ]
    decision = decide(cohort([SAME] * 40), Facts(policy=DecisionPolicy(max_token_growth=0.2), arms=arms))
    assert decision.findings[0].code == code
