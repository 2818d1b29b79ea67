"""A cohort's standing, in words."""

from whatifd.base.estimate import TOLERANCE
from whatifd.verdict.assess import Standing
from whatifd.verdict.causes import with_causes
from whatifd.verdict.cohort import Cohort
from whatifd.verdict.doubts import DOUBTS
from whatifd.verdict.records import Finding
from whatifd.verdict.rules import NoHarm, Rescue

_MORE = "Run with more traces."
_READ = "Read the traces with the lowest deltas, and mend the change."
_VERIFY = (
    "Say what the agent is without the change: set control.ref, or control.system_prompt, control.model "
    "or control.overrides. If the agent is deterministic, set control.mode to recorded."
)


def explain(cohort: Cohort, gate: str | None, standing: Standing) -> Finding:
    """The finding for the suite score, or for the gate metric of that name."""
    subject = (
        f"the {cohort.name} cohort" if gate is None else f"the gate {gate!r} in the {cohort.name} cohort"
    )
    code, rule = standing.code, standing.rule
    if code in ("worse_than_recordings", "control_unverified"):
        message, fix = _unverified(subject, code), _VERIFY
    elif code == "interval_too_wide":
        message = f"The interval for {subject} is wider than max_ci_width, {rule.policy.max_ci_width:g}"
        message, fix = f"{message}: the mean moved by {_figures(standing)}.", _MORE
    elif code in DOUBTS:
        message, fix = DOUBTS[code](subject, cohort, cohort.assessment(gate))
    elif isinstance(rule, Rescue):
        message, fix = _rescue(standing, rule)
    else:
        assert isinstance(rule, NoHarm)
        message, fix = _no_harm(subject, standing, rule)
    if rule.view.name != "A" and code not in DOUBTS:
        is_errors = rule.view.name == "C"
        counted = (
            "errors counted as the worst score" if is_errors else "missing results counted against the change"
        )
        message, fix = with_causes(
            f"With {counted}, {message[0].lower()}{message[1:]}",
            cohort,
            lambda f: f.arm == "candidate" and (f.kind == "error" or not is_errors),
        )
        if code == "results_lost":
            fix = (
                "Run whatifd fork --resume, which repeats only the lost calls. If they fail again: "
                f"{fix[0].lower()}{fix[1:]}"
            )
    passes = standing.state == "passes"
    return Finding(
        code=code,
        severity="info" if passes else "blocks_ship",
        message=message,
        fix=None if passes else fix,
        cohort=cohort.name,
    )


def explain_gaps(cohort: Cohort) -> Finding | None:
    """A note of the cases left out of the figures, unless those gaps have a finding already."""
    view = cohort.suite.standing.rule.view
    if view.name != "A" or view.cases.all():
        return None
    message = f"The {cohort.name} figures leave out {(~view.cases).sum():,} of {len(view.cases):,} cases."
    message, fix = with_causes(message, cohort, lambda failure: failure.arm != "recorded")
    return Finding(
        code="cases_left_out", severity="degrades_trust", message=message, fix=fix, cohort=cohort.name
    )


def _figures(standing: Standing) -> str:
    delta = standing.delta
    assert delta is not None
    return f"{delta.mean:+.3f} (interval {delta.ci_lower:+.3f} to {delta.ci_upper:+.3f})"


def _no_harm(subject: str, standing: Standing, rule: NoHarm) -> tuple[str, str]:
    if not rule.has_cases:
        return f"No case of {subject} has a score in both arms.", "Mend the failures that the report lists."
    policy, moved = rule.policy, f"The mean of {subject} moved by {_figures(standing)}"
    if standing.state == "passes":
        return f"{moved}, which rules out a drop of {policy.critical_mean_drop:g}.", ""
    chance = standing.code == "not_settled"
    doubt, fix = (", but that could be chance", _MORE) if chance else ("", _READ)
    if rule.drop_too_large and standing.code != "too_many_regressed":
        return f"{moved}, a larger drop than the {policy.max_mean_drop:g} allowed{doubt}.", fix
    if rule.too_many_regressed:
        share, allowed = rule.regressed.mean, policy.max_baseline_regression_ratio
        improved, worsened = rule.view.counts
        agrees = abs(share - (worsened - improved) / rule.view.cases.sum()) < 0.0005
        worse = "got worse" if agrees or rule.view.unrecorded.all() else "fell below its recordings"
        return (
            f"A net {share:.1%} of {subject} {worse}, more than the {allowed * 100:g}% allowed{doubt}.",
            fix,
        )
    return f"{moved}, which does not rule out a drop of {policy.critical_mean_drop:g}.", _MORE


def _rescue(standing: Standing, rule: Rescue) -> tuple[str, str]:
    if not rule.fixable.any():
        return (
            "No failure with room to improve has a score in both arms.",
            "Mend the failures that the report lists.",
        )
    improved, needed = _fixes(rule)
    if standing.state == "passes":
        return f"{improved}, and their cohort's mean moved by {_figures(standing)}.", ""
    if standing.state == "harmed":
        fix = "Read the failures that remain and mend the change, or lower min_failure_improvement_ratio."
        return f"{improved}, well short of {needed}.", fix
    if not rule.fixes_enough:
        return f"{improved}, short of {needed}, but that could be chance.", _MORE
    if not rule.gains_enough:
        message = f"{improved}, but their cohort's mean moved by only {_figures(standing)}."
        return message, "Read the failures that got worse, or lower practical_delta_epsilon."
    return f"{improved}, but that could be chance.", _MORE


def _fixes(rule: Rescue) -> tuple[str, str]:
    """What the change fixed and what it had to, in figures that agree with the cohort's Better and Worse."""
    view, share = rule.view, rule.policy.min_failure_improvement_ratio
    (wins, losses), cases = view.counts, int(view.cases.sum())
    better, anyway = (view.table.mean(arm, rule.fixable) or 0.0 for arm in (view.better, view.control_better))
    if not anyway and abs(better * cases - wins) < TOLERANCE:
        return (
            f"The change improved {wins:,} of {cases:,} failures",
            f"the {round(share * cases, 1):g} needed",
        )
    against_control = f"The change beat the control on {wins:,} of {cases:,} failures and lost on {losses:,}"
    if rule.wins_enough:
        return against_control, f"the {share:.0%} needed"
    return (
        f"{against_control}. Of those with room to improve, it raised {better:.0%} above their recordings"
        + (f", against {anyway:.0%} without it" if anyway else ""),
        f"the {anyway + share * (1 - anyway):.0%} needed",
    )


def _unverified(subject: str, code: str) -> str:
    if code == "worse_than_recordings":
        return (
            f"Against the recordings, {subject} fails, but with no control known to lack the change, "
            "that may be the agent's own randomness."
        )
    return (
        f"The control may already hold the change, and for {subject} the comparison with it is not "
        "borne out by the comparison with the recordings."
    )
