"""The report as one page. Charts and tables are drawn here; the script draws only the traces."""

from base64 import b64encode
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from html import escape
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from pydantic_core import to_json

from whatifd.report import charts, probes, text, wording
from whatifd.report.alignment import aligned_calls
from whatifd.report.data import ReportData
from whatifd.report.section import Section

_PAGE = Path(__file__).parent / "page"


def render(report: ReportData) -> str:
    """A page that loads nothing, and may run no script but its own."""
    script = _joined("diff.js", "detail.js", "table.js")
    deltas: dict[str, list[float]] = {}
    for trace in report.traces:
        if trace.delta is not None:
            deltas.setdefault(trace.cohort, []).append(trace.delta)
    page = _environment().get_template("report.html")
    return page.render(
        report=report,
        deltas=deltas,
        sections=list(_sections(report)),
        style=_joined("base.css", "charts.css", "traces.css"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        # No "<" is left to close the element that holds the data.
        data=to_json(_rows(report)).decode().replace("<", "\\u003c"),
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
            yield name, section, _environment().from_string(path.read_text(encoding="utf-8"))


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
            row["calls"] = aligned_calls(trace.evidence)
        if trace.case in failures:
            row["failures"] = [(f.arm, wording.cause(f), f.detail) for f in failures[trace.case]]
        rows.append(row)
    return rows


def _joined(*names: str) -> str:
    return "\n".join((_PAGE / name).read_text(encoding="utf-8") for name in names)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_PAGE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        wording=wording,
        probes=probes,
        Axis=charts.Axis,
        histogram=charts.histogram,
        interval=text.interval,
        count=text.count,
    )
    environment.filters.update(score=text.score, signed=text.signed, spans=text.spans)
    return environment
