"""Which of a baseline's recordings need a score.

Where the arms tie at a high score, no score of the recording would make the case regressed or fallen. Such a
recording is *waived*, and stands at 1. That can only raise doubts about the control, so a verdict that has
none is the one that the true scores would give.
"""

from collections.abc import Iterable, Sequence

from whatifd.base.estimate import TOLERANCE
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.facts import Decision, Facts
from whatifd.verdict.outcome import CaseKey, Missing, Outcome

_ABOUT_THE_CONTROL = (
    "floor_control_unlike_production",
    "control_below_recordings",
    "control_could_hide_harm",
    "more_traces_needed",  # The advice asks whether the control would hold up on more traces.
    "more_traces_unlikely_to_help",
)


def tie_high(scores: Iterable[float | Missing], policy: DecisionPolicy) -> bool:
    """Whether a case with these scores, of both arms and one metric, can do without its recording's."""
    every = list(scores)
    known = [score for score in every if not isinstance(score, Missing)]
    if len(known) < len(every) or (lowest := min(known, default=0)) < 1 - policy.critical_mean_drop:
        return False
    return lowest == max(known) or lowest >= 1 - policy.practical_delta_epsilon


def recordings_needed(outcomes: Sequence[Outcome], facts: Facts, decision: Decision) -> set[CaseKey]:
    """The waived recordings that must be scored before `decision` can stand."""
    waived = [outcome for outcome in outcomes if outcome.scores.is_recording_waived]
    if waived and not _needs_all(facts, decision):
        waived = [outcome for outcome in waived if not _still_ties(outcome, facts.policy)]
    return {outcome.key for outcome in waived}


def _still_ties(outcome: Outcome, policy: DecisionPolicy) -> bool:
    """Later repeats, and those of earlier runs, may have broken the tie."""
    every = (outcome.scores, *(outcome.metrics or {}).values())
    return all(tie_high((*each.control, *each.candidate), policy) for each in every)


def _needs_all(facts: Facts, decision: Decision) -> bool:
    doubts_control = any(finding.code in _ABOUT_THE_CONTROL for finding in decision.findings)
    # The recordings tell whether so large a gain comes from a scorer for which lower is better.
    gains = (
        cohort.candidate_mean - cohort.control_mean
        for cohort in decision.cohort_results
        if cohort.name == "baseline" and cohort.candidate_mean is not None and cohort.control_mean is not None
    )
    may_be_reversed = any(gain > facts.policy.critical_mean_drop - TOLERANCE for gain in gains)
    return not facts.control.verified or may_be_reversed or (doubts_control and not decision.rechecks)
