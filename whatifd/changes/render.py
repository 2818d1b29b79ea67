"""The change in Markdown, on a terminal and on the page."""

from pathlib import Path

from click import style

from whatifd.changes.records import Change, Edit
from whatifd.report.terminal import tabulated
from whatifd.report.text import code, count, markdown, table
from whatifd.report.wording import Table

_MARKDOWN_ROWS, _TERMINAL_ROWS = 50, 8
_LONGEST_CELL = 70


def markdown_lines(change: Change) -> list[str]:
    if not change.edits:
        return []
    source = _table(change.edits)
    rows = [[code(place), *map(markdown, rest)] for place, *rest in source.rows[:_MARKDOWN_ROWS]]
    hidden = len(source.rows) - len(rows)
    more = ["", f"And {hidden:,} more."] if hidden else []
    return ["### The change", "", markdown(_summary(change)), "", *table(source.header, rows), *more]


def terminal_lines(change: Change) -> list[str]:
    if not change.edits:
        return []
    title = f"{style('Change:', bold=True)} {_summary(change)}"
    return [title, *tabulated(_table(change.edits), limit=_TERMINAL_ROWS)]


def page_template(change: Change) -> Path | None:
    return Path(__file__).with_name("section.html") if change.edits else None


def what(edit: Edit) -> str:
    """Such as `added, under Refunds`."""
    if edit.kind == "model":
        return f"now {edit.name}"
    return edit.action + (f", under {edit.section}" if edit.section else "")


def first_words(edit: Edit) -> str:
    """The start of its text on one line, if the profile left any."""
    text = "" if edit.kind == "model" else " ".join((edit.text or "").split())
    return text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 3]}..."


def _summary(change: Change) -> str:
    base = f", on base commit {change.base_commit[:12]}" if change.base_commit else ""
    return f"{count(len(change.edits), 'edit')}{base}."


def _table(edits: list[Edit]) -> Table:
    width = 3 if any(map(first_words, edits)) else 2
    rows = [[edit.place, what(edit), first_words(edit)][:width] for edit in edits]
    return Table(["Place", "Edit", "Text"][:width], rows, "l" * width)
