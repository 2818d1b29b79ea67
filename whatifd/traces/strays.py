"""Telling cases in a shape that is not known from the labels, tools and settings that lie beside traces.

A verdict that left cases out could miss a harm, so only the others may be passed over.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from whatifd.base.score_text import grade_value
from whatifd.config import Config
from whatifd.traces.records import TraceFile
from whatifd.traces.tables import Row
from whatifd.traces.values import plain_name

FEWEST_ALIKE = 2

# Three words, a question, or a run of a script that has no spaces.
_SENTENCE = re.compile(r"\S\s+\S+\s+\S|\w[?\uff1f]\s*$|[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]{5}")
# A word with no digit in it, or a sum. An id, a path, an address or a date has neither.
_WORD = re.compile(r"(?<!\S)[^\w\s]?[^\W\d_][^\s\d_/@.:]+[.:]?(?!\S)|^\d+ ?[+*] ?\d")
_OWN_KEYS = {"verdict_state", "structural_verdict", "experiment_shape", "change"}
_SCHEMA_KEYS = {"parameters", "input_schema", "inputSchema", "properties"}
_REMARK = re.compile(r"note|comment|reason|explanation|rationale|critique|feedback")
_ABOUT = re.compile(r"description|title|summary|licen[cs]e|citation|system|instruction|rubric|command")
_BOOKKEEPING = re.compile(
    r"(id|label|tag|name|type|kind|version|status|state|model|format|date|time|author|reviewer|annotator|by"
    r"|environment|split|cohort|verdict|winner|level|language|currency)s?$"
)
_ASKING = re.compile(
    r"ask|question|quer|text|message|msg|utter|input|prompt|request|said|content|body|ticket"
)
_NAMED_FOR_NOTES = re.compile(
    r"note|todo|prompt|polic|rubric|instruction|source|requirements|sums|manifest|(make|docker|proc)file|\.log$"
    r"|(?<![a-z])(system|about|info|meta(data)?|settings?|config|params|version|(code)?owners|authors)(?![a-z])",
    re.I,
)
_HEAD_BYTES = 2**16
_MOST_VALUES = 1000


def is_own(record: dict[str, Any]) -> bool:
    """Whether it is a config or a report of whatifd's."""
    if isinstance(record, Row):
        return {"trace_id", "cohort", "turn", "step"} <= record.keys()
    return not _OWN_KEYS.isdisjoint(record) or {"source"} <= record.keys() <= Config.model_fields.keys()


def hold_cases(records: Sequence[dict[str, Any]]) -> bool:
    """Whether at least half of the records have words."""
    return bool(records) and not is_own(records[0]) and sum(map(has_words, records)) >= len(records) / 2


def document_holds_cases(document: dict[str, Any], items: Sequence[dict[str, Any]], name: str) -> bool:
    """Whether a file's only record is a case, or wraps cases in its list of `items` or by their ids."""
    if isinstance(document, Row):
        return has_words(document)
    values = [value for value in islice(document.values(), _MOST_VALUES) if isinstance(value, dict)]
    are_alike = len(values) >= FEWEST_ALIKE and set(values[0]).intersection(*values)
    is_case = _is_one_case(document, any_word=not is_named_for_notes(name))
    return is_case or hold_cases(items[:_MOST_VALUES]) or bool(are_alike and hold_cases(values))


def is_named_for_notes(name: str) -> bool:
    """Whether a file's name says that it holds notes, a prompt or settings."""
    return bool(_NAMED_FOR_NOTES.search(name))


def is_wording(text: str) -> bool:
    """Whether somebody could have said it, unlike an id, a path or a number."""
    return bool(_SENTENCE.search(text)) or _is_wordy(text)


def text_holds_cases(file: TraceFile) -> bool:
    """For a file that starts with something other than an object: whether objects or words follow."""
    with file.open() as stream:
        head = re.sub(r"(?m)^ *(#.*|- )", "", stream.read(_HEAD_BYTES).decode("utf-8-sig", errors="ignore"))
    return "{" in head or any(map(is_wording, re.split(r'[",\n[\]]', head)))


def has_words(record: dict[str, Any]) -> bool:
    """Whether it has a sentence, or a word that is no id, label or name."""
    if {"trace_id", "label"} <= record.keys():
        return _is_one_case(record)
    return any(
        _SENTENCE.search(text) or (_is_wordy(text) and not _BOOKKEEPING.search(key))
        for key, text in _texts(record)
    )


def _is_one_case(record: dict[str, Any], *, any_word: bool = False) -> bool:
    """Alone, a record may as well be settings, or a note on the export, so its keys must not say that."""
    is_ticket = not {"title", "subject"}.isdisjoint(record) and {"name", "version"}.isdisjoint(record)
    return any(
        _SENTENCE.search(text)
        or ((any_word or _ASKING.search(key)) and not _BOOKKEEPING.search(key) and _is_wordy(text))
        for key, text in _texts(record)
        if not (_REMARK.search(key) or key == "name") and (is_ticket or not _ABOUT.search(key))
    )


def _is_wordy(text: str) -> bool:
    return bool(_WORD.search(text)) and grade_value(text.strip()) is None and text.strip() != "null"


def _texts(record: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each string with the plain name of its key, but for what describes a tool or a schema."""
    waiting: list[tuple[str, Any]] = [("", record)]
    for _ in range(20 * _MOST_VALUES):
        if not waiting:
            return
        key, value = waiting.pop()
        if isinstance(value, str):
            yield key, value[:_MOST_VALUES]
        elif isinstance(value, list):
            waiting += [(key, item) for item in value[:_MOST_VALUES]]
        elif (
            isinstance(value, dict)
            and key not in ("tools", "$defs", "outputschema")
            and "$schema" not in value
        ):
            is_tool = not _SCHEMA_KEYS.isdisjoint(value) and not {"name", "type"}.isdisjoint(value)
            is_tool = is_tool or value.keys() == {"name", "description"}
            skipped = {*_SCHEMA_KEYS, "description", "title", "required"} if is_tool else set()
            waiting += [(plain_name(name), item) for name, item in value.items() if name not in skipped]
