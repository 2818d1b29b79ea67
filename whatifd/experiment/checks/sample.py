"""Harm that the sample could not show: in traces that it lacks, or among many that the change misses."""

from collections.abc import Iterator, Sequence

from whatifd.config import Config
from whatifd.config.filter import parse_filter
from whatifd.experiment.checks.reach import reach_findings
from whatifd.experiment.results import CaseResult
from whatifd.experiment.selection import NOT_REPLAYABLE, Origin
from whatifd.experiment.work import Work
from whatifd.impact.records import ImpactReport
from whatifd.verdict.records import Finding

_MOST_UNREPLAYABLE = 0.1


def input_findings(work: Work, origin: Origin, results: Sequence[CaseResult]) -> Iterator[Finding]:
    yield from unreplayable_findings(work.config, origin, len({r.case.trace.trace_id for r in results}))
    yield from reach_findings(work, results)


def unreplayable_findings(config: Config, origin: Origin, traces: int) -> Iterator[Finding]:
    """What keeps a trace from being replayed, such as a tool call, may be just what the change breaks."""
    if not (skipped := len(origin.unreplayable)):
        return
    are_many = skipped > _MOST_UNREPLAYABLE * (skipped + traces)
    blocks = are_many and not config.selection.accept_unreplayable
    fix = "The verdict does not cover traces like those. whatifd traces shows what each lacks."
    if blocks:
        fix = (
            "Too many traces cannot be replayed. Supply what they lack, leave them out with the cohort's "
            "filter, or set selection.accept_unreplayable: true for a verdict on the rest."
        )
    yield Finding(
        code=NOT_REPLAYABLE,
        severity="blocks_ship" if blocks else "degrades_trust" if are_many else "info",
        message=f"{skipped:,} of the {skipped + traces:,} sampled traces cannot be replayed, and were passed "
        f"over: {origin.reasons}.",
        fix=fix,
    )


def impact_findings(config: Config, impact: ImpactReport) -> Iterator[Finding]:
    """A high impact rules out Ship, unless the run is about those traces or they all fail already."""
    if impact.structural_verdict != "high":
        return
    high, medium, states = impact.counts.high, impact.counts.medium, impact.eval_counts
    terms = parse_filter(config.selection.baseline_cohort.filter)
    selected = [set(term.values) for term in terms if term.kind == "affected"]
    is_sampled = any(each == {"high"} or ("low" not in each and high >= medium) for each in selected)
    yield Finding(
        code="impact_high",
        severity="degrades_trust" if is_sampled or not (states.passing or states.unscored) else "blocks_ship",
        message=f"The agent's manifest no longer serves {high:,} recorded traces, which the sample may not "
        "show.",
        fix="See them with whatifd impact. To judge the change on them, set "
        "selection.baseline_cohort.filter: affected:high. To accept the loss, name the new manifest under "
        "impact.baseline.",
    )
