"""Traces that the sample had to pass over."""

from collections.abc import Iterator, Sequence

from whatifd.config import Config
from whatifd.experiment.selection import NOT_REPLAYABLE, Origin
from whatifd.traces.trace import Trace
from whatifd.verdict.records import Finding

_MOST_NAMED = 5


def unreplayable_findings(config: Config, origin: Origin, traces: Sequence[Trace]) -> Iterator[Finding]:
    """What keeps a trace from being replayed, such as a tool call, may be just what the change breaks.

    Breaking all of them would lower the mean by their share. A large failure cohort must not dilute that.
    """
    if not (skipped := len(origin.unreplayable)):
        return
    drawn = skipped + len(traces)
    if origin.is_whole:
        names = ", ".join(list(origin.unreplayable)[:_MOST_NAMED]) + (
            ", ..." if skipped > _MOST_NAMED else ""
        )
        yield Finding(
            code="case_not_replayable",
            severity="blocks_ship",
            message=f"{skipped:,} of the set's {drawn:,} traces cannot be replayed ({names}): "
            f"{origin.reasons}.",
            fix="Every case of a fixed set must be replayed. Supply what they lack, or take them out of it.",
        )
        return
    baseline = sum(trace.cohort == "baseline" for trace in traces) or len(traces)
    are_many = skipped > config.decision.max_mean_drop * (skipped + baseline)
    blocks = are_many and not config.selection.accept_unreplayable
    fix = "The verdict does not cover traces like those. whatifd traces shows what each lacks."
    if blocks:
        fix = (
            f"Too many traces cannot be replayed, beside a baseline of {baseline:,}. Supply what they lack, "
            "leave them out with the cohort's filter, or set selection.accept_unreplayable: true for a "
            "verdict on the rest."
        )
    yield Finding(
        code=NOT_REPLAYABLE,
        severity="blocks_ship" if blocks else "degrades_trust" if are_many else "info",
        message=f"{skipped:,} of the {drawn:,} sampled traces cannot be replayed, and were passed "
        f"over: {origin.reasons}.",
        fix=fix,
    )
