"""LangSmith runs, whole, nested, or as the post and patch operations that create them."""

from collections.abc import Iterable, Iterator
from sys import intern
from typing import Any

from whatifd.errors import SourceError
from whatifd.traces.formats.assembly import Recording, Recordings
from whatifd.traces.formats.attributes import KINDS
from whatifd.traces.formats.settings import model_parameters
from whatifd.traces.formats.shelf import Shelf
from whatifd.traces.formats.spans import NO_TIME, Span
from whatifd.traces.formats.values import (
    Record,
    dig,
    first,
    items,
    label,
    mapping,
    moment,
    number,
    objects,
    strings,
    token_counts,
    word,
)

_GROUPS = ("runs", "traces", "post", "patch", "child_runs")


def _inner_runs(record: Record) -> list[Record]:
    return [run for key in _GROUPS if isinstance(record.get(key), list) for run in objects(record[key])]


def _is_feedback(record: Record) -> bool:
    return record.keys() >= {"run_id", "key", "score"}


def is_langsmith(record: Record) -> bool:
    is_run = record.keys() & {"run_type", "dotted_order"} and record.keys() & {"id", "run_id"}
    return bool(is_run) or _is_feedback(record) or any(map(is_langsmith, _inner_runs(record)[:1]))


def read_langsmith(records: Iterable[Record]) -> Iterator[Recording]:
    runs = _Runs()
    feedback = []
    for record in records:
        if _is_feedback(record):
            time = moment(first(record, "modified_at", "created_at"))
            feedback.append((label(record, "key"), number(record["score"]), time, str(record["run_id"])))
        else:
            runs.merge(record, None)
    recordings = Recordings()
    for run_id, run in runs.fields.drain():
        _add_run(recordings[runs.trace_of(run_id)], run_id, run)
    for name, score, time, run_id in feedback:
        if run_id in runs.links:
            recordings[runs.trace_of(run_id)].score(name, score, time, run_id)
    return recordings.whole()


class _Runs:
    """Each run's fields, which a later patch may add to, and its `links` to its trace and its parent."""

    def __init__(self) -> None:
        self.fields = Shelf[Record]()
        self.links: dict[str, tuple[str | None, str | None]] = {}

    def merge(self, record: Record, parent_id: str | None) -> None:
        run_id, inner = label(record, "id", "run_id"), _inner_runs(record)
        if run_id:
            fields = {**record, "start_time": moment(record.get("start_time")), "child_runs": None}
            run = self.fields.setdefault(run_id, {"parent_run_id": parent_id})
            run.update({key: value for key, value in fields.items() if value or value == 0})
            trace_id = label(run, "trace_id")
            self.links[run_id] = (intern(trace_id), None) if trace_id else (None, label(run, "parent_run_id"))
        elif not inner:
            raise SourceError("This is no LangSmith run: it has no id. Check source.format.")
        for child in inner:
            self.merge(child, run_id)

    def trace_of(self, run_id: str) -> str:
        """Older runs have no trace id, and their trace is named for its root."""
        seen = set()
        while run_id in self.links and run_id not in seen:
            seen.add(run_id)
            trace_id, parent_id = self.links[run_id]
            if trace_id:
                return trace_id
            run_id = parent_id or run_id
        return run_id


def _add_run(recording: Recording, run_id: str, run: Record) -> None:
    extra, outputs = mapping(run.get("extra")), mapping(run.get("outputs"))
    metadata = mapping(extra.get("metadata") or run.get("metadata"))
    inputs = mapping(run.get("inputs"))
    # Inputs that name no model are a function's arguments, of which only the known ones are settings.
    given = inputs if inputs.keys() & {"model", "model_name"} else model_parameters(inputs)
    parameters = given | mapping(extra.get("invocation_params"))
    span = recording.spans[run_id] = Span(
        id=run_id,
        parent_id=label(run, "parent_run_id"),
        kind=KINDS.get(word(run.get("run_type")), "other"),
        name=label(run, "name") or "",
        start=run.get("start_time") or NO_TIME,
        inputs=[run["inputs"]] if "inputs" in run else [],
        outputs=[outputs["output"] if list(outputs) == ["output"] else outputs] if outputs else [],
        tools=dig(extra, "invocation_params", "tools"),
        model=label(metadata, "ls_model_name") or label(parameters, "model", "model_name"),
        parameters=parameters,
        usage=_usage(run, outputs),
        call_id=label(extra, "tool_call_id"),
        error=label(run, "error"),
    )
    # A run's own `session_id` is its project; a conversation is named in the metadata.
    recording.describe(
        session_id=label(metadata, "thread_id", "session_id", "conversation_id"),
        user_id=label(metadata, "user_id"),
        environment=label(metadata, "environment"),
        release=label(metadata, "revision_id"),
    )
    if span.parent_id is None:
        own = {k: v for k, v in metadata.items() if not k.startswith(("ls_", "LANGSMITH_", "LANGCHAIN_"))}
        recording.describe(name=span.name, tags=strings(run.get("tags")), metadata=own)
    for name, stats in mapping(run.get("feedback_stats")).items():
        if span.parent_id is None or name not in recording.trace.scores:
            recording.score(name, number(dig(stats, "avg")), span_id=run_id)


def _usage(run: Record, outputs: Record) -> dict[str, int]:
    generation: Any = next((one for batch in items(outputs.get("generations")) for one in items(batch)), None)
    places = (
        run,
        outputs.get("usage_metadata"),
        dig(generation, "message", "kwargs", "usage_metadata"),
        dig(outputs, "llm_output", "token_usage"),
        outputs.get("usage"),
    )
    return next((usage for usage in map(token_counts, filter(None, places)) if any(usage.values())), {})
