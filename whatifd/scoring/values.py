"""Turning whatever a scorer returned into scores in 0..1, or the reason that there are none."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, SupportsFloat

from whatifd.base.faults import Fault
from whatifd.base.score_text import grade_value, read_number
from whatifd.base.usage import Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class Grade:
    """One metric's rating of one output. `values` has the key "", or a key for each part of a dict score.

    `read` names the fields of the output that a function read. It is `None` for the built-in judge.
    """

    values: dict[str, float] = field(default_factory=dict)
    reasoning: str | None = None
    fault: Fault | None = None
    usage: Usage = field(default_factory=Usage)
    read: list[str] | None = None


class UnscoredError(Exception):
    """The judge gave no usable reply. Raised inside a `score_fn`, it leaves that output unscored."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault)
        self.fault = fault


def unscored(code: str, summary: str, detail: str = "") -> Fault:
    return Fault(kind="unknown", code=code, summary=summary, detail=detail[:4000])


def to_grade(result: Any, scale: tuple[float, float]) -> Grade:
    """From a number, a bool, a grade word, a mapping of them, or an Inspect `Score`."""
    reasoning = getattr(result, "explanation", None) or getattr(result, "reasoning", None)
    # JSON can spell half a character, which could not be stored.
    reasoning = reasoning and str(reasoning).encode(errors="replace").decode()
    value = result.value if hasattr(result, "explanation") else result
    parts = {str(name): part for name, part in value.items()} if isinstance(value, Mapping) else {"": value}
    try:
        values = {name: _unit(part, scale) for name, part in (parts or {"": None}).items()}
    except UnscoredError as error:
        return Grade(fault=error.fault, reasoning=reasoning)
    return Grade(values=values, reasoning=reasoning)


def _unit(value: Any, scale: tuple[float, float]) -> float:
    low, high = scale
    if type(value).__name__ == "bool":  # NumPy's too.
        return float(value)
    if (grade := grade_value(value)) is not None:
        return grade
    number = _number(value)
    if math.isnan(number):
        shown = "NaN" if isinstance(value, float) else f"a {type(value).__name__} that is no score"
        raise UnscoredError(unscored("score_not_a_number", f"the scorer gave {shown}", repr(value)))
    slack = 1e-9 * (high - low)
    if not low - slack <= number <= high + slack:
        summary = f"the score is outside scorer.range [{low:g}, {high:g}]"
        raise UnscoredError(unscored("score_out_of_range", summary, repr(value)))
    return min(1.0, max(0.0, (number - low) / (high - low)))


def _number(value: Any) -> float:
    if isinstance(value, str):
        try:
            return read_number(value)
        except ValueError as error:
            summary = f"the score {error}".removesuffix(".")
            raise UnscoredError(unscored("score_not_a_number", summary, repr(value))) from None
    try:
        return float(value) if isinstance(value, float | int | SupportsFloat) else math.nan
    except (ValueError, TypeError, OverflowError):
        return math.nan
