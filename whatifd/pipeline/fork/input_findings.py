"""Harm that the sample could not show: in traces that it lacks, or among many that the change misses."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from whatifd.config import Config
from whatifd.config.filter import parse_filter
from whatifd.decision.views import TOLERANCE
from whatifd.models.names import inspect_name
from whatifd.pipeline.fork.results import Attempt, CaseResult, Suite
from whatifd.pipeline.fork.selection import NOT_REPLAYABLE, Origin
from whatifd.pipeline.fork.work import Work
from whatifd.types.case import Case
from whatifd.types.impact import ImpactReport
from whatifd.types.outcome import Missing
from whatifd.types.verdict import Finding

_MOST_UNREPLAYABLE = 0.1


def input_findings(work: Work, origin: Origin, results: Sequence[CaseResult]) -> Iterator[Finding]:
    yield from unreplayable_findings(work.config, origin, len({r.case.trace.trace_id for r in results}))
    yield from _diluted_harm(work, results)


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


def _diluted_harm(work: Work, results: Sequence[CaseResult]) -> Iterator[Finding]:
    """Cases that a part of the change never reaches score alike in both arms, and pull the mean to zero."""
    baseline = [result for result in results if result.case.cohort == "baseline" and not result.is_new]
    reached: defaultdict[str, list[CaseResult]] = defaultdict(list)
    for result in baseline:
        for key in _keys_that_reach(work, result.case):
            reached[key].append(result)
    if not (narrow := {key: group for key, group in reached.items() if len(group) < len(baseline)}):
        return
    suite = Suite(work.config, results)

    def mean(attempts: Sequence[Attempt]) -> float:
        return fmean(0 if isinstance(score := suite.score(each), Missing) else score for each in attempts)

    for key, group in narrow.items():
        delta = fmean(mean(result.candidate) - mean(result.control) for result in group)
        if delta < -work.config.decision.critical_mean_drop - TOLERANCE:
            yield Finding(
                code="changed_cases_fell",
                severity="blocks_ship",
                message=f"change.{key} reached only {len(group):,} of the {len(baseline):,} baseline cases, "
                f"and those moved by {delta:+.3f}, which the cohort's mean hides.",
                fix="Read them in whatifd view. If it may be noise, raise target.repeats, or narrow "
                "selection.baseline_cohort.filter to the traces that the change reaches.",
                cohort="baseline",
            )


def _keys_that_reach(work: Work, case: Case) -> Iterator[str]:
    arms, change = work.arms, work.config.change
    yield from (f"prompt_edits[{position}]" for position in sorted(arms.matched_edits(case)))
    old, new = (arms.settings(case, arm) for arm in ("control", "candidate"))
    if old.system_prompt != new.system_prompt and not change.prompt_edits:
        yield change.prompt_keys[0]
    if change.model and (inspect_name(old.model or "") or old.model) != (
        inspect_name(change.model) or change.model
    ):
        yield "model"
    if arms.tools(case, "control") != arms.tools(case, "candidate"):
        yield "tools_file"
    for key, value in change.overrides.items():
        if old.overrides.get(key) != value and (
            work.config.target.kind != "builtin" or arms.sends(case, key)
        ):
            yield f"overrides.{key}"
