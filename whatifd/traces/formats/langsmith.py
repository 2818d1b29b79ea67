"""LangSmith runs, whole, nested, or as the post and patch operations that create them."""

from collections.abc import Iterable, Iterator
from sys import intern
from typing import Any

from whatifd.errors import SourceError
from whatifd.traces.formats.assembly import Recording, Recordings
from whatifd.traces.formats.attributes import KINDS
from whatifd.traces.formats.columns import snake_cased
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
# A run's own `session_id` is its project; a conversation is named in the metadata.
_FACTS = {
    "session_id": ("thread_id", "session_id", "conversation_id"),
    "user_id": ("user_id",),
    "environment": ("environment",),
    "release": ("revision_id",),
}


def _inner_runs(record: Record) -> list[Record]:
    if record.keys().isdisjoint(_GROUPS):
        return []
    return [run for key in _GROUPS if isinstance(record.get(key), list) for run in objects(record[key])]


def _is_feedback(record: Record) -> bool:
    return record.keys() >= {"run_id", "key", "score"}


def is_langsmith(record: Record) -> bool:
    record = snake_cased(record)
    is_run = record.keys() & {"run_type", "dotted_order"} and record.keys() & {"id", "run_id"}
    return bool(is_run) or _is_feedback(record) or any(map(is_langsmith, _inner_runs(record)[:1]))


def read_langsmith(records: Iterable[Record]) -> Iterator[Recording]:
    runs = _Runs()
    feedback = []
    for record in map(snake_cased, records):
        if _is_feedback(record):
            time = moment(first(record, "modified_at", "created_at"))
            feedback.append((label(record, "key"), number(record["score"]), time, str(record["run_id"])))
        else:
            runs.add(record, None)
    for run_id, pieces in runs.unplaced.drain():
        for piece in pieces:
            runs.place(runs.trace_of(run_id), run_id, piece)
    for name, score, time, run_id in feedback:
        if run_id in runs.links:
            runs.recordings[runs.trace_of(run_id)].score(name, score, time, run_id)
    return runs.recordings.whole()


class _Runs:
    """A run may come in pieces, since a later patch adds to it.

    Attributes:
        links: Each run's trace id and its parent's id, as far as its pieces have told.
        unplaced: The pieces that name no trace, until all the links are known.
    """

    def __init__(self) -> None:
        self.recordings = Recordings()
        self.unplaced = Shelf[list[Record]]()
        self.links: dict[str, tuple[str | None, str | None]] = {}

    def add(self, record: Record, parent_id: str | None) -> None:
        run_id, inner = label(record, "id", "run_id"), _inner_runs(record)
        if run_id:
            known_trace, known_parent = self.links.get(run_id, (None, None))
            trace_id = label(record, "trace_id") or known_trace
            parent_id = label(record, "parent_run_id") or known_parent or parent_id
            self.links[run_id] = trace_id and intern(trace_id), parent_id and intern(parent_id)
            piece = {**record, "child_runs": None} if inner else record
            if trace_id:
                self.place(trace_id, run_id, piece)
            else:
                moment(piece.get("start_time"))  # A bad time is reported with its line.
                self.unplaced.setdefault(run_id, []).append(piece)
        elif not inner:
            raise SourceError("This is no LangSmith run: it has no id. Check source.format.")
        for child in inner:
            self.add(child, run_id)

    def place(self, trace_id: str, run_id: str, piece: Record) -> None:
        recording, parent_id = self.recordings[trace_id], self.links[run_id][1]
        start = moment(piece.get("start_time"))
        recording.keep({**piece, "id": run_id, "parent_run_id": parent_id}, start, _spans)
        _describe(recording, run_id, piece, is_root=parent_id is None)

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


def _spans(pieces: Iterable[Record]) -> list[Span]:
    runs: dict[str, Record] = {}
    for piece in pieces:
        runs.setdefault(piece["id"], {}).update({k: v for k, v in piece.items() if v or v == 0})
    return [_span(run_id, run) for run_id, run in runs.items()]


def _metadata(run: Record) -> Record:
    return mapping(mapping(run.get("extra")).get("metadata") or run.get("metadata"))


def _span(run_id: str, run: Record) -> Span:
    extra, outputs = mapping(run.get("extra")), mapping(run.get("outputs"))
    inputs = mapping(run.get("inputs"))
    # Inputs that name no model are a function's arguments, of which only the known ones are settings.
    given = inputs if inputs.keys() & {"model", "model_name"} else model_parameters(inputs)
    parameters = given | mapping(extra.get("invocation_params"))
    return Span(
        id=run_id,
        parent_id=label(run, "parent_run_id"),
        kind=KINDS.get(word(run.get("run_type")), "other"),
        name=label(run, "name") or "",
        start=moment(run.get("start_time")) or NO_TIME,
        inputs=[run["inputs"]] if "inputs" in run else [],
        outputs=[outputs["output"] if list(outputs) == ["output"] else outputs] if outputs else [],
        tools=dig(extra, "invocation_params", "tools"),
        model=label(_metadata(run), "ls_model_name") or label(parameters, "model", "model_name"),
        parameters=parameters,
        usage=_usage(run, outputs),
        call_id=label(extra, "tool_call_id"),
        error=label(run, "error"),
    )


def _describe(recording: Recording, run_id: str, run: Record, *, is_root: bool) -> None:
    metadata, trace = _metadata(run), recording.trace
    outranks = run_id == trace.trace_id  # A patch may lack its parent's id, and so look like a root.
    for fact, keys in _FACTS.items():
        if (outranks or getattr(trace, fact) is None) and (value := label(metadata, *keys)):
            setattr(trace, fact, value)
    if is_root:
        own = {k: v for k, v in metadata.items() if not k.startswith(("ls_", "LANGSMITH_", "LANGCHAIN_"))}
        recording.describe(
            outranks=outranks, name=label(run, "name"), tags=strings(run.get("tags")), metadata=own
        )
    for name, stats in mapping(run.get("feedback_stats")).items():
        if is_root or name not in trace.scores:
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
