"""The traces that fell in a run, for when the source has moved on.

They are trace content, so they go in the private store, and not beside the scores that CI keeps.
"""

from collections.abc import Iterable

from whatifd.base.hashing import digest
from whatifd.store.journal import Journal
from whatifd.traces.trace import Trace


def keep_traces(journal: Journal, series: str, traces: Iterable[Trace]) -> None:
    for trace in traces if journal.writes else ():
        journal.keep(digest("fallen", series, trace.trace_id), "traces", trace, reusable=True)


def kept_traces(journal: Journal, series: str, trace_ids: Iterable[str]) -> dict[str, Trace]:
    found = (journal.find(digest("fallen", series, trace_id), Trace) for trace_id in trace_ids)
    return {each.value.trace_id: each.value for each in found if each}
