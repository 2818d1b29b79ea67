"""Tables that people and other tools make: scores by item, and labels."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from whatifd.base.score_text import grade_value
from whatifd.errors import SourceError
from whatifd.history.drift import Side
from whatifd.history.records import CaseScores
from whatifd.traces import values
from whatifd.traces.records import NotARecordError, TraceFile
from whatifd.verdict.outcome import CaseKey, Missing


def _plain(column: str) -> str:
    return values.plain_name(column.replace(".", " "))  # R writes item.id, and a dot is no path here.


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


def read_score_table(path: Path, scale: tuple[float, float]) -> Side:
    """Rows of `item_id` and `score`, and perhaps `trial` and `cluster`. An empty score is unknown."""
    trials: dict[str, dict[str, float | Missing]] = {}
    clusters: dict[str, str] = {}
    for row in rows_of(path, ("item_id", "score", "trial", "cluster")):
        if (item := row.label("item_id")) == "```":  # The end of a table pasted from a chat.
            continue
        if not item or not (row.has("score") or trials):
            raise SourceError(
                f"{row.place}: a row needs an item_id and a score. Name a table with those columns, a "
                "report, a run record or an Inspect log."
            )
        scores, trial = trials.setdefault(item, {}), row.label("trial")
        if trial in scores:
            raise SourceError(
                f"{row.place}: an earlier row has the same item_id{' and trial' if trial else ''}. Keep one "
                "system in a file, and number an item's repeats in a trial column."
            )
        score = row.score("score", scale, "--range")
        scores[trial] = Missing.UNKNOWN if score is None else score
        if (cluster := row.label("cluster")) and clusters.setdefault(item, cluster) != cluster:
            raise SourceError(f"{row.place}: an earlier row puts this item in another cluster. Keep one.")
    if not trials:
        raise SourceError(
            f"{path} has no rows. Give it the columns item_id and score, and a row for each item."
        )
    numbers = {cluster: number for number, cluster in enumerate(dict.fromkeys(clusters.values()))}
    cases: dict[CaseKey, CaseScores] = {
        (item, None, None): CaseScores(
            trace_id=item, scores=tuple(scores.values()), cluster=numbers.get(clusters.get(item, ""))
        )
        for item, scores in trials.items()
    }
    return Side(name=str(path), cases=cases)
