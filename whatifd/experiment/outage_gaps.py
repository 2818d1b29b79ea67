"""Which faults come from an outage or the judge, and not from the experiment."""

from whatifd.base.faults import Fault

_OUTSIDE_CAUSES = (
    "score_timeout",
    "score_out_of_range",
    "judge_error",
    "judge_reply_cut",
    "judge_reply_unreadable",
    "model_error",
    "runner_not_started",
    "simulated_user_failed",
    "simulation_failed",
    "tool_simulation_failed",
)


def is_lost(fault: Fault | None) -> bool:
    """Whether the cause lay outside the experiment, so that a resumed run tries again."""
    return (
        fault is not None and fault.kind == "unknown" and (fault.transient or fault.code in _OUTSIDE_CAUSES)
    )
