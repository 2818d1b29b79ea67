"""Saving the case on the screen to a set."""

from pathlib import Path

from whatifd.cases.add import add_cases
from whatifd.cases.choose import rescued
from whatifd.config import load_config
from whatifd.errors import WhatifdError
from whatifd.report.data import ReportData, TraceResult


def keep_case(path: Path, config: Path, report: ReportData, row: TraceResult, *, mask: bool) -> str:
    """What the page is to say of it. The trace is read again from the config's source."""
    added = add_cases(path, load_config(config), [row], mask=mask, must_pass=rescued(report))
    if reason := next(iter(added.skipped.values()), None):
        raise WhatifdError(f"This case was not saved, because {reason}.")
    if not added.new:
        return f"This case is already in {path.name}."
    return f"Saved to {path.name}, which holds trace content. Cases in it: {added.total:,}."
