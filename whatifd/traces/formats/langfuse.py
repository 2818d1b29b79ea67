"""Langfuse's traces, observations and scores, from its API and all of its exports."""

import re
from collections.abc import Iterable, Iterator

from whatifd.errors import SourceError
from whatifd.traces.formats.assembly import Recording, Recordings
from whatifd.traces.formats.attributes import KINDS
from whatifd.traces.formats.spans import NO_TIME, Kind, Span
from whatifd.traces.formats.values import (
    Record,
    decode,
    first,
    folded,
    label,
    langfuse_counts,
    mapping,
    moment,
    number,
    objects,
    strings,
    truthy,
    word,
)
from whatifd.traces.json_text import json_value
from whatifd.traces.tables import Row

_JSON_STRING = re.compile(r'"(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"')
_TRACE_MARKS = {"observations", "htmlpath", "bookmarked", "public", "projectid", "comments"}
_TRACE_COLUMNS = {"name", "userid", "sessionid", "tags", "metadata"}
_FACTS = {"tracename", "sessionid", "userid", "environment", "release", "tags", "tracetags"}
_TRACER_METADATA = ("attributes", "resourceAttributes", "scope")
_PLAIN_TYPES = ("span", "event", "agent", "chain", "retriever")
_NO_NUMBER = ("categorical", "text", "correction")
EVALUATOR_ENVIRONMENTS = (
    *("langfuse-llm-as-a-judge", "langfuse-code-eval", "langfuse-evaluation", "langfuse-topics"),
    *("langfuse-natural-language-filter", "langfuse-in-app-agent", "llm-as-a-judge", "topics-internal"),
)


def is_evaluators(environment: str | None) -> bool:
    """Whether Langfuse keeps this environment for its own work. An experiment runs the user's prompt."""
    if not environment:
        return False
    is_reserved = environment.startswith("langfuse-") and environment != "langfuse-prompt-experiment"
    return is_reserved or environment in EVALUATOR_ENVIRONMENTS


def scored_trace(score: Record) -> str | None:
    """The id of the trace that a folded score is about."""
    subject = folded(mapping(score.get("subject")))
    return label(subject, "id" if subject.get("kind") == "trace" else "traceid") or label(score, "traceid")


def _row_type(row: Record) -> str | None:
    if row.keys() >= {"id", "traceid", "type", "starttime"}:
        return "observation"
    if row.keys() >= {"name", "value"} and row.keys() & {"datatype", "source"}:
        return "score" if row.keys() & {"traceid", "subject", "datatype"} else None
    is_marked = len(row.keys() & _TRACE_MARKS) > 1 or isinstance(row.get("observations"), list)
    if row.keys() >= {"id", "timestamp"} and (is_marked or row.keys() >= _TRACE_COLUMNS):
        return "trace"
    return None


def _unpack(record: Record) -> list[Record]:
    """The rows of a single-trace download, a session download or a page from the API."""
    if isinstance(trace := record.get("trace"), dict):
        return [trace, *objects(record.get("observations")), *objects(record.get("scores"))]
    keys = ("data", "traces", "observations", "scores")
    return [row for key in keys if isinstance(record.get(key), list) for row in objects(record[key])]


def is_langfuse(record: Record) -> bool:
    return _row_type(folded(record)) is not None or any(map(is_langfuse, _unpack(record)[:2]))


def read_langfuse(records: Iterable[Record]) -> Iterator[Recording]:
    recordings = Recordings()
    for record in records:
        _add(recordings, record)
    yield from recordings.whole()


def _add(recordings: Recordings, record: Record) -> None:
    decimal_comma = getattr(record, "decimal_comma", False)
    if isinstance(record, Row):
        record = {name: _cell(text) for name, text in record.items()}
    row = folded(record)
    row_type = _row_type(row) or ("trace" if "id" in row and "traceid" not in row else None)
    if row_type == "score":
        if trace_id := scored_trace(row):
            _score(recordings[trace_id], row, decimal_comma=decimal_comma)
    elif row_type is None:
        if not (rows := _unpack(record)) and record.get("data") != []:
            raise SourceError("This is no Langfuse trace, observation or score. Check source.format.")
        for inner in rows:
            _add(recordings, inner)
    elif is_evaluators(label(row, "environment")):
        return
    elif trace_id := label(row, "id" if row_type == "trace" else "traceid"):
        (_add_trace if row_type == "trace" else _add_observation)(recording := recordings[trace_id], row)
        _add_score_columns(recording, record)
    else:
        raise SourceError("This Langfuse row has no trace id. Export it again with its ids.")


def _cell(text: str) -> object:
    """Older table exports write every cell as JSON, so text has quotes of its own."""
    return json_value(text) if _JSON_STRING.fullmatch(text) else text


def _describe(recording: Recording, row: Record, *, name: str | None, is_root: bool) -> None:
    metadata = mapping(row.get("metadata")) if is_root else {}
    recording.describe(
        outranks=is_root and (recording.whole is None or "traceid" not in row),
        name=name,
        session_id=label(row, "sessionid"),
        user_id=label(row, "userid"),
        environment=label(row, "environment"),
        release=label(row, "release"),
        tags=strings(first(row, "tags", "tracetags")),
        metadata={k: v for k, v in metadata.items() if k.split(".")[0] not in _TRACER_METADATA},
    )


def _content(value: object) -> list[object]:
    return [] if value in (None, "", "null") else [value]


def _add_trace(recording: Recording, row: Record) -> None:
    known = recording.whole or Span()
    recording.whole = Span(
        inputs=_content(row.get("input")) or known.inputs,
        outputs=_content(row.get("output")) or known.outputs,
    )
    _describe(recording, row, name=label(row, "name"), is_root=True)
    recording.describe(timestamp=moment(row.get("timestamp")))
    for observation in objects(row.get("observations")):
        _add_observation(recording, folded(observation))
    for score in objects(row.get("scores")):
        _score(recording, folded(score))


def _add_observation(recording: Recording, row: Record) -> None:
    recording.keep(row, moment(row.get("starttime")), _spans)
    is_root = label(row, "parentobservationid") is None or truthy(row.get("isrootobservation"))
    if is_root or not _FACTS.isdisjoint(row):
        name = label(row, "tracename") or (label(row, "name") if is_root else None)
        _describe(recording, row, name=name, is_root=is_root)


def _spans(rows: Iterable[Record]) -> Iterable[Span]:
    """An observation may be there twice, once without its content."""
    spans: dict[str, Span] = {}
    for span in map(_span, rows):
        known = spans.get(span.id)
        if not known or len(span.inputs + span.outputs) >= len(known.inputs + known.outputs):
            spans[span.id] = span
    return spans.values()


def _kind(row: Record) -> Kind:
    if is_evaluators(label(row, "environment")):
        return "check"
    name = word(row.get("type"))
    # Langfuse adds types now and then. One that names a model called it.
    is_new_call = name not in _PLAIN_TYPES and label(row, "model", "providedmodelname")
    return KINDS.get(name, "model" if is_new_call else "other")


def _span(row: Record) -> Span:
    failed = word(row.get("level")) == "error"
    span = Span(
        id=label(row, "id") or "",
        parent_id=label(row, "parentobservationid"),
        kind=_kind(row),
        name=label(row, "name") or "",
        start=moment(row.get("starttime")) or NO_TIME,
        inputs=_content(row.get("input")),
        outputs=_content(row.get("output")),
        model=label(row, "model", "providedmodelname"),
        parameters=mapping(row.get("modelparameters")),
        usage=langfuse_counts(first(row, "usagedetails", "usage")),
        error=(label(row, "statusmessage") or "The tool failed.") if failed else None,
    )
    metadata = mapping(row.get("metadata"))
    defined = mapping(row.get("tooldefinitions")).items()
    span.tools = metadata.get("tools") or [{"name": name, **mapping(rest)} for name, rest in defined]
    # Spans that came in through OpenTelemetry keep their attributes, which may say more than the columns.
    # Version 4 flattens metadata to dotted keys.
    flat = {k.removeprefix("attributes."): v for k, v in metadata.items() if k.startswith("attributes.")}
    if attributes := mapping(metadata.get("attributes")) | flat:
        span.unread.append((attributes, []))
    return span


def _score(recording: Recording, row: Record, *, decimal_comma: bool = False) -> None:
    if word(row.get("datatype")) not in _NO_NUMBER:
        time = moment(first(row, "timestamp", "createdat"))
        subject = mapping(row.get("subject"))
        span_id = (
            label(subject, "id") if subject.get("kind") == "observation" else label(row, "observationid")
        )
        recording.score(
            label(row, "name"), number(row.get("value"), decimal_comma=decimal_comma), time, span_id
        )


def _add_score_columns(recording: Recording, record: Record) -> None:
    """A table export has a column for each score name, which holds a list of values."""
    for name, cell in record.items():
        is_list = cell[:1] == "[" if type(cell) is str else type(cell) is list
        if is_list and name.lower() not in ("input", "output", "tags"):
            values = decode(cell)
            if isinstance(values, list) and values and all(isinstance(v, int | float) for v in values):
                recording.score(name, number(values[-1]))
