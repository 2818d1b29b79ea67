"""A comparison as one page."""

from pathlib import Path

from whatifd.compare import wording
from whatifd.compare.chart import chart_of
from whatifd.compare.records import CaseOutputs, CompareData
from whatifd.report import shell
from whatifd.verdict.outcome import case_label

_HERE = Path(__file__).parent


def render(report: CompareData) -> str:
    names = [
        row.name for row in wording.ranked(report) if any(row.name in c.candidates for c in report.traces)
    ]
    return shell.page(
        _HERE / "page.html",
        assets=[_HERE / "page.css"],
        report=report,
        words=wording,
        chart=chart_of(report),
        names=names,
        cases=sorted(report.traces, key=_disagreement, reverse=True),
        case_label=case_label,
    )


def _disagreement(case: CaseOutputs) -> tuple[int, float]:
    """Cases that more candidates ran come first. A missing score stands out as a 0 does."""
    scores = [output.score or 0 for output in (case.today, *case.candidates.values())]
    return len(scores), max(scores) - min(scores)
