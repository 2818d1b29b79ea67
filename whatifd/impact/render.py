"""An impact report as Markdown, for the terminal and for the page."""

from pathlib import Path

from whatifd.impact.records import BehavioralCheck, Change, ImpactReport, TraceImpact
from whatifd.report.comment import Comment
from whatifd.report.privacy import without_credentials
from whatifd.report.text import code, columns, count, link, markdown, table, terminal
from whatifd.report.wording import VERDICTS

_CHANGES = 30
_TRACES = 10
_NOTES = 10
_CELL = 300
_CHANGE_HEADER = ("Severity", "Changed", "How", "Traces")
_BANNERS = {"high": "dont_ship", "medium": "inconclusive"}
_TRACE_HEADER = ("Trace", "Severity", "Eval", "Why")


def markdown_lines(impact: ImpactReport) -> list[str]:
    """A section that also stands alone. Long tables stop at their worst rows; the JSON has the rest."""
    lines = [f"### Impact on {code(impact.experiment)}: {_title(impact)}", ""]
    lines += [f"- **{label}:** {markdown(text)}" for label, text in _facts(impact)]
    if impact.changes:
        rows = [list(map(markdown, _change(change))) for change in impact.changes[:_CHANGES]]
        lines += ["", *table(_CHANGE_HEADER, rows), *_more(impact.changes, _CHANGES)]
    if impact.traces:
        rows = [
            [link(code(_cut(trace.trace_id)), trace.url), *map(markdown, _trace(trace)[1:])]
            for trace in impact.traces[:_TRACES]
        ]
        lines += ["", *table(_TRACE_HEADER, rows), *_more(impact.traces, _TRACES)]
    for note in impact.notes[:_NOTES]:
        lines += ["", markdown(note)]
    return lines


def terminal_lines(impact: ImpactReport) -> list[str]:
    """The same, as plain text."""
    lines = [terminal(f"Impact on {impact.experiment}: {_title(impact)}")]
    lines += [terminal(f"  {label + ':':<12}{text}") for label, text in _facts(impact)]
    if impact.changes:
        # The longest cell goes last, so that it does not push the others off the screen.
        rows = [_CHANGE_HEADER, *map(_change, impact.changes[:_CHANGES])]
        header, *cells = [(severity, what, traces, how) for severity, what, how, traces in rows]
        lines += ["", *columns(header, cells), *_more(impact.changes, _CHANGES)]
    if impact.traces:
        lines += ["", *columns(_TRACE_HEADER, map(_trace, impact.traces[:_TRACES]))]
        lines += _more(impact.traces, _TRACES)
    notes = [terminal(f"Note: {note}") for note in impact.notes[:_NOTES]]
    return [*lines, "", *notes] if notes else lines


def page_template(impact: ImpactReport) -> Path:
    return Path(__file__).with_name("section.html")


def page(impact: ImpactReport) -> str:
    """One file with every change and every affected trace."""
    from whatifd.report import shell

    folder, replay = Path(__file__).with_name("page"), impact.behavioral_check
    states = {_BANNERS.get(impact.structural_verdict, "ship"), replay and replay.verdict_state}
    counts = impact.counts
    summary = (
        f"The change breaks {counts.high:,} of {count(impact.traces_read, 'trace')}, and may alter "
        f"{counts.medium:,}{' more' if counts.high else ''}."
        if impact.verified
        else "There were no traces, so each change is rated by the worst that it could do."
    )
    return shell.page(
        folder / "impact.html",
        assets=[folder / "impact.css", folder / "impact.js"],
        data=impact.traces,
        impact=impact,
        title=_title(impact),
        state=next((state for state in ("dont_ship", "inconclusive") if state in states), "ship"),
        summary=summary,
        facts=_facts(impact),
        changes=list(map(_change, impact.changes)),
        has_content=any(trace.excerpt for trace in impact.traces),
    )


def comment(impact: ImpactReport) -> Comment:
    """Without excerpts, since the file does not say whether they were masked."""
    impact = without_credentials(impact.cut("default"))
    return Comment("\n".join(markdown_lines(impact)).split("\n\n"), impact.experiment)


def _title(impact: ImpactReport) -> str:
    return impact.structural_verdict.replace("_", " ") + ("" if impact.verified else " (unverified)")


def _facts(impact: ImpactReport) -> list[tuple[str, str]]:
    counts = impact.counts
    window = f" from the last {impact.window_days:g} days" if impact.window_days else ""
    split = f"{counts.high:,} high, {counts.medium:,} medium, {counts.low:,} low or untouched"
    read = f"{impact.traces_read:,}{window}: {split}"
    facts = [("Baseline", impact.baseline.description)]
    facts += (
        [("Traces", read), ("Eval", _by_score(impact))] if impact.verified else [("Traces", f"none{window}")]
    )
    if impact.filter:
        facts.append(("Filter", f"{impact.filter}, which left out {count(impact.traces_left_out, 'trace')}"))
    if impact.prompt_share_rewritten:
        facts.append(("Prompt", f"{impact.prompt_share_rewritten:.1%} of its words rewritten"))
    if impact.behavioral_check:
        facts.append(("Replay", _replay(impact.behavioral_check)))
    return facts + [("Unknown", text) for text in impact.unknown]


def _by_score(impact: ImpactReport) -> str:
    scored = impact.eval_counts
    if not (scored.passing or scored.failing):
        unscored = f"none of the {scored.unscored:,} affected traces has a score, so the scores say nothing"
        return f"clean: {unscored if scored.unscored else 'no trace is known to be affected'}"
    return (
        f"{impact.eval_verdict.replace('_', ' ')}: of the affected traces, {scored.passing:,} pass today, "
        f"{scored.failing:,} fail and {scored.unscored:,} have no score"
    )


def _replay(check: BehavioralCheck) -> str:
    scope = f"{count(check.traces, 'trace')} ({check.share_of_traffic:.1%} of traffic)"
    if check.verdict_state:
        groups = ", ".join(f"{number:,} {group}" for group, number in check.replayed.items())
        extent = f"on these traces: {groups}" if groups else f"which covers only the affected {scope}"
        verdict = f"{VERDICTS[check.verdict_state]}, {extent}"
        return f"{verdict}. {check.summary} For the evidence, run whatifd view {check.run_id}"
    if not check.traces:
        return "no high or medium trace can be replayed"
    cost = "a price is unknown" if check.cost_usd is None else f"${check.cost_usd:,.2f}"
    calls = count(check.model_calls, "model call")
    return f"not run; one turn of each of {scope} would take about {calls} ({cost})"


def _change(change: Change) -> tuple[str, str, str, str]:
    what = " ".join(filter(None, (change.component.replace("_", " ").removesuffix("s"), change.name)))
    touched = ", ".join(f"{number:,} {severity}" for severity, number in change.counts if number)
    return change.severity, _cut(what), _cut(change.summary), touched or "-"


def _trace(trace: TraceImpact) -> tuple[str, ...]:
    others = f" (and {len(trace.reasons) - 1} more)" if len(trace.reasons) > 1 else ""
    asked = f'. Asked: "{_cut(trace.excerpt)}"' if trace.excerpt else ""
    return _cut(trace.trace_id), trace.severity, trace.eval_state, _cut(trace.reasons[0]) + others + asked


def _more(rows: list[Change] | list[TraceImpact], shown: int) -> list[str]:
    return ["", f"And {len(rows) - shown:,} more in the JSON report."] if len(rows) > shown else []


def _cut(text: str) -> str:
    return text if len(text) <= _CELL else text[:_CELL] + "..."
