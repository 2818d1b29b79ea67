"""Signs that the scores could not have shown harm, or do not answer the user's question."""

from collections.abc import Iterator

from whatifd.base.estimate import TOLERANCE
from whatifd.verdict.cohort import Cohort
from whatifd.verdict.records import Finding, Severity

_FAILING = 0.5
_MOST_LARGE_GAINS = 0.1

_Pitfall = tuple[str, Severity, str, str]


def pitfalls(baseline: Cohort) -> Iterator[Finding]:
    for check in (_known_failures, _low_baseline, _scores_for_deltas):
        for code, severity, message, fix in check(baseline):
            yield Finding(code=code, severity=severity, message=message, fix=fix, cohort=baseline.name)


def known_failures(baseline: Cohort) -> int:
    """The fewest of its traces that failed in production, by their scores or tags."""
    facts = baseline.facts
    low = sum(score < _FAILING for score in facts.production_scores.get(baseline.name, ()))
    return max(low, facts.tagged_failures)


def _known_failures(baseline: Cohort) -> Iterator[_Pitfall]:
    if baseline.facts.shape == "regression_check" and (known := known_failures(baseline)):
        yield (
            "known_failures_unchecked",
            "degrades_trust",
            f"At least {known:,} of the traces are known failures, and a regression_check does not ask "
            "whether the change fixes them.",
            "If it is meant to fix them, set experiment_shape to failure_rescue.",
        )


def _low_baseline(baseline: Cohort) -> Iterator[_Pitfall]:
    facts, table = baseline.facts, baseline.table
    drop = facts.policy.critical_mean_drop
    total = sum(spec.weight for spec in facts.metrics)
    tables = {"the baseline": table}
    for spec in facts.metrics if baseline.metrics else ():
        each = baseline.metrics[spec.name].table
        # A minor metric that is the same in both arms hides nothing, whatever its scale or direction.
        has_moved = len(set(each.arm_means(each.usable))) > 1
        if spec.gate or 2 * spec.weight >= total or (spec.weight and has_moved):
            tables[f"the metric {spec.name!r}"] = each
    for subject, each in tables.items():
        control, _ = each.arm_means(each.usable)
        # A critical drop of 1 turns the limit off.
        if control is not None and control <= drop + TOLERANCE < 1:
            leave_out = "" if each is table else " Or leave it out of the suite score."
            yield (
                "no_room_to_fall",
                "blocks_ship",
                f"Without the change {subject} scores only {control:.2f}, so a fall of {drop:g} could not "
                "show.",
                "Check that scorer.range is the scale that the scorer uses and that a higher score is "
                "better, "
                f"and select traces that went well.{leave_out}",
            )
            return
    control, candidate = table.arm_means(table.usable)
    mean = control if (recorded := table.mean(table.recorded)) is None else recorded
    if mean is None or mean >= _FAILING:
        return
    went_well = min(facts.production_scores.get(baseline.name) or [0]) >= _FAILING
    if went_well and control is not None and candidate is not None and candidate > control + drop:
        yield (
            "scorer_may_be_reversed",
            "blocks_ship",
            f"The scorer gives {mean:.2f} to traces that went well in production, and {candidate:.2f} to the "
            "change, as one would for which lower is better.",
            "Have the scorer give better outputs higher scores. If it does, select the traces by its scores.",
        )
    else:
        yield (
            "baseline_scores_low",
            "degrades_trust",
            f"The baseline scores only {mean:.2f} without the change, so it has little left to lose.",
            "Select traces that went well, from before any regression, and check that the scorer agrees.",
        )


def _scores_for_deltas(baseline: Cohort) -> Iterator[_Pitfall]:
    view = baseline.suite.scored.view
    deltas = view.delta[view.cases & (baseline.table.worst < 0)]
    if len(deltas) and deltas.min() >= 0 and (share := (deltas > _FAILING).mean()) >= _MOST_LARGE_GAINS:
        yield (
            "deltas_look_like_scores",
            "blocks_ship",
            f"No baseline delta is negative and {share:.0%} are above {_FAILING}, as scores would be.",
            "Return the candidate's score minus the control's. If these are deltas, return both as Scores.",
        )
