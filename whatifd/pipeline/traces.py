"""Checking the traces given to `run_pipeline`, before anything is spent on them."""

from collections.abc import Iterable
from typing import Protocol, runtime_checkable

from whatifd.errors import SourceError
from whatifd.traces.trace import Trace


@runtime_checkable
class TraceSource(Protocol):
    """Anything that can list its traces."""

    def iter_traces(self) -> Iterable[Trace]: ...


def read_traces(source: Iterable[Trace] | TraceSource) -> tuple[list[Trace], int]:
    """The distinct traces in their order, and how many exact copies were dropped."""
    try:
        given = source.iter_traces() if isinstance(source, TraceSource) else source
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise SourceError(
                f"trace_source is a {type(given).__name__}. Give a list of whatifd.Trace, or an object whose "
                "iter_traces() yields them. To read trace files, use run_experiment."
            )
        items = list(given)
    except SystemExit:
        raise SourceError("trace_source called sys.exit. Raise an exception there instead.") from None
    traces: dict[str, Trace] = {}
    for index, trace in enumerate(items):
        _check(index, trace)
        first = traces.setdefault(str(trace.trace_id), trace)
        if first is not trace and first != trace:
            raise SourceError(
                f"Two different traces have the id {trace.trace_id!r}. Give each its own. Those from one "
                "conversation can share a session_id."
            )
    return list(traces.values()), len(items) - len(traces)


def _check(index: int, trace: object) -> None:
    if not isinstance(trace, Trace):
        raise SourceError(
            f"Item {index} of trace_source is a {type(trace).__name__}. Make it a whatifd.Trace."
        )
    if trace.trace_id in (None, ""):
        raise SourceError(f"Item {index} of trace_source has no trace_id. Give each trace its own.")
    if not isinstance(trace.tags, (list, tuple, set)) or not isinstance(trace.metadata, dict):
        raise SourceError(f"Trace {trace.trace_id!r} needs a list for tags and a dict for metadata.")
    if trace.cohort not in ("baseline", "failure"):
        raise SourceError(
            f"Trace {trace.trace_id!r} has the cohort {trace.cohort!r}. Use 'baseline' for traces that must "
            "not get worse, and 'failure' for those that the change should fix."
        )
