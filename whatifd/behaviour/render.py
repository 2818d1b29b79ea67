"""The section on behaviour, in each format."""

from pathlib import Path

from click import style

from whatifd.behaviour.records import Behaviour, Move
from whatifd.report import text
from whatifd.report.terminal import tabulated
from whatifd.report.wording import Table

_MEASURES = {
    "tool": "tool calls",
    "tool_calls": "tool calls",
    "answer_length": "answer length",
    "errors": "errors",
}


def terminal_lines(section: Behaviour) -> list[str]:
    if not section.measured:
        return []
    return [f"{style('Behaviour:', bold=True)} {sentence(section)}", *tabulated(table(section), limit=10)]


def markdown_lines(section: Behaviour) -> list[str]:
    if not section.measured:
        return []
    source = table(section)
    rows = [list(map(text.markdown, row)) for row in source.rows]
    lines = ["", *text.table(source.header, rows, align=source.align)] if rows else []
    return ["### Behaviour", "", sentence(section), *lines]


def page_template(section: Behaviour) -> Path | None:
    return Path(__file__).with_name("section.html") if section.measured else None


def sentence(section: Behaviour) -> str:
    *others, last = dict.fromkeys(_MEASURES[measure] for measure in section.measured)
    listed = f"{', '.join(others)} and {last}" if others else last
    return f"{'These moved' if section.moves else 'Nothing moved'} beyond noise, among {listed}."


def table(section: Behaviour) -> Table:
    rows = [
        [
            _name(move),
            move.cohort,
            _figure(move, move.control),
            _figure(move, move.candidate),
            f"{move.cases:,}",
        ]
        for move in section.moves
    ]
    return Table(["What", "Cohort", "Control", "Candidate", "Cases"], rows, "llrrr")


def _name(move: Move) -> str:
    if move.tool is None:
        return {"tool_calls": "Tool calls in a replay", "answer_length": "Characters in an answer"}.get(
            move.measure, "Errors"
        )
    note = " (new)" if not move.control else " (vanished)" if not move.candidate else ""
    return f"Calls {move.tool}{note}"


def _figure(move: Move, value: float) -> str:
    return format(value, {"tool_calls": ".1f", "answer_length": ",.0f"}.get(move.measure, ".0%"))
