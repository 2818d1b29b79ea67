"""Datadog LLM Observability's spans, from its export API or as its SDK sends them."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from whatifd.errors import SourceError
from whatifd.traces.formats.assembly import Recording, Recordings
from whatifd.traces.formats.attachments import ATTACHMENT, attachment
from whatifd.traces.formats.attributes import KINDS
from whatifd.traces.formats.columns import snake_cased
from whatifd.traces.formats.settings import model_parameters
from whatifd.traces.formats.spans import NO_TIME, Span
from whatifd.traces.formats.values import (
    Record,
    blank,
    dig,
    first,
    label,
    mapping,
    moment,
    number,
    objects,
    strings,
    token_counts,
    word,
)

EVALUATORS_APP = "datadog-evaluations"
_TRACERS_TAG = re.compile(
    r"(_?dd[\w.]*|git\.[\w.]+|env|version|service|source|language|ml_app|agent_service|integration|decorator"
    r"|error(_type)?|session_id|user_(id|handle|name)|host|runtime-id):.*"
)
_LEFT_OUT = re.compile(r"\[(image|file|audio|image omitted: too large)\]|\(\[IMAGE DETECTED\]\)")


def _spans(record: Record) -> list[Record]:
    """The spans of a page, of a batch or of one record, in the export API's shape."""
    record = snake_cased(record)
    span = mapping(record.get("attributes")) or record
    if span.keys() >= {"span_id", "start_ns"}:
        meta = mapping(span.get("meta"))
        kind = span.get("span_kind") or dig(meta, "span", "kind") or first(meta, "span.kind", "kind")
        return [meta | span | {"span_kind": kind, "meta": None}] if kind else []
    return [span for inner in objects(first(span, "data", "spans")) for span in _spans(inner)]


def is_datadog(record: Record) -> bool:
    return bool(_spans(record))


def evaluations(span: Record) -> dict[str, float]:
    """A span's scores. A category counts by whether it passed."""
    scores = {}
    for name, found in mapping(span.get("evaluation")).items():
        value = dig(found, "value")
        if not isinstance(value, int | float) and dig(found, "eval_metric_type") not in ("score", "boolean"):
            value = {"pass": 1, "fail": 0}.get(word(dig(found, "assessment")))
        if word(dig(found, "status")) != "error" and (value := number(value)) is not None:
            scores[name] = value
    return scores


def read_datadog(records: Iterable[Record]) -> Iterator[Recording]:
    recordings = Recordings()
    for record in records:
        if not (spans := _spans(record)) and record.get("data") != []:
            raise SourceError("This is no span of Datadog LLM Observability. Check source.format.")
        for span in spans:
            if not (trace_id := label(span, "trace_id")):
                raise SourceError("This span has no trace id. Export it again with its ids.")
            tags = strings(span.get("tags"))
            if span.get("ml_app") != EVALUATORS_APP and f"ml_app:{EVALUATORS_APP}" not in tags:
                _add(recordings[trace_id], span, tags)
    yield from recordings.whole()


def _parent_id(row: Record) -> str | None:
    return None if (found := label(row, "parent_id")) == "undefined" else found


def _named(tags: list[str]) -> Record:
    return dict(tag.partition(":")[::2] for tag in tags)


def _read_rows(rows: Iterable[Record]) -> Iterator[Span]:
    return map(_span, rows)


def _span(row: Record) -> Span:
    kind = KINDS.get(word(row["span_kind"]), "other")
    metadata, model = mapping(row.get("metadata")), label(row, "model_name")
    reason = label(mapping(row.get("error")), "message") or "The tool failed."
    span = Span(
        id=label(row, "span_id") or "",
        parent_id=_parent_id(row),
        kind=kind,
        name=label(row, "name") or "",
        start=moment(row["start_ns"]) or NO_TIME,
        inputs=_content(mapping(row.get("input")), "user"),
        outputs=_content(mapping(row.get("output")), "assistant"),
        tools=list(map(_tool, objects(row.get("tool_definitions")))),
        model=model if kind == "model" and model != "custom" else None,  # The SDK's word for unknown.
        usage=token_counts({k: v for k, v in mapping(row.get("metrics")).items() if "cache" not in k}),
        error=reason if word(row.get("status")) == "error" else None,
    )
    if kind == "model":  # An integration puts the request's settings there, and a person anything.
        named = _named(strings(row.get("tags")))
        span.parameters = metadata if "integration" in named else model_parameters(metadata)
        span.api = "anthropic" if named.get("integration") == "anthropic" else None
    return span


def _add(recording: Recording, row: Record, tags: list[str]) -> None:
    start, is_root = moment(row["start_ns"]), _parent_id(row) is None
    recording.keep(row, start, _read_rows)
    named = _named(tags if is_root else [tag for tag in tags if tag.startswith(("session_", "user_"))])
    recording.describe(
        session_id=label(row, "session_id") or label(named, "session_id"),
        user_id=label(named, "user_id", "user_handle"),
    )
    if is_root:
        recording.describe(
            name=label(row, "name"),
            timestamp=start,
            environment=label(named, "env"),
            release=label(named, "version"),
            tags=[tag for tag in tags if not _TRACERS_TAG.fullmatch(tag)],
            metadata={key: value for key, value in mapping(row.get("metadata")).items() if key != "_dd"},
        )
    for name, value in evaluations(row).items():
        recording.score(name, value, start, label(row, "span_id"))


def _content(side: Record, usual_role: str) -> list[Any]:
    if not (listed := objects(side.get("messages"))):
        return [] if blank(side.get("value")) else [side["value"]]
    messages: list[Record] = []
    for raw in listed:
        messages += (results := list(map(_result, objects(raw.get("tool_results")))))
        message = _message(raw, usual_role)
        if message["role"] == "reasoning" or (results and not message["content"]):
            continue
        if messages and message["role"] == messages[-1]["role"] == "assistant":  # One for each block.
            last = messages[-1]
            last["content"] = "\n".join(filter(None, [str(last["content"]), str(message["content"])]))
            if calls := last.get("tool_calls", []) + message.get("tool_calls", []):
                last["tool_calls"] = calls
        else:
            messages.append(message)
    return [messages] if messages else []


def _message(raw: Record, usual_role: str) -> Record:
    role, content = label(raw, "role") or usual_role, raw.get("content") or ""
    media = [
        attachment(part, kind) for kind in ("image", "audio") for part in objects(raw.get(f"{kind}_parts"))
    ]
    if role == "user" and isinstance(content, str):
        content = _LEFT_OUT.sub(ATTACHMENT["text"], content)
        content = [*([{"type": "text", "text": content}] if content else ()), *media] if media else content
    message = {"role": role, "content": content}
    if role == "tool":
        message["tool_call_id"] = label(raw, "tool_call_id", "tool_id")
    if calls := objects(raw.get("tool_calls")):
        message["tool_calls"] = [call | {"id": call.get("tool_id")} for call in calls]
    return message


def _result(result: Record) -> Record:
    return {"role": "tool", "tool_call_id": label(result, "tool_id"), "content": result.get("result") or ""}


def _tool(tool: Record) -> Record:
    return {
        "name": tool.get("name"),
        "description": tool.get("description"),
        "parameters": tool.get("schema"),
    }
