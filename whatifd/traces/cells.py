"""Rows of a table of scores or labels, read by column name."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from whatifd.base.score_text import grade_value
from whatifd.errors import SourceError
from whatifd.traces import values
from whatifd.traces.records import NotARecordError, TraceFile


def _plain(column: str) -> str:
    return re.sub(r"\W", "", values.plain_name(column))  # People write Score (%), and R writes item.id.


@lru_cache(maxsize=4096)
def _number(text: str, decimal_comma: bool) -> float | None:
    return values.score(text, decimal_comma=decimal_comma)


@dataclass(slots=True)
class Cells:
    """One row or record. Column names match in any case, and with spaces for underscores."""

    place: str
    record: dict[str, Any]
    names: dict[str, str]

    def has(self, *columns: str) -> bool:
        return all(column in self.names for column in columns)

    def get(self, column: str) -> Any:
        return self.record.get(self.names.get(column, ""))

    def label(self, column: str) -> str:
        """An id or a name; empty where there is none. A spreadsheet's 7.0 is 7."""
        value = self.get(column)
        if isinstance(value, dict | list):
            raise SourceError(f"{self.place}: {column} should be text or a number.")
        text = "" if value is None else str(value).strip()
        return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text

    def number(self, column: str) -> float | None:
        try:
            return _number(str(self.get(column)), getattr(self.record, "decimal_comma", False))
        except ValueError as error:
            raise SourceError(f"{self.place}: {column} {error}") from None

    def score(self, column: str, scale: tuple[float, float], flag: str) -> float | None:
        """A number mapped from `scale`, which the option `flag` sets, to 0..1. A grade word is so already."""
        if (grade := grade_value(str(self.get(column)))) is not None:
            return grade
        number, (low, high) = self.number(column), scale
        if number is not None and not low <= number <= high:
            raise SourceError(
                f"{self.place}: the {column} {number:g} is outside {low:g}..{high:g}. Mend it, or give the "
                f"worst and the best with {flag}, such as {flag} 1 5."
            )
        return None if number is None else (number - low) / (high - low)


def rows_of(path: Path, columns: Collection[str]) -> Iterator[Cells]:
    """The rows of a CSV, JSON, JSON Lines or YAML file. Only `columns` can be read from them."""
    known = {_plain(column): column for column in columns}
    names_by_keys: dict[tuple[str, ...], dict[str, str]] = {}
    file = TraceFile(path, str(path))
    try:
        for place, record in file.records(lambda cells: sum(_plain(cell) in known for cell in cells) > 1):
            if (keys := tuple(record)) not in names_by_keys:
                names_by_keys[keys] = {known[_plain(key)]: key for key in keys if _plain(key) in known}
            yield Cells(place, record, names_by_keys[keys])
    except NotARecordError:
        raise SourceError(f"{path} holds a value that is not a row. Make each row an object.") from None
