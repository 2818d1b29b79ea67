"""Results that were lost to an outage or to the judge, and whether harm could hide in them.

The verdict takes equal gaps in both arms to hide no harm. These can be filled, so they get no such trust.
"""

from collections.abc import Sequence
from dataclasses import replace

from whatifd.decision import Decision, Facts, decide
from whatifd.pipeline.fork.results import Attempt, CaseResult, Suite
from whatifd.types.case import Fault
from whatifd.types.verdict import Finding

_OUTSIDE_CAUSES = (
    "score_timeout",
    "score_out_of_range",
    "judge_error",
    "judge_reply_unreadable",
    "model_error",
    "runner_not_started",
    "simulation_failed",
    "tool_simulation_failed",
)


def is_lost(fault: Fault | None) -> bool:
    """Whether the cause lay outside the experiment, so that a resumed run tries again."""
    return (
        fault is not None and fault.kind == "unknown" and (fault.transient or fault.code in _OUTSIDE_CAUSES)
    )


def at_worst(results: Sequence[CaseResult], suite: Suite, facts: Facts) -> Decision | None:
    """The decision had every lost result gone against the change, or `None` where none was lost."""
    if not any(map(_could_hide_harm, results)):
        return None

    def filled(attempts: list[Attempt], score: float) -> list[Attempt]:
        given = {metric.name: score for metric in suite.metrics}
        return [Attempt(given=given) if _was_lost(attempt) else attempt for attempt in attempts]

    worst = [
        replace(r, control=filled(r.control, 1), candidate=filled(r.candidate, 0))
        if _could_hide_harm(r)
        else r
        for r in results
    ]
    return decide([suite.outcome(result) for result in worst if not result.is_new], facts)


def lost_finding(results: Sequence[CaseResult]) -> Finding:
    return Finding(
        code="results_lost",
        severity="blocks_ship",
        message=f"{sum(map(_could_hide_harm, results)):,} of the {len(results):,} cases lost a result to an "
        "outage or to the judge, and harm in those would overturn the verdict.",
        fix="Run whatifd fork --resume, which repeats only those calls. If they fail again, mend the cause "
        "under Missing results, or filter those traces out.",
    )


def _could_hide_harm(result: CaseResult) -> bool:
    attempts = [*result.control, *result.candidate]
    first = attempts[0].output
    return any(map(_was_lost, attempts)) and (first is None or any(a.output != first for a in attempts))


def _was_lost(attempt: Attempt) -> bool:
    replay_fault = attempt.replay.fault if attempt.replay else None
    return is_lost(replay_fault) or any(is_lost(grade.fault) for grade in attempt.grades.values())
