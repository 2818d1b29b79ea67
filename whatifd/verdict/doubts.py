"""Why scores that pass still cannot Ship, in words."""

from whatifd.verdict.assess import Assessment
from whatifd.verdict.causes import with_causes
from whatifd.verdict.cohort import Cohort
from whatifd.verdict.fallen import MOST_FALLEN

_ACCEPT = "control:\n  accept_gap: true"


def _fallen(subject: str, cohort: Cohort, assessment: Assessment) -> tuple[str, str]:
    assert assessment.fallen is not None
    message = (
        f"Without the change, {assessment.fallen.share:.0%} of {subject} stays far below its recordings each "
        f"time that it is replayed, and noise explains at most {MOST_FALLEN:.0%}. The control is not "
        "production, so harm in those cases could not show."
    )
    return message, _mend_control(cohort)


def _partly_fallen(subject: str, cohort: Cohort, assessment: Assessment) -> tuple[str, str]:
    assert assessment.fallen is not None
    assert assessment.with_control_mended is not None
    message = (
        f"Without the change, {assessment.fallen.share:.0%} of {subject} stays far below its recordings, so "
        "harm in those cases could not show. Had the control matched them, the mean would have moved by "
        f"{assessment.with_control_mended.mean:+.3f}, which does not rule out a drop of "
        f"{cohort.facts.policy.critical_mean_drop:g}."
    )
    return message, _mend_control(cohort)


def _mend_control(cohort: Cohort) -> str:
    if not cohort.facts.has_config:
        return (
            "Make the control what production ran, and have delta_fn replay it at each call: a case that is "
            "only hard passes in the end, which one stored score cannot show. If you know that the control "
            "is sound, pass accept_gap=True."
        )
    return (
        "Check that the control lacks the change (name a good commit under control.ref), and that it has "
        "production's files, settings and model. If the agent has changed since these traces, say "
        f"so.\n{_ACCEPT}"
    )


def _blind(subject: str, cohort: Cohort, assessment: Assessment) -> tuple[str, str]:
    if not assessment.gaps.blind.any():
        assessment = assessment.this_run
    message, fix = with_causes(
        f"{assessment.gaps.blind.sum():,} cases of {subject} have no score with the change, though the "
        "control "
        "fails as often. If they hid harm, the mean would have moved by "
        f"{assessment.blind_at_worst.delta.mean:+.3f}",
        cohort,
        lambda failure: failure.arm == "candidate",
    )
    if cohort.facts.has_config and "\n" not in fix:
        fix += f" To Ship without having seen those cases, say so.\n{_ACCEPT}"
    return message, fix


def _copies(subject: str, cohort: Cohort, assessment: Assessment) -> tuple[str, str]:
    assert cohort.copies_once is not None
    return (
        f"The {cohort.traces:,} traces of {subject} hold only {cohort.copies_once[0].max() + 1:,} that are "
        "independent and not copies of each other, and those alone do not settle it.",
        "Use more traces that differ.",
    )


def _rerun(subject: str, cohort: Cohort, assessment: Assessment) -> tuple[str, str]:
    return (
        f"With the earlier runs {subject} passes, but this run's own scores do not: their mean moved by "
        f"{assessment.this_run.standing.rule.delta.mean:+.3f}.",
        "Run with more traces, or raise target.repeats.",
    )


def _turns(subject: str, cohort: Cohort, assessment: Assessment) -> tuple[str, str]:
    assert assessment.whole_turns is not None
    return (
        f"With each turn rated by its worst step, the mean of {subject} moved by "
        f"{assessment.whole_turns.mean:+.3f}, which does not rule out a drop of "
        f"{cohort.facts.policy.critical_mean_drop:g}.",
        "Read the steps with the lowest deltas. If they are noise, run with more traces.",
    )


DOUBTS = {
    "turns_may_be_harmed": _turns,
    "control_below_recordings": _fallen,
    "control_could_hide_harm": _partly_fallen,
    "gaps_could_hide_harm": _blind,
    "too_few_distinct_traces": _copies,
    "rerun_not_settled": _rerun,
}
"""For each finding code, what gives its message and its fix."""
