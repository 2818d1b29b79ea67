"""The summary that a run prints. Lines carry colour codes, which `click.echo` drops off a terminal."""

import sys
import textwrap
from itertools import compress

from click import style, unstyle

from whatifd.report import probes, wording
from whatifd.report.data import ReportData
from whatifd.report.layout import explain_command, sections_of
from whatifd.report.text import columns, padded, screen_width, terminal
from whatifd.verdict.records import Finding

_ROWS = 5
_DISPENSABLE = ("Weight", "Stage", "Recorded", "Better", "Worse")
_COLOURS = {
    "ship": "green",
    "dont_ship": "red",
    "inconclusive": "yellow",
    "blocks_all": "red",
    "blocks_ship": "red",
    "degrades_trust": "yellow",
    "info": "cyan",
}


def summary(report: ReportData) -> list[str]:
    """The verdict, its figures, the findings with their fixes, and where to look next."""
    worst, (leading, others) = wording.worst_traces(report), sections_of(report)
    blocks = [
        labelled(wording.VERDICTS[report.verdict_state], report.summary, _COLOURS[report.verdict_state])
        + _fix(wording.headline(report)),
        [line for finding in wording.untested(report) for line in _finding(finding)],
        tabulated(wording.cohorts(report), limit=None) + wording.view_notes(report),
        tabulated(wording.metrics(report), limit=None),
        [line for finding in wording.other_findings(report) for line in _finding(finding)],
        _probes(report),
        tabulated(wording.traces(worst[:_ROWS])) + _more(len(worst) - _ROWS),
        tabulated(wording.failures(report)),
        *(renderer.terminal_lines(section) for renderer, section in others),
        _closing(report, worst[0].trace_id if worst else None),
        # Last, since that is what stays on the screen.
        *(renderer.terminal_lines(section) for renderer, section in leading),
    ]
    return [line for block in blocks if block for line in ("", *block)][1:]


def plain_summary(report: ReportData) -> str:
    """The summary without colours."""
    return unstyle("\n".join(summary(report)))


def wrapped(text: str, indent: str = "") -> list[str]:
    """Escaped lines, wrapped to the terminal. A log keeps each paragraph on one line."""
    lines = [terminal(line) for line in text.split("\n")]
    if screen := screen_width():
        width = max(min(screen, 110) - len(indent), 20)
        wrap = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False).wrap
        lines = [terminal(part) for line in lines for part in wrap(line) or [""]]
    return [indent + line for line in lines]


def tabulated(table: wording.Table, limit: int | None = _ROWS) -> list[str]:
    """A table's first rows under a dim header; nothing for a table with none.

    On a narrow terminal, the columns that matter least are left out.
    """
    if not table.rows:
        return []
    for dropped in range(len(_DISPENSABLE) + 1):
        keep = [title not in _DISPENSABLE[:dropped] for title in table.header]
        titles, align, *cells = (
            list(compress(r, keep)) for r in (table.header, table.align, *table.rows[:limit])
        )
        if max(map(len, padded(titles, cells, "".join(align)))) <= (screen_width() or sys.maxsize):
            break
    header, *lines = columns(titles, cells, align="".join(align))
    return [style(header, dim=True), *lines, *_more(len(table.rows) - len(cells))]


def _probes(report: ReportData) -> list[str]:
    text = probes.summary(report)
    return labelled("Probes", text) + tabulated(probes.table(report)) if text else []


def _more(hidden: int) -> list[str]:
    return [f"and {hidden:,} more"] if hidden > 0 else []


def labelled(label: str, text: str, colour: str | None = None) -> list[str]:
    """Escaped and wrapped, after a bold label."""
    first, *rest = wrapped(text, " " * (len(label) + 2))
    return [f"{style(label + ':', fg=colour, bold=True)} {first.lstrip()}", *rest]


def _finding(finding: Finding) -> list[str]:
    label = wording.SEVERITIES[finding.severity]
    return labelled(label, finding.message, _COLOURS[finding.severity]) + _fix(finding)


def _fix(finding: Finding | None) -> list[str]:
    step, config = wording.fix_of(finding)
    lines = wrapped(f"Next: {step}", "  ") if step else []
    return lines + ["    " + terminal(line) for line in config.splitlines()]


def _closing(report: ReportData, worst_id: str | None) -> list[str]:
    lines = labelled("Control", dict(wording.methodology(report))["Control"])
    if cost := wording.cost(report):
        lines += labelled("Cost", cost)
    if report.runtime.config_path:
        lines.append(f"{style('Evidence:', bold=True)} {terminal(wording.command(report, 'view'))}")
        if worst_id:
            arguments = ["--", worst_id] if worst_id.startswith("-") else [worst_id]
            show = wording.command(report, "show", *arguments)
            lines.append(f"{'':10}{terminal(show)}")
    if command := explain_command(report):
        lines.append(f"{style('Which edit:', bold=True)} {terminal(command)}")
    return lines
