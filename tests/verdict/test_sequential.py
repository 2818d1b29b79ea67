import pytest
import yaml

from tests.calibration.simulate import run_once
from tests.verdict.cases import BROKEN, FIXED, SAME, STUCK, UNKNOWN, check, cohort, finding, rescue
from whatifd.config.source import SelectionConfig
from whatifd.stats import look_sizes
from whatifd.types.methodology import ControlMethod
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.facts import CohortPlan
from whatifd.verdict.records import Finding
from whatifd.verdict.sample_size import too_small

SIZES = look_sizes(20, 320)
PLANS = {"failure": CohortPlan(SIZES), "baseline": CohortPlan(SIZES)}


def test_a_run_grows_until_it_is_settled_and_keeps_its_looks():
    (result,) = run_once(cohort([SAME] * 320), SIZES).cohort_results
    assert [(look.traces, look.state) for look in result.looks] == [(20, "undecided"), (30, "passes")]


def test_the_last_look_asks_for_no_more():
    decision = run_once(cohort([SAME] * 15), (5, 15))
    assert (decision.verdict_state, decision.undecided) == ("inconclusive", [])


def test_only_undecided_cohorts_grow():
    assert rescue([FIXED] * 20, [SAME] * 20, plans=PLANS).undecided == ["baseline"]
    assert rescue([FIXED] * 3, [SAME] * 40, plans=PLANS).undecided == ["failure"]


def test_nothing_grows_once_the_verdict_cannot_change():
    stopped = [Finding(code="budget", severity="blocks_all", message="The budget ran out.")]
    assert rescue([STUCK] * 20, [SAME] * 20, plans=PLANS).undecided == []
    assert rescue([SAME] * 20, [SAME] * 20, plans=PLANS).undecided == []
    assert check([SAME] * 20, plans=PLANS, findings=stopped).undecided == []
    assert check([SAME] * 40 + [(1, 1, UNKNOWN)] * 30, plans=PLANS).undecided == []


def test_harm_waits_for_the_other_cohort_to_reach_the_floor():
    decision = rescue([FIXED] * 3, [BROKEN] * 20, plans=PLANS)
    assert (decision.verdict_state, decision.undecided) == ("inconclusive", ["failure"])


def test_an_inconclusive_run_names_a_max_limit_and_its_cost():
    control = ControlMethod(mode="builtin", verified=True, description="")
    decision = check([SAME] * 10, control=control, calls_per_trace=5, cost_per_trace_usd=0.02)
    advice, _, config = finding(decision, "more_traces_needed").fix.partition("\n")
    limit = SelectionConfig(**yaml.safe_load(config)["selection"]).baseline_cohort.max_limit
    assert decision.cohort_results[0].traces_needed == 19
    assert f"{(limit - 10) * 5} model calls and ${(limit - 10) * 0.02:.2f}" in advice
    assert run_once(cohort([SAME] * limit), look_sizes(10, limit)).verdict_state == "ship"


def test_more_traces_are_not_advised_where_something_else_blocks():
    stopped = [Finding(code="budget", severity="blocks_all", message="The budget ran out.")]
    for decision in (rescue([STUCK] * 20, [SAME] * 10), check([SAME] * 10, findings=stopped)):
        assert "more_traces_needed" not in [each.code for each in decision.findings]


def test_no_size_is_promised_where_none_would_settle_it():
    decision = rescue([(0.3, 0.3, 0.36)] * 12 + [(0.3, 0.3, 0.3)] * 8)
    assert decision.cohort_results[0].traces_needed is None
    assert finding(decision, "more_traces_unlikely_to_help").cohort == "failure"


@pytest.mark.parametrize("limit", range(4, 24, 3))
@pytest.mark.parametrize("more", [0, 1, 12, 20])
def test_too_small_warns_just_when_the_best_case_cannot_pass(limit, more):
    sizes = look_sizes(limit, limit + more)
    plans = {name: CohortPlan(sizes, len(sizes) - 1) for name in PLANS}
    best = rescue([FIXED] * sizes[-1], [SAME] * sizes[-1], plans=plans)
    for result in best.cohort_results:
        assert (too_small(result.name, sizes, DecisionPolicy()) is None) == (result.state == "passes")
