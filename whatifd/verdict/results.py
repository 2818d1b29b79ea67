"""A cohort's figures, as the report holds them."""

import numpy as np

from whatifd.verdict.assess import Assessment, State
from whatifd.verdict.cohort import Cohort
from whatifd.verdict.facts import MetricSpec
from whatifd.verdict.records import CohortResult, Look, MetricResult, SliceResult
from whatifd.verdict.rules import NoHarm, Rescue


def cohort_result(
    cohort: Cohort, slices: list[SliceResult], *, floor_passed: bool, traces_needed: int | None
) -> CohortResult:
    """The counts of moves, the means and the intervals are all those of the view that decided."""
    standing, scored = cohort.suite.standing, cohort.suite.scored.view
    rule, view, delta = standing.rule, standing.rule.view, standing.delta
    mean, lower, upper = (delta.mean, delta.ci_lower, delta.ci_upper) if delta else (None, None, None)
    state: State = cohort.state if floor_passed else "undecided"
    figures = {"mean_delta": mean, "ci_lower": lower, "ci_upper": upper}
    look = Look(traces=cohort.traces, state=state, only_for_harm=cohort.is_only_for_harm, **figures)
    improved, worsened = view.counts
    control_mean, candidate_mean = view.table.arm_means(view.cases)
    ship, harm = standing.levels.ship, standing.levels.harm
    waived = sum(outcome.scores.is_recording_waived for outcome in cohort.outcomes)
    return CohortResult(
        name=cohort.name,
        selected=len(cohort.outcomes),
        replayed=replayed_count(cohort),
        scored=int(scored.cases.sum()),
        clusters=cohort.usable_units,
        improved_count=improved,
        unchanged_count=int(view.cases.sum()) - improved - worsened,
        regressed_count=worsened,
        mean_delta=mean,
        median_delta=round(float(np.median(view.delta[view.cases])), 12) if delta else None,
        ci_lower=lower,
        ci_upper=upper,
        floor_passed=floor_passed,
        state=state,
        recorded_mean=None if waived else cohort.table.mean(cohort.table.recorded, view.cases),
        recordings_skipped=waived,
        control_mean=control_mean,
        candidate_mean=candidate_mean,
        regressed=rule.regressed.estimate(harm, ship) if isinstance(rule, NoHarm) and delta else None,
        rescued=rule.rescued.estimate(ship, harm)
        if isinstance(rule, Rescue) and rule.fixable.any()
        else None,
        view=view.name,
        ci_confidence=(round(1 - ship, 9), round(1 - harm, 9)) if delta else None,
        traces_needed=traces_needed,
        looks=[*cohort.plan.earlier[: cohort.plan.look], look],
        metrics=[
            _metric(cohort, spec, cohort.metrics[spec.name])
            for spec in cohort.facts.metrics
            if cohort.metrics
        ],
        slices=slices,
    )


def replayed_count(cohort: Cohort) -> int:
    """The cases with an output in both arms: those scored, and those that only a scorer failed on."""
    stages: dict[tuple[str, int | None, int | None], set[str]] = {}
    for failure in cohort.facts.failures:
        stages.setdefault((failure.trace_id, failure.turn, failure.step), set()).add(failure.stage)
    scored = cohort.suite.scored.view.cases
    unscored = (cohort.outcomes[index] for index in np.flatnonzero(~scored).tolist())
    return int(scored.sum()) + sum(stages.get((o.trace_id, o.turn, o.step)) == {"score"} for o in unscored)


def _metric(cohort: Cohort, spec: MetricSpec, assessment: Assessment) -> MetricResult:
    view = assessment.standing.rule.view
    control_mean, candidate_mean = view.table.arm_means(view.cases)
    return MetricResult(
        name=spec.name,
        weight=spec.weight,
        gate=spec.gate,
        control_mean=control_mean,
        candidate_mean=candidate_mean,
        delta=assessment.standing.delta,
        passed=cohort.lets_through(assessment.standing) if spec.gate else None,
    )
