"""A fixed set's figures, as the report holds them."""

from collections.abc import Sequence

import numpy as np

from whatifd.verdict.assess import State
from whatifd.verdict.facts import MetricSpec
from whatifd.verdict.fixed_set.trial import Trial
from whatifd.verdict.records import CohortResult, Look, MetricResult
from whatifd.verdict.results import replayed_count


def result_of(trials: Sequence[Trial], state: State, *, floor_passed: bool = True) -> CohortResult:
    """Counts are of cases, with all their repeats. The means and the interval are those that decided."""
    suite, cohort = trials[0], trials[0].cohort
    mean, scored = suite.harmed_mean or suite.open_mean or suite.means[0], cohort.suite.scored.view
    pairs, delta, (improved, worsened) = mean.rule.view, mean.delta, scored.counts
    figures = {
        "mean_delta": delta and delta.mean,
        "ci_lower": delta and delta.ci_lower,
        "ci_upper": delta and delta.ci_upper,
    }
    control_mean, candidate_mean = pairs.table.arm_means(pairs.cases)
    gates, count = {trial.metric: trial for trial in trials}, int(scored.cases.sum())
    return CohortResult(
        name=cohort.name,
        selected=len(cohort.outcomes),
        replayed=replayed_count(cohort),
        scored=count,
        clusters=cohort.usable_units,
        improved_count=improved,
        unchanged_count=count - improved - worsened,
        regressed_count=worsened,
        median_delta=round(float(np.median(scored.delta[scored.cases])), 12) if count else None,
        floor_passed=floor_passed,
        state=state,
        recorded_mean=cohort.table.mean(cohort.table.recorded),
        control_mean=control_mean,
        candidate_mean=candidate_mean,
        ci_confidence=(round(1 - mean.levels.ship, 9), round(1 - mean.levels.harm, 9)) if delta else None,
        looks=[Look(traces=cohort.traces, state=state, **figures)],
        metrics=[
            _metric(spec, gates.get(spec.name) or Trial(cohort, spec.name))
            for spec in cohort.facts.metrics
            if cohort.metrics
        ],
        **figures,
    )


def _metric(spec: MetricSpec, trial: Trial) -> MetricResult:
    pairs = trial.means[0].rule.view
    control_mean, candidate_mean = pairs.table.arm_means(pairs.cases)
    return MetricResult(
        name=spec.name,
        weight=spec.weight,
        gate=spec.gate,
        control_mean=control_mean,
        candidate_mean=candidate_mean,
        delta=trial.means[0].delta,
        passed=not (trial.harmed.any() or trial.harmed_mean or trial.doubts) if spec.gate else None,
    )
