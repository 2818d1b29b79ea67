"""The report as one page. Charts and tables are drawn here; the script draws only the traces."""

from collections.abc import Iterator
from html import escape

from jinja2 import Template

from whatifd.report import rows, shell
from whatifd.report.charts import Histogram
from whatifd.report.data import LEADING_SECTIONS, ReportData
from whatifd.report.section import Section


def render(report: ReportData) -> str:
    """A page that loads nothing, and may run no script but its own."""
    return "".join(parts(report))


def parts(report: ReportData, with_evidence: rows.EvidenceReader = iter) -> Iterator[str]:
    """The page bit by bit, so that a large run is never all in memory."""
    data, sections = rows.table_data(report), list(_sections(report))
    return shell.parts(
        shell.PAGE / "report.html",
        assets=[shell.PAGE / name for name in ("filters.js", "links.js", "detail.js", "table.js")],
        data=data,
        records=rows.table_rows(report, with_evidence),
        report=report,
        unit=data["unit"],
        histograms={cohort: Histogram.of(each) for cohort, each in rows.moves(report).items()},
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
    renderers = report.renderers()
    for name, section in report.sections.items():
        if name in renderers and (path := renderers[name].page_template(section)):
            yield name, section, shell.template(path)
