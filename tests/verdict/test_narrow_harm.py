"""Harm to one slice, or to the few cases that a key of `change` reaches."""

from dataclasses import replace

import pytest

from tests.verdict.cases import BROKEN, ERROR, SAME, UNKNOWN, cohort, finding, reason, scores
from whatifd.types.methodology import ControlMethod
from whatifd.verdict.decide import decide
from whatifd.verdict.facts import Facts, MetricSpec

SHIP = ("ship", "cohort_passes")


def refunds(rows, rest=(SAME,) * 240, **fields):
    """Beside `tag:refund`, the other cases are in 80 small slices."""
    names = ["tag:refund"] * len(rows) + [f"tag:{i % 80}" for i in range(len(rest))]
    return cohort([*rows, *rest], slices=lambda i: (names[i],), **fields)


def rechecked(outcomes, facts):
    """The verdict on a steady agent, once it has had every recheck that it asks for."""
    while (decision := decide(outcomes, facts)).rechecks:
        for outcome, arm in decision.rechecks:
            each = outcome.scores
            setattr(each, f"{arm}_again", getattr(each, f"{arm}_again") + getattr(each, arm)[:1])
    return decision


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([BROKEN] * 10, ("dont_ship", "slice_harmed")),
        ([(1, 1, ERROR)] * 10, ("dont_ship", "slice_harmed")),
        ([(1, 1, UNKNOWN)] * 10, ("inconclusive", "slice_suspect")),
        ([BROKEN] * 3, ("inconclusive", "slice_suspect")),
        ([BROKEN, SAME, SAME], SHIP),
        ([SAME] * 10, SHIP),
    ],
)
def test_a_slice_among_many(rows, expected):
    assert reason(decide(refunds(rows), Facts())) == expected


def test_a_slice_of_many_cases_in_few_sessions():
    rows = [BROKEN if i < 41 else SAME for i in range(79)]
    outcomes = refunds(rows, (SAME,) * 900, cluster=lambda i: str(i % 8 if i < 79 else i))
    assert "79 baseline cases in tag:refund moved by -0.519" in decide(outcomes, Facts()).summary
    assert decide(outcomes, Facts()).verdict_state == "dont_ship"


def test_a_fall_that_the_cohorts_noise_explains_is_only_suspect():
    decision = decide(refunds([BROKEN] * 3, (SAME, BROKEN, (1, 0, 1)) * 80), Facts(accepts_gap=True))
    assert reason(decision) == SHIP
    assert "tag:refund" in [each.name for each in decision.cohort_results[0].slices if each.suspect]


def test_a_slice_that_a_noisy_agent_now_always_fails():
    noise, hard = (SAME, SAME, SAME, BROKEN, (1, 0, 1)) * 48, [(1, 0, 0)] * 4
    assert reason(decide(refunds([BROKEN] * 6 + hard, noise), Facts(accepts_gap=True))) == (
        "inconclusive",
        "slice_suspect",
    )
    assert reason(decide(refunds([BROKEN] * 5 + [(1, 0, 1)] + hard, noise), Facts(accepts_gap=True))) == SHIP


def test_a_gate_that_is_broken_in_one_slice():
    metrics = [{"a": scores(*SAME), "b": scores(*(BROKEN if i < 10 else SAME))} for i in range(250)]
    facts = Facts(metrics=[MetricSpec("a"), MetricSpec("b", weight=0, gate=True)])
    decision = decide(refunds([SAME] * 10, metrics=metrics.__getitem__), facts)
    assert decision.verdict_state == "dont_ship"
    assert "on the gate 'b'" in finding(decision, "slice_harmed").message


def test_earlier_runs_do_not_dilute_a_slice_that_broke_since():
    outcomes = refunds([(1, (1,) * 6, (0, 1, 1, 1, 1, 1))] * 5)
    assert reason(decide(outcomes, Facts(own_repeats=1))) == ("inconclusive", "slice_suspect")


@pytest.mark.parametrize(("row", "verdict"), [((1, 0, 0), "inconclusive"), (SAME, "ship")])
def test_a_control_that_may_hold_the_change_does_not_hide_a_broken_slice(row, verdict):
    control = ControlMethod(mode="replay", verified=False, description="")
    assert rechecked(refunds([row] * 6), Facts(control=control, can_recheck=True)).verdict_state == verdict


@pytest.mark.parametrize(("row", "verdict"), [(BROKEN, "inconclusive"), (SAME, "ship")])
def test_good_steps_do_not_dilute_a_slice_with_one_bad_step_in_each_turn(row, verdict):
    steps = {"trace_id": lambda i: str(i // 5), "cluster": lambda i: str(i // 5), "step": lambda i: i % 5}
    outcomes = cohort(
        [row, *[SAME] * 4] * 4 + [SAME] * 480,
        slices=lambda i: (f"tag:{i < 20}",),
        weight=lambda i: 0.2,
        **steps,
    )
    assert rechecked(outcomes, Facts(can_recheck=True)).verdict_state == verdict


@pytest.mark.parametrize(
    ("found", "verdict"),
    [(None, "inconclusive"), ("cleared", "ship"), ("confirmed", "dont_ship"), ("no_traces", "dont_ship")],
)
def test_what_probes_found_of_a_suspect_slice(found, verdict):
    facts = Facts(can_recheck=True, is_probed=True, probed_slices={"tag:refund": found} if found else {})
    assert rechecked(refunds([BROKEN] * 3), facts).verdict_state == verdict


def test_rechecks_clear_a_slice_that_was_unlucky():
    outcomes = refunds([BROKEN] * 3)
    for outcome in outcomes[:3]:
        outcome.scores = replace(outcome.scores, control_again=(1,) * 16, candidate_again=(1,) * 16)
    assert reason(decide(outcomes, Facts(can_recheck=True))) == SHIP


@pytest.mark.parametrize(("broken", "verdict"), [(0, "ship"), (1, "inconclusive"), (5, "dont_ship")])
def test_the_few_cases_that_a_key_reaches(broken, verdict):
    outcomes = cohort([BROKEN] * broken + [SAME] * (200 - broken))
    facts = Facts(can_recheck=True, reached={"change.model": {each.key for each in outcomes[:5]}})
    assert decide(outcomes, facts).rechecks
    decision = rechecked(outcomes, facts)
    assert decision.verdict_state == verdict
    assert ("change.model reached only 5 of the 200" in decision.summary) == bool(broken)
