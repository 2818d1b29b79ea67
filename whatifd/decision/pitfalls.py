"""Warnings that a sound verdict may still not answer the user's question."""

from collections.abc import Iterator

import numpy as np

from whatifd.decision.cohort import Cohort
from whatifd.decision.views import mean_of
from whatifd.types.verdict import Finding

_FAILING = 0.5


def pitfalls(baseline: Cohort) -> Iterator[Finding]:
    for check in (_known_failures, _low_baseline, _scores_for_deltas):
        for code, message, fix in check(baseline):
            yield Finding(
                code=code, severity="degrades_trust", message=message, fix=fix, cohort=baseline.name
            )


def _known_failures(baseline: Cohort) -> Iterator[tuple[str, str, str]]:
    facts = baseline.facts
    low = sum(score < _FAILING for score in facts.production_scores.get(baseline.name, ()))
    if facts.shape == "regression_check" and (known := max(low, facts.tagged_failures)):
        yield (
            "known_failures_unchecked",
            f"At least {known:,} of the traces are known failures, and a regression_check does not ask "
            "whether the change fixes them.",
            "If it is meant to fix them, set experiment_shape to failure_rescue.",
        )


def _low_baseline(baseline: Cohort) -> Iterator[tuple[str, str, str]]:
    table = baseline.table
    mean = mean_of(table.recorded)
    if mean is None:
        mean, _ = table.arm_means(table.usable)
    if mean is not None and mean < _FAILING:
        yield (
            "baseline_scores_low",
            f"The baseline scores only {mean:.2f} without the change, so it has little left to lose.",
            "Select traces that went well, from before any regression, and check that the scorer agrees.",
        )


def _scores_for_deltas(baseline: Cohort) -> Iterator[tuple[str, str, str]]:
    view = baseline.suite.scored.view
    deltas = view.delta[view.cases & (baseline.table.worst < 0)]
    if len(deltas) and deltas.min() >= 0 and np.median(deltas) > _FAILING:
        yield (
            "deltas_look_like_scores",
            f"No baseline delta is negative and most are above {_FAILING}, as scores would be.",
            "Return the candidate's score minus the control's, or return both as Scores.",
        )
