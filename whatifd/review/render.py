"""The labels' section as Markdown, for the terminal and for the page."""

from collections.abc import Iterator
from pathlib import Path

from whatifd.base.estimate import Estimate
from whatifd.report.terminal import wrapped
from whatifd.report.text import columns, count, interval, markdown, signed, table
from whatifd.review.records import Labels

_TITLE = "Net wins, corrected by blind labels"
_HEADER = ("Cohort", "Labels", "Judge", "Labels alone", "Corrected")


def markdown_lines(labels: Labels) -> list[str]:
    if labels.is_empty:
        return []
    rows = [list(map(markdown, row)) for row in _rows(labels)]
    figures = ["", *table(_HEADER, rows)] if rows else []
    return [f"### {_TITLE}", *figures, "", *(f"- {markdown(note)}" for note in labels.notes)]


def terminal_lines(labels: Labels) -> list[str]:
    if labels.is_empty:
        return []
    figures = columns(_HEADER, rows) if (rows := list(_rows(labels))) else []
    return [_TITLE, *figures, *(line for note in labels.notes for line in wrapped(note))]


def page_template(labels: Labels) -> Path | None:
    return None if labels.is_empty else Path(__file__).with_name("section.html")


def _rows(labels: Labels) -> Iterator[list[str]]:
    for cohort in labels.cohorts:
        if cohort.judge and cohort.labels_alone and cohort.corrected:
            used = f"{cohort.counts.total - cohort.waiting:,} of {count(cohort.judge.count, 'pair')}"
            figures = map(_bounded, (cohort.labels_alone, cohort.corrected))
            yield [cohort.name, used, signed(cohort.judge.mean), *figures]


def _bounded(estimate: Estimate) -> str:
    return f"{signed(estimate.mean)} ({interval(estimate.ci_lower, estimate.ci_upper)})"
