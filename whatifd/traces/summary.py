"""What a source holds, as counts without trace content."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import chain

from whatifd.config import Config
from whatifd.config.filter import parse_filter
from whatifd.errors import SourceError
from whatifd.traces.adapters import open_stream
from whatifd.traces.live.windows import widest_window
from whatifd.traces.matching import Affected, Selector, tools_called
from whatifd.traces.messages import SYSTEM_ROLES
from whatifd.traces.native import native_line
from whatifd.traces.sample import why_passed_over
from whatifd.traces.scan import in_batches
from whatifd.traces.stream import Stream
from whatifd.traces.trace import Trace


@dataclass
class Survey:
    """Each counter counts traces, but for `formats` (files) and `tools` (calls).

    Attributes:
        having: How many traces have each optional part, such as a system prompt.
        score_ranges: Each score's lowest and highest value.
        unreplayable: The ids for each reason.
        funnels: For each cohort, its filter's terms with how many traces each left.
    """

    description: str
    count: int = 0
    formats: Counter[str] = field(default_factory=Counter)
    having: Counter[str] = field(default_factory=Counter)
    scores: Counter[str] = field(default_factory=Counter)
    score_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    tags: Counter[str] = field(default_factory=Counter)
    models: Counter[str] = field(default_factory=Counter)
    tools: Counter[str] = field(default_factory=Counter)
    period: tuple[datetime, datetime] | None = None
    unreplayable: dict[str, list[str]] = field(default_factory=dict)
    funnels: dict[str, list[tuple[str, int]]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, trace: Trace) -> None:
        self.count += 1
        own = trace.conversation[trace.history_length :]
        parts = {
            "an answer": any(m["role"] == "assistant" and m.get("content") for m in own),
            "an expected answer": trace.expected is not None,
            "a system prompt": any(m["role"] in SYSTEM_ROLES for m in trace.messages),
            "tool definitions": trace.tools,
            "a session": trace.session_id,
            "a time": trace.timestamp,
        }
        self.having.update(part for part, present in parts.items() if present)
        self.scores.update(trace.scores.keys())
        self.tags.update(trace.tags)
        self.models.update(filter(None, [trace.model]))
        self.tools.update(tools_called(trace))
        for name, value in trace.scores.items():
            low, high = self.score_ranges.get(name, (value, value))
            self.score_ranges[name] = min(low, value), max(high, value)
        if time := trace.timestamp:
            first, last = self.period or (time, time)
            self.period = min(first, time), max(last, time)
        if reason := why_passed_over(trace):
            self.unreplayable.setdefault(reason, []).append(trace.trace_id)


def survey(config: Config, *, affected: Affected | None = None) -> Survey:
    """Read the whole source, and count what it holds and what each cohort's filter matches.

    `affected` gives a trace's severity for the filter term `affected:`.
    """
    selector = Selector(config, now=datetime.now(UTC), affected=affected)
    stream = open_stream(config, widest_window(selector.terms.values(), selector.now))
    found, traces = Survey(stream.description), stream.traces()
    for batch in in_batches(traces):
        selector.observe(batch)
        for cohort in selector.steps:
            selector.match(cohort, batch)
        for trace in batch:
            found.add(trace)
    if not found.count:
        raise _empty(stream)
    found.formats, found.notes = stream.formats, stream.notes
    try:
        selector.settle_score_name()
        found.funnels = {cohort: selector.funnel(cohort) for cohort in selector.steps}
    except SourceError as error:
        found.notes.append(str(error))
    found.notes += selector.spelling.problems()
    return found


def snapshot(config: Config) -> tuple[Iterator[bytes], Sequence[str]]:
    """Every trace as a line of the native format, and notes that are complete once the lines are read."""
    now = datetime.now(UTC)
    filters = [parse_filter(cohort.filter) for cohort in config.cohorts.values()]
    stream = open_stream(config, widest_window(filters, now))
    traces = iter(stream.traces())
    if (first := next(traces, None)) is None:
        raise _empty(stream)
    return map(native_line, chain([first], traces)), stream.notes


def _empty(stream: Stream) -> SourceError:
    return SourceError(
        " ".join([f"There are no traces in {stream.description}.", *stream.notes, "Check the source."])
    )
