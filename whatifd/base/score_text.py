"""Scores that are written as text: grade words and numbers."""

import math
import re

# The letters are Inspect's: correct, partial, incorrect and no answer.
_GRADES = {
    **dict.fromkeys(("C", "true", "yes", "pass", "passed"), 1.0),
    **dict.fromkeys(("I", "N", "false", "no", "fail", "failed"), 0.0),
    "P": 0.5,
}
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def grade_value(value: object) -> float | None:
    """What a grade word stands for, from 0 to 1 whatever range the numbers have. Else `None`."""
    text = value.strip() if isinstance(value, str) else ""
    return _GRADES.get(text if len(text) == 1 else text.lower())


def read_number(text: str, *, decimal_comma: bool = False) -> float:
    """A number with a decimal point or comma, or NaN for other text.

    Raises `ValueError` for one such as 1,234, unless its file is known to use a `decimal_comma`. The
    message goes on from the value's name.
    """
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if not decimal_comma and _THOUSANDS_OR_DECIMALS.fullmatch(text):
        raise ValueError(
            "has a comma that may mark thousands or decimals. Write it with a decimal point only."
        )
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan
