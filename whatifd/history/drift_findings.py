"""What a comparison with earlier runs adds to a verdict. It can rule out Ship, and never gives Don't Ship."""

from collections.abc import Iterator, Mapping

from whatifd.history.records import Aspect, Comparison, Decay, Delta, Difference
from whatifd.verdict.records import Finding, Severity


def comparison_findings(comparison: Comparison, *, accept: str) -> Iterator[Finding]:
    """For a verdict whose control is the earlier run. `accept` says how to take the new level."""
    before, suite = comparison.before, comparison.suite
    paired, new, removed = len(comparison.cases), len(comparison.new_cases), len(comparison.removed_cases)
    if comparison.changes["judge"] == "changed" and not comparison.rejudged:
        yield Finding(
            code="judge_changed",
            severity="blocks_all",
            message=f"{before} was scored by another judge, rubric or set of weights, so its scores cannot "
            "be compared with these.",
            fix=f"Score both runs in the same way. {accept}".strip(),
        )
        return
    if not paired:
        yield Finding(
            code="no_shared_cases",
            severity="blocks_all",
            message=f"No case is also in {before}, so there is nothing to compare.",
            fix=f"Run the same cases, under the same ids. {accept}".strip(),
        )
    elif new or removed:
        yield Finding(
            code="cases_changed",
            severity="degrades_trust" if removed or new > paired else "info",
            message=f"Cases since {before}: {new:,} new and {removed:,} removed. Only the {paired:,} in "
            "both can be compared.",
        )
    elif comparison.changes["cases"] == "changed":
        yield Finding(
            code="cases_edited",
            severity="degrades_trust",
            message=f"The cases have the same ids as in {before}, but their content differs, so a move in "
            "the scores may come from the cases.",
            fix="Give an edited case a new id, and give another set of cases another experiment name.",
        )
    if suite and suite.status != "clean" and (suite.status == "critical" or not suite.within_noise):
        noise = " That is within noise, but too large to Ship." if suite.within_noise else ""
        yield Finding(
            code=f"{suite.status}_drop",
            severity="blocks_ship" if suite.status == "critical" else "degrades_trust",
            message=f"{_drop(suite, before)}.{noise}{_differing(comparison.changes)}",
            fix=("Add cases or repeats." if noise else f"Look at the cases that fell. {accept}").strip(),
        )


def drift_findings(comparison: Comparison, *, to_blame: bool, accept: str) -> Iterator[Finding]:
    """For a verdict with its own control, where the change may not be what caused the drop."""
    suite = comparison.suite
    if suite and suite.status != "clean" and not suite.within_noise:
        yield Finding(
            code=f"{suite.status}_drop",
            severity=_severity(suite.status, to_blame),
            message=f"{_drop(suite, comparison.before)}.{_differing(comparison.changes)}{_blame(to_blame)}",
            fix=f"Look at the cases that fell. {accept}",
        )


def decay_findings(decay: Decay, run_id: str, *, to_blame: bool | None, accept: str) -> Iterator[Finding]:
    """`to_blame` is `None` where the run has no control but the baseline, and so answers for any drop."""
    if decay.flagged:
        yield Finding(
            code="slow_decay",
            severity=_severity(decay.status, to_blame is not False),
            message=f"{_drop(decay, decay.best_run_id)}, the best earlier baseline. That is more than luck "
            f"explains.{_differing(decay.changes)}{'' if to_blame is None else _blame(to_blame)}",
            fix=f"See which cases fell with whatifd diff {decay.best_run_id} {run_id}. {accept}",
        )


def _severity(status: str, to_blame: bool) -> Severity:
    if not to_blame:
        return "info"
    return "blocks_ship" if status == "critical" else "degrades_trust"


def _drop(move: Delta | Decay, name: str) -> str:
    share = -(move.relative or 0)
    return f"The suite score, {move.after:.3f}, is {share:.1%} below the {move.before:.3f} of {name}"


def _differing(changes: Mapping[Aspect, Difference]) -> str:
    changed = [aspect for aspect, difference in changes.items() if difference == "changed"]
    return f" Changed since then: {', '.join(changed)}." if changed else ""


def _blame(to_blame: bool) -> str:
    if to_blame:
        return " The change scores below its own control too, so it adds to the drop."
    return " This run's own control does not show that the change is the cause."
