"""The report as one page. Charts and tables are drawn here; the script draws only the traces."""

from collections.abc import Iterator
from html import escape
from typing import Any

from jinja2 import Template

from whatifd.report import charts, shell, wording
from whatifd.report.alignment import aligned_calls
from whatifd.report.data import LEADING_SECTIONS, ReportData
from whatifd.report.section import Section


def render(report: ReportData) -> str:
    """A page that loads nothing, and may run no script but its own."""
    deltas: dict[str, list[float]] = {}
    for trace in report.traces:
        if trace.delta is not None:
            deltas.setdefault(trace.cohort, []).append(trace.delta)
    sections = list(_sections(report))
    return shell.page(
        shell.PAGE / "report.html",
        assets=[shell.PAGE / name for name in ("detail.js", "table.js")],
        data=_rows(report),
        report=report,
        deltas=deltas,
        histogram=charts.histogram,
        leading=[each for each in sections if each[0] in LEADING_SECTIONS],
        sections=[each for each in sections if each[0] not in LEADING_SECTIONS],
    )


def framed(report: ReportData) -> str:
    """The page in a frame, so that a notebook's styles and the report's do not mix."""
    return (
        f'<iframe title="whatifd report" sandbox="allow-scripts allow-popups allow-popups-to-escape-sandbox" '
        f'style="width:100%;height:720px;border:0" srcdoc="{escape(render(report))}"></iframe>'
    )


def _sections(report: ReportData) -> Iterator[tuple[str, Section, Template]]:
    renderers = dict(report.renderers)
    for name, section in report.sections.items():
        if name in renderers and (path := renderers[name].page_template(section)):
            yield name, section, shell.template(path)


def _rows(report: ReportData) -> list[dict[str, Any]]:
    failures = wording.failures_by_case(report)
    epsilon = report.decision_policy.practical_delta_epsilon
    rows = []
    for trace in sorted(report.all_traces, key=wording.loss):
        row = {key: value for key, value in vars(trace).items() if value is not None}
        row.update(name=wording.case_name(trace), movement=wording.movement(trace, epsilon))
        if trace.is_screened:
            row["screened"] = True
        if trace.evidence:
            row["calls"] = aligned_calls(trace.evidence.arms)
        if trace.case in failures:
            row["failures"] = [(f.arm, wording.cause(f), f.detail) for f in failures[trace.case]]
        rows.append(row)
    return rows
