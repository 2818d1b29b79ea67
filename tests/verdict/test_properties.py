from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.verdict.cases import ERROR, FIXED, SAME, UNKNOWN, cohort
from whatifd.report.assemble import build_report
from whatifd.result import Report
from whatifd.types.manifest import RunManifest
from whatifd.types.methodology import ControlMethod
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.decide import decide
from whatifd.verdict.facts import Facts
from whatifd.verdict.outcome import Missing

SETTINGS = settings(max_examples=150, deadline=None, derandomize=True, database=None)
DEFAULT_POLICY = (DecisionPolicy(),)
score = st.sampled_from([0.0, 0.5, 0.9, 0.95, 1.0]) | st.floats(0, 1)
arm = st.lists(score | st.sampled_from([ERROR, UNKNOWN]), min_size=1, max_size=2).map(tuple)
row = st.tuples(score | st.sampled_from([None, UNKNOWN]), arm, arm)


@st.composite
def runs(draw, policies=DEFAULT_POLICY):
    """Mostly good rows and a few of any kind, so that many runs lie near the edge of Ship."""
    shape = draw(st.sampled_from(["regression_check", "failure_rescue"]))
    mode, verified = draw(st.sampled_from([("replay", True), ("replay", False), ("recorded", False)]))
    control = ControlMethod(mode=mode, verified=verified, description="")
    facts = Facts(shape=shape, control=control, policy=draw(st.sampled_from(policies)))
    outcomes = []
    for name in facts.cohorts:
        rows = draw(st.lists(row, min_size=1, max_size=6))
        rows += [FIXED if name == "failure" else SAME] * draw(st.sampled_from([0, 3, 8, 25, 40, 70]))
        units = draw(st.sampled_from([1000, 1000, 25, 4]))
        outcomes += cohort(
            rows, name, cluster=lambda i, n=units: str(i % n), slices=lambda i: (f"tag:{i % 2}",)
        )
    return outcomes, facts


ANY_POLICY = (
    DecisionPolicy(),
    DecisionPolicy(max_mean_drop=1, critical_mean_drop=1, max_baseline_regression_ratio=1, confidence=0.5),
    DecisionPolicy(practical_delta_epsilon=0, min_failure_improvement_ratio=0, max_mean_drop=0),
    DecisionPolicy(critical_mean_drop=1e-6, max_mean_drop=0, confidence=0.999, max_ci_width=0.2),
)


@SETTINGS
@given(runs(), st.randoms(use_true_random=True))
def test_the_order_of_traces_does_not_matter(run, rng):
    outcomes, facts = run
    assert decide(rng.sample(outcomes, len(outcomes)), facts) == decide(outcomes, facts)


@SETTINGS
@given(runs(), st.floats(0, 1) | st.just(0), st.integers(1, 12))
def test_lowering_candidate_scores_never_turns_a_block_into_ship(run, factor, every):
    outcomes, facts = run

    def lowered(outcome):
        scores = tuple(s if isinstance(s, Missing) else s * factor for s in outcome.scores.candidate)
        return replace(outcome, scores=replace(outcome.scores, candidate=scores))

    worse = [outcome if i % every else lowered(outcome) for i, outcome in enumerate(outcomes)]
    assert (decide(outcomes, facts).verdict_state, decide(worse, facts).verdict_state == "ship") not in (
        ("inconclusive", True),
        ("dont_ship", True),
    )


@SETTINGS
@given(runs(ANY_POLICY))
def test_there_is_no_verdict_below_the_floor(run):
    outcomes, facts = run
    decision = decide(outcomes, facts)
    for name in facts.cohorts:
        selected = [o for o in outcomes if o.cohort == name]
        usable = [
            o
            for o in selected
            if set(o.scores.control) - {ERROR, UNKNOWN} and set(o.scores.candidate) != {UNKNOWN}
        ]
        if len({o.cluster for o in usable}) < 5 or 2 * len(usable) < len(selected):
            assert decision.verdict_state == "inconclusive"


@SETTINGS
@given(runs(ANY_POLICY))
def test_every_report_reads_back_and_every_block_has_a_fix(run):
    report = build_report(*run, runtime=RunManifest(), kind=Report)
    blocks = [f for f in report.decision_findings if f.severity.startswith("blocks")]
    assert Report.model_validate_json(report.to_json()) == report
    assert bool(blocks) == (report.verdict_state != "ship")
    assert all(f.fix for f in blocks)
    assert all(r.ci_lower <= r.mean_delta + 1e-9 for r in report.cohort_results if r.scored)
