"""What the Markdown report and the terminal's summary agree on, besides their wording."""

from whatifd.report import wording
from whatifd.report.data import LEADING_SECTIONS, ReportData
from whatifd.report.section import Renderer, Section

Shown = list[tuple[Renderer, Section]]


def sections_of(report: ReportData) -> tuple[Shown, Shown]:
    """Those that should be read first, and the others."""
    first = [report.sections.get(name) for name in LEADING_SECTIONS]
    leading = [each for each in report.shown_sections if each[1] in first]
    return leading, [each for each in report.shown_sections if each not in leading]


def explain_command(report: ReportData) -> str:
    """Empty unless the run was blocked with cases that got worse, and can still be explained."""
    is_open = report.change and not report.explanation and report.runtime.config_path
    is_blocked = report.verdict_state != "ship" and wording.worst_traces(report)
    return wording.command(report, "explain") if is_open and is_blocked else ""
