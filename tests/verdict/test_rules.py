import pytest

from tests.verdict.cases import BROKEN, FIXED, SAME, STUCK, check, cohort, finding, reason, rescue
from whatifd.types.methodology import ControlMethod
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.decide import decide
from whatifd.verdict.facts import Facts
from whatifd.verdict.records import Finding


@pytest.mark.parametrize(
    ("broken", "n", "interval", "verdict"),
    [
        (0, 10, (-0.259, 0.259), "inconclusive"),
        (0, 20, (-0.139, 0.139), "ship"),
        (0, 40, (-0.072, 0.072), "ship"),
        (1, 40, (-0.113, 0.056), "ship"),
        (4, 40, (-0.214, 0.005), "inconclusive"),
        (6, 40, (-0.275, -0.029), "dont_ship"),
    ],
)
def test_check_values(broken, n, interval, verdict):
    decision = check([BROKEN] * broken + [SAME] * (n - broken))
    (result,) = decision.cohort_results
    assert decision.verdict_state == verdict
    assert (result.ci_lower, result.ci_upper) == pytest.approx(interval, abs=0.001)
    assert (result.regressed_count, result.unchanged_count, result.scored) == (broken, n - broken, n)


@pytest.mark.parametrize(("improved", "verdict"), [(14, "ship"), (8, "inconclusive"), (2, "dont_ship")])
def test_failure_cohort_check_values(improved, verdict):
    decision = rescue([(0.3, 0.3, 0.5)] * improved + [(0.3, 0.3, 0.3)] * (20 - improved))
    assert decision.verdict_state == verdict
    assert f"improved {improved} of 20" in decision.summary


def test_a_move_of_exactly_epsilon_is_unchanged():
    decision = check([(0.95, 0.95, 0.90)] * 60)
    assert (decision.verdict_state, decision.cohort_results[0].unchanged_count) == ("ship", 60)


def test_many_small_regressions_block_though_the_mean_holds():
    assert reason(check([(1, 1, 0.9)] * 12 + [SAME] * 28)) == ("dont_ship", "too_many_regressed")


def test_drift_that_the_control_shares_is_neither_harm_nor_a_fix():
    drifted = [(1, 0, 0)] * 10 + [(1, 0, 1), (1, 1, 0)] * 7 + [SAME] * 56
    assert [check(drifted, accepts_gap=each).verdict_state for each in (False, True)] == [
        "inconclusive",
        "ship",
    ]
    assert reason(rescue([(0, 1, 1)] * 24 + [STUCK] * 16)) == ("dont_ship", "failures_not_fixed")


def test_a_rescues_headline_agrees_with_its_counts():
    decision = rescue([(0.5, 0.2, 0.5)] * 10 + [(0.5, 0.5, 0.9)] + [(0.5, 0.5, 0.2)] * 4 + [STUCK] * 52)
    result = decision.cohort_results[0]
    assert (result.improved_count, result.regressed_count) == (11, 4)
    assert "beat the control on 11 of 67 failures and lost on 4" in decision.summary


@pytest.mark.parametrize(("broken", "code"), [(12, "turns_may_be_harmed"), (1, "cohort_passes")])
def test_one_bad_step_spoils_its_turn(broken, code):
    rows = [BROKEN if step == 0 and turn < broken else SAME for turn in range(40) for step in range(10)]
    steps = cohort(
        rows, trace_id=lambda i: str(i // 10), cluster=lambda i: str(i // 10), step=lambda i: i % 10
    )
    assert decide(steps, Facts()).findings[0].code == code


def test_a_clear_win_over_the_control_ships_though_every_replay_beats_the_recording():
    decision = rescue([(0.2, 0.3, 0.9)] * 16 + [(0.2, 0.3, 0.2)] * 4)
    assert decision.verdict_state == "ship"
    assert "beat the control on 16 of 20 failures and lost on 4" in decision.summary
    assert rescue([(0.2, 0.3, 0.9)] * 14 + [(0.2, 0.3, 0.2)] * 6).verdict_state == "inconclusive"


def test_without_recordings_the_controls_bad_luck_is_not_a_fix():
    coin = [(None, 0, 1)] * 30 + [(None, 0, 0)] * 25 + [(None, 1, 0)] * 30 + [(None, 1, 1)] * 15
    assert rescue(coin).verdict_state == "inconclusive"


def test_fixing_some_failures_does_not_excuse_breaking_the_rest():
    assert rescue([(0.3, 0.3, 0.5)] * 20 + [BROKEN] * 15).verdict_state == "inconclusive"


def test_a_fix_that_harms_the_baseline_is_blocked():
    assert reason(rescue([FIXED] * 20, [BROKEN] * 10 + [SAME] * 30)) == ("dont_ship", "mean_dropped")


def test_a_regression_check_runs_no_failure_guard():
    decision = decide(cohort([STUCK] * 20, "failure") + cohort([SAME] * 20), Facts())
    assert (decision.verdict_state, [r.name for r in decision.cohort_results]) == ("ship", ["baseline"])


def test_repeats_are_averaged_and_add_no_units():
    (result,) = check([(1, (1, 1, 1, 1), (1, 1, 1, 0))] * 10).cohort_results
    assert (result.mean_delta, result.regressed.mean, result.clusters) == (-0.25, 0.25, 10)


def test_traces_of_one_session_are_one_unit():
    decision = decide(cohort([SAME] * 100, cluster=lambda i: str(i % 10)), Facts())
    assert decision.cohort_results[0].ci_lower == pytest.approx(-0.259, abs=0.001)


def test_a_wide_interval_cannot_ship():
    policy = DecisionPolicy(max_ci_width=0.1)
    decision = check([SAME] * 40, policy=policy)
    assert reason(decision) == ("inconclusive", "interval_too_wide")
    assert check([SAME] * decision.cohort_results[0].traces_needed, policy=policy).verdict_state == "ship"


@pytest.mark.parametrize(
    ("severity", "harmless", "harmful"),
    [
        ("degrades_trust", "ship", "dont_ship"),
        ("blocks_ship", "inconclusive", "dont_ship"),
        ("blocks_all", "inconclusive", "inconclusive"),
    ],
)
def test_the_pipelines_findings_count_by_severity(severity, harmless, harmful):
    findings = [Finding(code="x", severity=severity, message="Something happened.")]
    assert check([SAME] * 40, findings=findings).verdict_state == harmless
    assert check([BROKEN] * 40, findings=findings).verdict_state == harmful


def control(mode, verified=False):
    return ControlMethod(mode=mode, verified=verified, description="")


@pytest.mark.parametrize(
    ("method", "rows", "expected"),
    [
        (control("replay"), [SAME] * 40, ("ship", "cohort_passes")),
        (control("replay"), [BROKEN] * 40, ("dont_ship", "mean_dropped")),
        (control("replay"), [(1, 0.6, 0.6)] * 40, ("inconclusive", "worse_than_recordings")),
        (control("replay"), [(1, 0, 0)] * 3 + [SAME] * 37, ("inconclusive", "control_unverified")),
        (control("replay"), [(None, 1, 1)] * 40, ("inconclusive", "control_unverified")),
        (control("replay", True), [(1, 0.9, 0.9)] * 40, ("ship", "cohort_passes")),
        (control("recorded"), [SAME] * 40, ("ship", "cohort_passes")),
        (control("recorded"), [BROKEN] * 40, ("inconclusive", "worse_than_recordings")),
        (control("recorded", True), [BROKEN] * 40, ("dont_ship", "mean_dropped")),
    ],
)
def test_unverified_controls(method, rows, expected):
    assert reason(check(rows, control=method)) == expected


def test_a_control_that_may_hold_the_fix_cannot_condemn_it():
    decision = rescue([(0, 1, 1)] * 20 + [STUCK] * 12, control=control("replay"))
    assert decision.verdict_state == "inconclusive"
    assert "control.ref" in finding(decision, "control_unverified").fix
    assert rescue([STUCK] * 20, control=control("replay")).verdict_state == "dont_ship"


def test_the_walkthroughs_pitfalls_are_warned_of():
    decision = check([(0.3, 0.3, 0.3)] * 20, production_scores={"baseline": [0.9] * 17 + [0.1] * 3})
    assert decision.verdict_state == "ship"
    assert "3 of the traces" in finding(decision, "known_failures_unchecked").message
    assert "0.30" in finding(decision, "baseline_scores_low").message
    assert [f.code for f in check([SAME] * 20).findings] == ["cohort_passes"]
