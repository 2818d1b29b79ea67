"""Whole conversations side by side, for the terminal."""

from click import style

from whatifd.report.alignment import turn_rows
from whatifd.report.data import Evidence, TurnEvidence
from whatifd.report.text import screen_width, side_by_side
from whatifd.verdict.outcome import Arm

_WIDTH_IN_A_PIPE = 120


def turn_lines(evidence: Evidence) -> list[str]:
    """A column for each arm. The recording shares the control's if they are the same."""
    arms = evidence.arms
    titles = {arm: arm.capitalize() for arm in arms}
    if evidence.recorded and evidence.control and evidence.recorded.turns == evidence.control.turns:
        del titles["recorded"]
        titles["control"] = "Recorded and control"
    width = screen_width() or _WIDTH_IN_A_PIPE
    lines = [style(line, bold=True) for line in side_by_side(list(titles.values()), width)]
    for index, turns in enumerate(turn_rows(evidence)):
        if index == evidence.parts_at:
            other = "control" if evidence.reference == "control" else "recording"
            title = f"Turn {index + 1}: here the candidate parts from the {other} "
            lines.append(style(f"== {title}".ljust(width, "="), fg="yellow", bold=True))
        else:
            lines.append(style(f"-- Turn {index + 1} ".ljust(width, "-"), dim=True))
        cells = [_cells(turns[arm]) if arm in turns else _ended(evidence, arm, index) for arm in titles]
        for row in zip(*cells, strict=True):
            lines += side_by_side(row, width) if any(row) else []
    return lines


def _cells(turn: TurnEvidence) -> tuple[str, str, str]:
    return (
        f"{'Simulated user' if turn.is_simulated else 'User'}: {turn.user}",
        "\n".join(f"Call: {call.name} {call.args}" for call in turn.tool_calls),
        turn.text and f"Agent: {turn.text}",
    )


def _ended(evidence: Evidence, arm: Arm, index: int) -> tuple[str, str, str]:
    return "(ended)" if index == len(evidence.arms[arm].turns) else "", "", ""
