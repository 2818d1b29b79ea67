"""From a config's `source` section to its traces."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from whatifd.config import Config
from whatifd.errors import SourceError
from whatifd.traces.files import FileStream
from whatifd.traces.header_scan import header_scanner
from whatifd.traces.live.windows import LOOKBACK, Window, widest_window
from whatifd.traces.matching import Affected, Selector
from whatifd.traces.providers import provided_stream
from whatifd.traces.sample import Pool, Sample
from whatifd.traces.scan import ScanPool
from whatifd.traces.sessions import JoinedStream
from whatifd.traces.stream import Stream
from whatifd.traces.trace import Trace

if TYPE_CHECKING:
    from whatifd.traces.live.services import Adapter


def open_sample(config: Config, *, affected: Affected | None = None) -> Sample:
    """Select the cohorts. Raises `SourceError` if one has no trace to replay.

    `affected` gives a trace's severity for the filter term `affected:`.
    """
    sample = Sample(open_pool(config, affected=affected))
    for name, cohort in config.cohorts.items():
        sample.require(name, cohort.limit)
    return sample


def open_pool(config: Config, *, affected: Affected | None = None) -> Pool:
    """The traces that match each cohort's filter."""
    selector = Selector(config, now=datetime.now(UTC), affected=affected)
    if service := _sampled_at(config):
        from whatifd.traces.live.pool import LivePool

        return LivePool(config, selector, service.open(config))
    stream = open_stream(config, widest_window(selector.terms.values(), selector.now))
    header_scan = header_scanner(stream, selector.reads) if isinstance(stream, FileStream) else None
    most = max(cohort.max_limit or cohort.limit for cohort in config.cohorts.values())
    return ScanPool(stream, selector, most=most, header_scan=header_scan)


def iter_traces(config: Config, *, window_days: float | None = None) -> Iterator[Trace]:
    """Every trace once, in file order, or those of the last `window_days`.

    A trace without a timestamp is in every window. A live source looks back 30 days unless told, and gives
    at most `source.max_scan` traces.
    """
    now = datetime.now(UTC)
    since = now - (LOOKBACK if window_days is None else timedelta(days=min(window_days, 36500)))
    traces = open_stream(config, Window(since, now)).traces()
    if window_days is None:
        return traces
    return (trace for trace in traces if trace.timestamp is None or trace.timestamp >= since)


class FoundTraces(NamedTuple):
    where: str
    traces: dict[str, Trace]


def find_traces(config: Config, trace_ids: Iterable[str]) -> FoundTraces:
    """Those of these traces that the source has, whatever its window."""
    wanted = dict.fromkeys(trace_ids)
    if config.target.fork == "conversation":  # An id stands for a session, so all of it must be read.
        where, traces = "the source", [trace for trace in iter_traces(config) if trace.trace_id in wanted]
    elif service := _adapter(config):
        from whatifd.traces.live.project import Project

        project = Project(service.open(config), config.source.max_scan)
        where, traces = project.description, project.traces_by_id(list(wanted))
    else:
        stream = open_stream(config, Window(datetime(2020, 1, 1, tzinfo=UTC), datetime.now(UTC)))
        where, traces = stream.description, [t for t in stream.traces() if t.trace_id in wanted]
    return FoundTraces(where, {trace.trace_id: trace for trace in traces})


def fetch_traces(config: Config, trace_ids: Iterable[str]) -> list[Trace]:
    """These traces, in this order. Raises `SourceError` if the source lacks any."""
    wanted = dict.fromkeys(trace_ids)
    where, found = find_traces(config, wanted)
    if missing := [trace_id for trace_id in wanted if trace_id not in found]:
        raise SourceError(
            f"{len(missing)} of the {len(wanted)} traces are not in {where}, such as {missing[0]!r}. "
            "Use the source that they were selected from."
        )
    return [found[trace_id] for trace_id in wanted]


def source_urls(config: Config) -> list[str]:
    """A live source's base URL, if a runner may reach it. Makes no request."""
    if service := _adapter(config):
        return [service.url()] if service.is_open_to_runners else []
    if config.source.adapter == "phoenix" and not config.source.spans_provider:
        from whatifd.traces.live.phoenix import phoenix_url

        return [phoenix_url()]
    return []


def open_stream(config: Config, window: Window) -> Stream:
    """The whole source. Only a live one is held to the window."""
    if config.target.fork != "conversation":
        return _open_stream(config, window)
    # A session that began before the window is then seen to have done so, and is not taken from its middle.
    return JoinedStream(_open_stream(config, Window(window.start - timedelta(hours=6), window.end)), config)


def _open_stream(config: Config, window: Window) -> Stream:
    source = config.source
    if source.adapter == "file":
        return FileStream(config)
    if source.spans_provider or source.traces_provider:
        return provided_stream(config)
    if service := _adapter(config):
        from whatifd.traces.live.project import Project
        from whatifd.traces.live.stream import LiveStream

        return LiveStream(Project(service.open(config), source.max_scan), window)
    from whatifd.traces.live.phoenix import PhoenixStream

    return PhoenixStream(source.project or "default", window, source.max_scan)


def is_read_whole(config: Config) -> bool:
    """False where selection sees only some facts of some of the source's traces."""
    return _sampled_at(config) is None


def _sampled_at(config: Config) -> "Adapter | None":
    """Sessions are joined before the filters, so their traces are all read."""
    return None if config.target.fork == "conversation" else _adapter(config)


def _adapter(config: Config) -> "Adapter | None":
    if config.source.adapter in ("file", "python"):
        return None
    from whatifd.traces.live.services import ADAPTERS

    return ADAPTERS.get(config.source.adapter)
