"""LangSmith runs, whole, nested, or as the post and patch operations that create them."""

from collections.abc import Iterable, Iterator
from typing import Any

from whatifd.errors import SourceError
from whatifd.traces.formats.assembly import Recording, Recordings
from whatifd.traces.formats.attributes import KINDS
from whatifd.traces.formats.settings import model_parameters
from whatifd.traces.formats.spans import NO_TIME, Span
from whatifd.traces.formats.values import (
    Record,
    blank,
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
from whatifd.traces.trace import Trace

_GROUPS = ("runs", "traces", "post", "patch", "child_runs")


def _inner_runs(record: Record) -> list[Record]:
    return [run for key in _GROUPS if isinstance(record.get(key), list) for run in objects(record[key])]


def _is_feedback(record: Record) -> bool:
    return record.keys() >= {"run_id", "key", "score"}


def is_langsmith(record: Record) -> bool:
    is_run = record.keys() & {"run_type", "dotted_order"} and record.keys() & {"id", "run_id"}
    return bool(is_run) or _is_feedback(record) or any(map(is_langsmith, _inner_runs(record)[:1]))


def read_langsmith(records: Iterable[Record]) -> Iterator[Trace]:
    runs: dict[str, Record] = {}
    feedback: list[Record] = []
    for record in records:
        if _is_feedback(record):
            feedback.append({**record, "time": moment(first(record, "modified_at", "created_at"))})
        else:
            _merge(runs, record, None)
    recordings = Recordings()
    for run_id, run in runs.items():
        _add_run(recordings[_trace_id(runs, run_id)], run_id, run)
    for entry in feedback:
        if (run_id := str(entry["run_id"])) in runs:
            recordings[_trace_id(runs, run_id)].score(
                label(entry, "key"), number(entry["score"]), entry["time"], run_id
            )
    runs.clear()
    yield from recordings.traces()


def _merge(runs: dict[str, Record], record: Record, parent_id: str | None) -> None:
    run_id, inner = label(record, "id", "run_id"), _inner_runs(record)
    if run_id:
        fields = {**record, "start_time": moment(record.get("start_time"))}
        run = runs.setdefault(run_id, {"parent_run_id": parent_id})
        run.update({key: value for key, value in fields.items() if not blank(value)})
    elif not inner:
        raise SourceError("This is no LangSmith run: it has no id. Check source.format.")
    for child in inner:
        _merge(runs, child, run_id)


def _trace_id(runs: dict[str, Record], run_id: str) -> str:
    """The run's trace id. Older runs have none, and their trace is named for its root."""
    seen = set()
    while run_id in runs and run_id not in seen:
        seen.add(run_id)
        if trace_id := label(runs[run_id], "trace_id"):
            return trace_id
        run_id = label(runs[run_id], "parent_run_id") or run_id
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
    return next((usage for usage in map(token_counts, places) if any(usage.values())), {})
