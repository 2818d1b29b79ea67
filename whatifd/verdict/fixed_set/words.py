"""A fixed set's standing in words, with each case by name."""

from collections.abc import Iterator, Sequence

import numpy as np

from whatifd.verdict.causes import with_causes
from whatifd.verdict.fixed_set.draws import Draws
from whatifd.verdict.fixed_set.mean import Mean
from whatifd.verdict.fixed_set.trial import Doubt, Trial
from whatifd.verdict.outcome import CaseKey, case_label
from whatifd.verdict.records import Finding, Severity
from whatifd.verdict.rules import Rescue
from whatifd.verdict.table import ERROR, Mask

_MOST_NAMED = 5
_READ = "Read it with whatifd show, and mend the change."
_SET_CONTROL = (
    "Say what the agent is without the change: set control.ref, or control.system_prompt, control.model or "
    "control.overrides. Or use control.mode: baseline, and accept a run's level with whatifd baseline pin."
)
NO_ROOM = Finding(
    code="floor_no_room_to_improve",
    severity="blocks_all",
    message="The scorer sees no room to improve in any case of the failure cohort.",
    fix="Use a rubric that sees these failures, or set experiment_shape to regression_check.",
    cohort="failure",
)
FIX_UNDONE = "earlier_fix_undone"


def harm(trial: Trial) -> Iterator[Finding]:
    if trial.harmed.any():
        count = trial.harmed.sum()
        message = f"reliably got worse{on_gate(trial.metric)}: {_named(trial, trial.harmed)}"
        message, fix = f"{'One case' if count == 1 else f'{count:,} cases'} {message}.", _READ
        if (trial.cases[0].draws.table.candidate[trial.harmed] == ERROR).any():
            message, fix = with_causes(message, trial.cohort, lambda failure: failure.arm == "candidate")
        yield _finding(trial, "case_regressed", message, fix)
    elif (mean := trial.harmed_mean) and mean.harm:
        limit = mean.policy.max_baseline_regression_ratio
        reasons = {
            "mean_dropped": f"a larger drop than the {mean.policy.max_mean_drop:g} allowed",
            "too_many_regressed": f"and more than {limit:.0%} of the replays got worse",
            "failures_not_fixed": f"well short of fixing {mean.policy.min_failure_improvement_ratio:.0%}",
        }
        message = f"{_moved(trial, mean)}, {reasons[mean.harm]}.{_to_look_at(trial, mean)}"
        yield _finding(trial, mean.harm, message, "Read those cases, and mend the change.")


def unproven(finding: Finding) -> Finding:
    message = (
        f"{finding.message} That is against the recordings, and with no control known to lack the change it "
        "may be the agent's own randomness."
    )
    return finding.model_copy(
        update={"code": "worse_than_recordings", "message": message, "fix": _SET_CONTROL}
    )


def passes(trial: Trial) -> Finding:
    mean, count = trial.means[0], len(trial.made)
    none = (
        "The case did not reliably get worse"
        if count == 1
        else f"None of the {count:,} cases reliably got worse"
    )
    if isinstance(mean.rule, Rescue):
        message = f"The change fixed enough of the failures. {_moved(trial, mean)}."
    else:
        message = (
            f"{none}. {_moved(trial, mean)}, which rules out a drop of {mean.policy.critical_mean_drop:g}."
        )
    return _finding(trial, "cohort_passes", message, None, "info")


def notes(trial: Trial) -> Iterator[Finding]:
    if (failing := trial.cases[0].failing).any() and not trial.doubts:
        message = (
            "These fail with the change and without it, so harm to them could not show: "
            f"{_named(trial, failing)}."
        )
        fix = "To require that one passes, give it the tag must-pass."
        yield _finding(trial, "cases_still_failing", message, fix, "degrades_trust")


def doubt(trial: Trial, found: Doubt) -> Finding:
    if found.cases is None:
        message, fix = _open_mean(trial, found.code)
    else:
        message, fix = _open_cases(trial, found.code, found.cases)
    if found.code in ("case_not_scored", "missing_outcomes"):
        message, fix = with_causes(message, trial.cohort, lambda failure: failure.arm == "candidate")
    return _finding(trial, found.code, message, fix)


def _open_cases(trial: Trial, code: str, cases: Mask) -> tuple[str, str]:
    message, fix = {
        "case_not_scored": ("Too few replays with the change have a score", ""),
        "missing_outcomes": ("With missing scores counted against the change, these got worse", ""),
        "control_unverified": (
            "The control may hold the change, and these fell below their recordings",
            _SET_CONTROL,
        ),
        "case_not_settled": ("These scored lower with the change, but that could be chance", _READ),
        "case_fails_in_both_arms": (
            "These should pass, and fall short both with the change and without it",
            "Mend the agent or put back the fix, and check that the control lacks "
            "the change. If a case is out of date, take it out of the set. To Ship with cases that fall "
            "short of their recordings, unless they are tagged must-pass, say so."
            "\ncontrol:\n  accept_gap: true",
        ),
    }[code]
    return f"{message}{on_gate(trial.metric)}: {_named(trial, cases)}.", fix


def _open_mean(trial: Trial, code: str) -> tuple[str, str]:
    mean = trial.open_mean or trial.means[0]
    policy, moved = mean.policy, _moved(trial, mean)
    if code == "missing_outcomes":
        return f"{moved}, but it does not pass with missing scores counted against the change.", ""
    if code == "control_unverified":
        return (
            f"{moved}, but the control may hold the change, and the recordings do not bear it out.",
            _SET_CONTROL,
        )
    more = "Raise target.repeats." if trial.cohort.facts.control.is_replayed else _SET_CONTROL
    if code == "interval_too_wide":
        return f"{moved}, and that interval is wider than max_ci_width, {policy.max_ci_width:g}.", more
    aim = f"it fell by at most {policy.max_mean_drop:g}"
    if isinstance(mean.rule, Rescue):
        aim = (
            f"the change fixes {policy.min_failure_improvement_ratio:.0%} of the failures that the "
            "control has"
        )
    return f"{moved}, which does not show that {aim}.{_to_look_at(trial, mean)}", more


def _moved(trial: Trial, mean: Mean) -> str:
    subject = f"the {trial.cohort.name} cohort{on_gate(trial.metric)}"
    if not (delta := mean.delta):
        return f"No replay of {subject} has a score in both arms"
    return (
        f"Over {mean.rounds:,} repeats the mean of {subject} moved by {delta.mean:+.3f} "
        f"(interval {delta.ci_lower:+.3f} to {delta.ci_upper:+.3f})"
    )


def _to_look_at(trial: Trial, mean: Mean) -> str:
    if isinstance(mean.rule, Rescue):
        label, cases = "Still failing", trial.cases[0].failing
    else:
        label, cases = "Worst", mean.draws.known.deltas < -mean.policy.practical_delta_epsilon
    return f" {label}: {_named(trial, cases)}." if cases.any() else ""


def _named(trial: Trial, cases: Mask) -> str:
    draws = next((each for each in trial.cases if each.harmed.any()), trial.cases[0]).draws
    return named(draws, [outcome.key for outcome in trial.cohort.outcomes], cases)


def named(draws: Draws, keys: Sequence[CaseKey], cases: Mask) -> str:
    """The worst first, each with its means and its repeats."""
    known, rows = draws.known, np.flatnonzero(cases)
    rows = rows[np.argsort(np.nan_to_num(known.deltas[rows]), kind="stable")]
    names = []
    for row in rows[:_MOST_NAMED].tolist():
        means = f"{known.control_means[row]:.2f} to {known.candidate_means[row]:.2f} in "
        figures = f"{'' if np.isnan(known.deltas[row]) else means}{draws.counts[row]} repeats"
        names.append(f"{case_label(*keys[row])} ({figures})")
    return ", ".join(names) + (f" and {len(rows) - _MOST_NAMED:,} more" if len(rows) > _MOST_NAMED else "")


def on_gate(metric: str | None) -> str:
    return "" if metric is None else f" on the gate {metric!r}"


def _finding(
    trial: Trial, code: str, message: str, fix: str | None, severity: Severity = "blocks_ship"
) -> Finding:
    return Finding(code=code, severity=severity, message=message, fix=fix, cohort=trial.cohort.name)
