"""A fixed set's verdict. Each arm is a function of the repeat's number."""

from dataclasses import replace

import pytest

from tests.calibration.fixed_set import settle
from tests.verdict.cases import ERROR, UNKNOWN, cohort, finding, reason
from whatifd.types.methodology import ControlMethod
from whatifd.verdict.decide import decide
from whatifd.verdict.facts import Facts, MetricSpec
from whatifd.verdict.outcome import ArmScores
from whatifd.verdict.records import Finding

SHIPS = "ship", "cohort_passes"


def arm(*scores):
    return lambda repeat: scores[repeat % len(scores)]


GOOD, BAD = arm(1), arm(0)


def run(recorded=1, control=GOOD, candidate=GOOD, *, others=26, method=None, **facts):
    """The case named `odd` among others that pass."""
    cases = {f"c{n}": ("baseline", recorded and 1, GOOD, GOOD) for n in range(others)}
    facts |= {"control": method} if method else {}
    return settle({"odd": ("baseline", recorded, control, candidate), **cases}, **facts)


def control(mode, *, verified=True, ref=None):
    return ControlMethod(mode=mode, verified=verified, description="", ref=ref)


@pytest.mark.parametrize(("others", "repeats"), [(0, 30), (4, 6), (26, 5), (49, 5), (99, 5)])
def test_a_steady_set_of_any_size_ships_at_its_first_look(others, repeats):
    decision, made = run(others=others)
    assert (reason(decision), set(made.values())) == (SHIPS, {repeats})


@pytest.mark.parametrize("candidate", [BAD, arm(ERROR), arm(0.75), arm(0, 0, 1)])
def test_one_case_that_reliably_got_worse_blocks_by_name(candidate):
    decision, made = run(candidate=candidate, others=49)
    assert reason(decision) == ("dont_ship", "case_regressed")
    assert "odd (1.00 to " in decision.summary
    assert made["c0"] == 5


@pytest.mark.parametrize("candidate", [arm(0, *[1] * 9), arm(0.9), arm(UNKNOWN, *[1] * 9)])
def test_a_slip_or_a_small_fall_in_one_case_ships(candidate):
    assert reason(run(candidate=candidate)[0]) == SHIPS


def test_a_control_that_fails_by_chance_does_not_clear_a_broken_case():
    assert reason(run(None, arm(0, 0, 0, *[1] * 60), BAD)[0]) == ("dont_ship", "case_regressed")


def test_a_control_s_bad_start_does_not_clear_a_case_that_fails_half_of_the_time():
    unlucky = arm(*[1, 0] * 6, *[1] * 52)
    assert reason(run(None, unlucky, arm(0, 1))[0]) == ("dont_ship", "case_regressed")


@pytest.mark.parametrize("start", [[1] * 4, [0, *[1] * 6], [1, 1, 1, 0] * 4])
def test_a_lucky_start_does_not_clear_a_case_that_fails_half_of_the_time(start):
    control = arm(*[1] * 7, 0)
    decision, _ = run(1, control, arm(*start, *[0, 0, 1, 0, 1] * 30), others=49)
    assert reason(decision) == ("dont_ship", "case_regressed")


def test_a_small_fall_in_every_case_blocks():
    decision, _ = settle({f"c{n}": ("baseline", 1, GOOD, arm(0.88)) for n in range(6)})
    assert reason(decision) == ("dont_ship", "too_many_regressed")


@pytest.mark.parametrize(
    ("arms", "code"),
    [
        ((GOOD, arm(UNKNOWN)), "case_not_scored"),
        ((arm(UNKNOWN), arm(UNKNOWN)), "case_not_scored"),
        ((arm(ERROR), arm(ERROR)), "case_not_scored"),
        ((GOOD, arm(1, UNKNOWN)), "missing_outcomes"),
        ((arm(UNKNOWN), arm(0.6)), "missing_outcomes"),
        ((BAD, BAD), "case_fails_in_both_arms"),
    ],
)
def test_a_case_that_could_hide_harm_rules_out_ship(arms, code):
    decision, _ = run(1, *arms)
    assert reason(decision) == ("inconclusive", code)
    assert "odd (" in decision.summary


def test_gaps_in_the_control_do_not_pay_for_bad_answers():
    assert run(1, arm(1, UNKNOWN), arm(1, 0))[0].verdict_state != "ship"
    assert reason(run(1, arm(UNKNOWN), GOOD)[0]) == SHIPS


def test_a_case_that_always_failed_ships_with_a_warning_unless_it_must_pass():
    decision, _ = run(0.0, BAD, BAD)
    assert (decision.verdict_state, "odd" in finding(decision, "cases_still_failing").message) == (
        "ship",
        True,
    )
    assert run(1, BAD, BAD, accepts_gap=True)[0].verdict_state == "ship"
    required = {"tags": {"odd": ["must-pass"]}, "accepts_gap": True}
    assert reason(run(0.0, BAD, arm(0, 0, 1), **required)[0]) == ("inconclusive", "case_fails_in_both_arms")
    assert reason(run(0.0, BAD, GOOD, others=0, **required)[0]) == SHIPS


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (control("recorded"), ("dont_ship", "case_regressed")),
        (control("baseline", ref="run"), ("dont_ship", "case_regressed")),
        (control("recorded", verified=False), ("inconclusive", "worse_than_recordings")),
    ],
)
def test_a_control_that_is_not_replayed(method, expected):
    assert reason(run(None, candidate=BAD, method=method)[0]) == expected
    assert reason(run(None, candidate=arm(0, *[1] * 9), method=method)[0]) == SHIPS


def test_a_control_that_may_hold_the_change_must_be_borne_out_by_the_recordings():
    method = control("replay", verified=False)
    assert reason(run(1, arm(0.6), arm(0.6), method=method)[0]) == ("inconclusive", "control_unverified")
    assert reason(run(method=method)[0]) == SHIPS


@pytest.mark.parametrize(
    ("failures", "expected"),
    [
        ([(0, BAD, GOOD)], "ship"),
        ([(0, BAD, GOOD), (1, GOOD, GOOD), (1, GOOD, GOOD)], "ship"),
        ([(0, BAD, BAD)], "dont_ship"),
        ([(0, BAD, GOOD)] * 9 + [(0, GOOD, BAD)], "dont_ship"),
        ([(0, arm(0, 1), arm(1, 0))], "dont_ship"),
        ([(1, GOOD, GOOD)], "inconclusive"),
    ],
)
def test_a_rescue_of_a_few_failures(failures, expected):
    cases = {f"f{n}": ("failure", *case) for n, case in enumerate(failures)}
    decision, _ = settle(cases | {"good": ("baseline", 1, GOOD, GOOD)}, shape="failure_rescue")
    assert decision.verdict_state == expected


def test_a_run_that_cannot_ship_repeats_only_what_may_be_harm():
    blocked = {"findings": [Finding(code="other", severity="blocks_ship", message="No.")]}
    assert max(run(1, BAD, BAD, **blocked)[1].values()) == 5
    assert run(candidate=BAD, **blocked)[0].verdict_state == "dont_ship"


def fixed(rows, own, **fields):
    outcomes = cohort(rows, **fields)
    return outcomes, Facts(fixed_set={outcome.key: own for outcome in outcomes})


@pytest.mark.parametrize(("own", "earlier"), [((1,) * 30, (0,) * 30), ((0,) * 30, (1,) * 300)])
def test_neither_a_lucky_run_nor_earlier_runs_hide_harm(own, earlier):
    outcomes, facts = fixed([(1, (1,) * len(own + earlier), own + earlier)], 30)
    assert reason(decide(outcomes, facts)) == ("dont_ship", "case_regressed")


def test_earlier_runs_do_not_stand_in_for_this_one():
    outcomes, facts = fixed([(1, (1,) * 60, (1,) * 60)], 1)
    decision = decide(outcomes, facts)
    assert (decision.verdict_state, list(decision.repeats.values())) == ("inconclusive", [30])


def test_a_gate_blocks_for_one_case():
    steady, broken = (ArmScores(recorded=1, control=(1,) * 16, candidate=(score,) * 16) for score in (1, 0))
    metrics = {"metrics": lambda n: {"quality": steady, "format": steady if n else broken}}
    outcomes, facts = fixed([(1, (1,) * 16, (1,) * 16)] * 20, 16, **metrics)
    specs = [MetricSpec("quality"), MetricSpec("format", 0, gate=True)]
    decision = decide(outcomes, replace(facts, metrics=specs))
    assert "on the gate 'format': baseline0" in decision.summary
    assert [metric.passed for metric in decision.cohort_results[0].metrics] == [None, False]
