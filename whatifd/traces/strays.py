"""Telling cases in a shape that is not known from the labels, tools and settings that lie beside traces.

A verdict that left cases out could miss a harm, so only the others may be passed over.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from whatifd.traces.records import TraceFile
from whatifd.traces.tables import Row

FEWEST_ALIKE = 3

# Three words, a question, or a run of a script that has no spaces.
_SENTENCE = re.compile(r"\S\s+\S+\s+\S|\w[?\uff1f]\s*$|[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]{5}")
_OWN_KEYS = {"verdict_state", "structural_verdict", "experiment_shape", "change"}
_REMARK = re.compile(r"note|comment|reason|explanation|rationale|critique|feedback", re.IGNORECASE)
_HEAD_BYTES = 2**16
_MOST_VALUES = 1000


def is_own(document: dict[str, Any]) -> bool:
    """Whether it is a config or a report of whatifd's."""
    return not isinstance(document, Row) and not _OWN_KEYS.isdisjoint(document)


def hold_cases(records: Sequence[dict[str, Any]]) -> bool:
    """Whether at least half of the records have a sentence."""
    return bool(records) and sum(map(has_a_sentence, records)) >= len(records) / 2


def document_holds_cases(document: dict[str, Any], items: Sequence[dict[str, Any]]) -> bool:
    """Whether a file's only record is a row, or wraps cases in its list of `items` or by their ids."""
    if isinstance(document, Row):
        return has_a_sentence(document)
    values = [value for value in islice(document.values(), _MOST_VALUES) if isinstance(value, dict)]
    are_alike = len(values) >= FEWEST_ALIKE and set(values[0]).intersection(*values)
    return hold_cases(items[:_MOST_VALUES]) or bool(are_alike and hold_cases(values))


def text_holds_cases(file: TraceFile) -> bool:
    """For a file that starts with something other than an object: whether objects or sentences follow."""
    with file.open() as stream:
        head = re.sub(r"(?m)^ *(#.*|- )", "", stream.read(_HEAD_BYTES).decode("utf-8-sig", errors="ignore"))
    return "{" in head or any(_SENTENCE.search(part) for part in re.split(r'[",\n]', head))


def has_a_sentence(record: dict[str, Any]) -> bool:
    if {"trace_id", "label"} <= record.keys():
        record = {key: value for key, value in record.items() if not _REMARK.search(key)}
    return any(_SENTENCE.search(text[:_HEAD_BYTES]) for text in islice(_texts(record), _MOST_VALUES))


def _texts(record: dict[str, Any]) -> Iterator[str]:
    """Each string, but for what describes a tool or a schema."""
    waiting: list[Any] = [record]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, list):
            waiting += value[:_MOST_VALUES]
        elif isinstance(value, dict):
            skipped = ("description", "title") if {"name", "type", "$ref", "anyOf"} & value.keys() else ()
            waiting += [item for key, item in value.items() if key not in skipped]
