"""The report as GitHub-flavoured Markdown."""

from collections.abc import Iterator

from whatifd.report import probes, wording
from whatifd.report.data import ReportData, TraceResult
from whatifd.report.layout import explain_command, sections_of
from whatifd.report.text import code, code_block, count, link, markdown, prose, table
from whatifd.verdict.records import Finding

_ROWS = 10
_MARKS = {"ship": "\u2705", "dont_ship": "\u274c", "inconclusive": "\u26a0\ufe0f"}
_NAMES = {"Trace", "Example", "Slice", "Tool", "Metric", "Probe"}


def render(report: ReportData) -> str:
    """The whole report. Long tables stop at their worst rows; the JSON has the rest."""
    return "\n\n".join(blocks(report)) + "\n"


def blocks(report: ReportData, *, advice: str = "") -> list[str]:
    """Self-contained parts, the most important first, so that a comment can drop some.

    `advice` is Markdown to follow the worst traces.
    """
    verdict = f"{_MARKS[report.verdict_state]} {wording.VERDICTS[report.verdict_state]}"
    worst, (leading, others) = wording.worst_traces(report), sections_of(report)
    summary, command = prose(report.summary) + _fix(wording.headline(report)), explain_command(report)
    parts = [
        f"## {verdict}: {code(report.runtime.experiment)}",
        *("\n".join(renderer.markdown_lines(section)) for renderer, section in leading),
        _section("The whole change", summary) if leading else summary,
        command and f"To find the edit at fault, and what can ship without it, run {code(command)}.",
        *map(_finding, wording.untested(report)),
        _table(wording.cohorts(report)),
        *wording.view_notes(report),
        *map(_finding, wording.other_findings(report)),
        _section("Metrics", _table(wording.metrics(report))),
        _probes(report),
        _section("Worst traces", _traces(worst)),
        _section("Missing results", _table(wording.failures(report))),
        advice,
        *("\n".join(renderer.markdown_lines(section)) for renderer, section in others),
        _folded("Slices", _table(wording.slices(report))),
        _folded("Looks", _table(wording.looks(report))),
        _folded(
            "Cost",
            markdown(wording.cost(report)),
            _table(wording.arms(report)),
            _table(wording.tools(report)),
        ),
        _folded(
            "Methodology",
            _entries(wording.methodology(report)),
            _entries([("Limitation", text) for text in report.methodology.limitations]),
        ),
        ", ".join(f"{label} {code(value)}" for label, value in wording.run_facts(report)),
        *_evidence(report),
    ]
    return [part for part in parts if part]


def _probes(report: ReportData) -> str:
    """Open where one of them blocks. Every probe is listed, since a Ship rests on them all."""
    source, text = probes.table(report), probes.summary(report)
    if not source.rows:
        return ""
    edits = [f"{code(place)}\n\n{code_block(words)}" for place, words in probes.texts(report)]
    lines = table(source.header, _cells(source, None), align=source.align)
    every = _folded("Probes", markdown(text), "\n".join(lines), *edits)
    blocking = sum(probe.state in ("harmed", "falling", "broken") for probe in report.probes)
    first = _section("Probes that block", _table(source._replace(rows=source.rows[:blocking])))
    return "\n\n".join(filter(None, [first, every]))


def _section(title: str, body: str) -> str:
    return body and f"### {title}\n\n{body}"


def _folded(title: str, *parts: str) -> str:
    body = "\n\n".join(filter(None, parts))
    return body and f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _entries(entries: list[tuple[str, str]]) -> str:
    return "\n".join(f"- **{label}:** {prose(text)}" for label, text in entries)


def _finding(finding: Finding) -> str:
    return f"**{wording.SEVERITIES[finding.severity]}:** {prose(finding.message)}{_fix(finding)}"


def _fix(finding: Finding | None) -> str:
    step, config = wording.fix_of(finding)
    text = step and f" **Next:** {prose(step)}"
    return text + (f"\n\n{code_block(config, 'yaml')}" if config else "")


def _figure(cell: str) -> str:
    return cell.replace("$", r"\$")


def _cells(source: wording.Table, limit: int | None = _ROWS) -> list[list[str]]:
    columns = zip(source.header, source.align, strict=True)
    escapes = [code if title in _NAMES else markdown if side == "l" else _figure for title, side in columns]
    return [[escape(cell) for escape, cell in zip(escapes, row, strict=True)] for row in source.rows[:limit]]


def _laid_out(source: wording.Table, cells: list[list[str]], total: int) -> str:
    more = f"\n\nAnd {total - _ROWS:,} more." if total > _ROWS else ""
    return "\n".join(table(source.header, cells, align=source.align)) + more if cells else ""


def _table(source: wording.Table) -> str:
    return _laid_out(source, _cells(source), len(source.rows))


def _traces(worst: list[TraceResult]) -> str:
    source = wording.traces(worst[:_ROWS])
    cells = _cells(source)
    for row, trace in zip(cells, worst, strict=False):
        row[0] = link(row[0], trace.url)
    return _laid_out(source, cells, len(worst))


def _evidence(report: ReportData) -> Iterator[str]:
    """Under review, the worst traces' excerpts. Under forensic, every trace's content."""
    shown = [t for t in sorted(report.all_traces, key=wording.loss) if t.evidence]
    details = [f for f in report.all_failures if f.detail]
    if report.profile != "forensic":
        shown, details = shown[:_ROWS], details[:_ROWS]
    if shown:
        yield f"### Evidence for {count(len(shown), 'trace')}, the worst first"
    for trace in shown:
        parts = [f"**{markdown(label)}**\n\n{code_block(text)}" for label, text in _content(trace) if text]
        yield f"{code(wording.case_name(trace))}\n\n{_folded('Outputs', *parts)}"
    for failure in details:
        title = f"{code(failure.trace_id)}, {failure.arm}: {markdown(wording.cause(failure))}"
        yield f"{title}\n\n{_folded('Error', code_block(failure.detail or ''))}"


def _content(trace: TraceResult) -> Iterator[tuple[str, str | None]]:
    if evidence := trace.evidence:
        yield from wording.request(evidence).items()
        for name, arm in evidence.arms.items():
            yield f"Output, {name}", arm.text
            yield f"Tool calls, {name}", "\n".join(f"{c.name} {c.args} -> {c.output}" for c in arm.tool_calls)
            yield f"Judge, {name}", arm.reasoning
