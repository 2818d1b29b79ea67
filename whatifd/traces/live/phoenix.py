"""Traces from a Phoenix server, through its official client."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from whatifd.base.credentials import with_bare_urls
from whatifd.errors import SourceError
from whatifd.traces.formats import assemble
from whatifd.traces.live.windows import Window
from whatifd.traces.stream import HeldStream
from whatifd.traces.trace import Trace

if TYPE_CHECKING:
    import httpx
    from phoenix.client import Client

_URL_VARIABLES = ("PHOENIX_ENDPOINT", "PHOENIX_COLLECTOR_ENDPOINT", "PHOENIX_BASE_URL")
_TIMEOUT_S = 60
_SLICES = 20
_TRACES_PER_REQUEST = 50
_MOST_SPANS = 500_000


def phoenix_url() -> str:
    """The server's address, from the variables that Phoenix's own libraries read."""
    for name in _URL_VARIABLES:
        if url := os.environ.get(name, "").strip():
            if not url.startswith(("http://", "https://")):
                raise SourceError(f"{name} must start with http:// or https://.")
            return url.rstrip("/").removesuffix("/v1/traces")
    raise SourceError("Set PHOENIX_ENDPOINT to your Phoenix server's address, such as http://localhost:6006.")


class PhoenixStream(HeldStream):
    """A window's traces, or `max_scan` of them."""

    def __init__(self, project: str, window: Window, max_scan: int) -> None:
        self._fetch = partial(fetch_phoenix_traces, project=project, since=window.start, until=window.end)
        where = f"Phoenix project {project} at {with_bare_urls(phoenix_url())}"
        placed = [(where, trace) for trace in self._fetch(max_scan=max_scan)]
        super().__init__(where, "phoenix", placed)
        self.is_whole = len(placed) < max_scan
        self.note(window.note(scanned=len(placed), complete=self.is_whole))

    def calling(self, tool: str, most: int) -> list[Trace]:
        """The newest traces that have a span of this name, whether or not they were scanned."""
        return list(self._fetch(max_scan=most, span_name=tool))


def fetch_phoenix_traces(
    *, project: str, since: datetime, until: datetime | None, max_scan: int, span_name: str | None = None
) -> Iterator[Trace]:
    """At most `max_scan` whole traces, spread over the window, with their annotations as scores.

    With `span_name`, they are the newest that have such a span.
    """
    url = phoenix_url()
    try:
        import httpx
        from phoenix.client import Client
        from phoenix.client.exceptions import PhoenixException
        from phoenix.client.utils.config import get_env_client_headers
    except ImportError:
        raise SourceError(
            "Reading from Phoenix needs its client: pip install arize-phoenix-client."
        ) from None
    from whatifd.traces.live.http import RetryingClient

    host = urlsplit(url).netloc.rpartition("@")[2]
    try:
        with RetryingClient(
            refused=partial(_refusal, project=project),
            unreachable=partial(_unreadable, host),
            base_url=url,
            headers=get_env_client_headers(),
            timeout=_TIMEOUT_S,
            transport=httpx.HTTPTransport(),
        ) as http:
            reader = _Project(Client(http_client=http), http, quote(project, safe=""))
            window = since, until or datetime.now(UTC)
            ids = (
                reader.ids_with(span_name, window, max_scan)
                if span_name
                else reader.even_ids(*window, max_scan)
            )
            for start in range(0, len(ids), _TRACES_PER_REQUEST):
                yield from reader.traces(ids[start : start + _TRACES_PER_REQUEST])
    except (httpx.InvalidURL, PhoenixException, ValueError, KeyError, TypeError) as error:
        raise SourceError(_unreadable(host, error)) from None


def _unreadable(host: str, error: Exception) -> str:
    return (
        f"Phoenix at {host} could not be read ({type(error).__name__}). "
        "Check PHOENIX_ENDPOINT and PHOENIX_API_KEY, and that the server is up to date and running."
    )


def _refusal(status: int, project: str) -> str:
    if status in (401, 403):
        return f"Phoenix refused the request ({status}). Set PHOENIX_API_KEY to a key that can read it."
    if status == 404:
        return f"Phoenix has no project {project!r}. Check source.project and PHOENIX_ENDPOINT."
    return f"Phoenix answered with status {status}. Try again, or look at the server's log."


class _Project:
    def __init__(self, client: "Client", http: "httpx.Client", name: str) -> None:
        self.client, self.http, self.name = client, http, name

    def _ids(self, window: tuple[datetime, datetime], limit: int) -> list[str]:
        found = self.client.traces.get_traces(
            project_identifier=self.name,
            start_time=window[0],
            end_time=window[1],
            limit=limit,
            timeout=_TIMEOUT_S,
        )
        return [trace["trace_id"] for trace in found]

    def ids_with(self, span_name: str, window: tuple[datetime, datetime], limit: int) -> list[str]:
        spans = self.client.spans.get_spans(
            project_identifier=self.name,
            name=span_name,
            start_time=window[0],
            end_time=window[1],
            limit=limit,
            timeout=_TIMEOUT_S,
        )
        return list(dict.fromkeys(span["context"]["trace_id"] for span in spans))

    def even_ids(self, since: datetime, until: datetime, limit: int) -> list[str]:
        """Every trace if they fit. Else each slice of the window gets a share, and quiet ones pass it on."""
        if len(ids := self._ids((since, until), limit + 1)) <= limit:
            return ids
        count = min(_SLICES, limit)
        busy = list(pairwise(since + (until - since) * step / count for step in range(count + 1)))[::-1]
        found: dict[tuple[datetime, datetime], list[str]] = {}
        share = 0
        while busy and (room := limit - sum(map(len, found.values()))) > 0:
            share += -(-room // len(busy))
            found |= {window: self._ids(window, share) for window in busy}
            busy = [window for window in busy if len(found[window]) == share]
        ranked = sorted((rank, trace_id) for ids in found.values() for rank, trace_id in enumerate(ids))
        return [trace_id for _, trace_id in ranked[:limit]]

    def traces(self, ids: list[str]) -> Iterator[Trace]:
        spans = self.client.spans.get_spans(
            project_identifier=self.name, trace_ids=ids, limit=_MOST_SPANS, timeout=_TIMEOUT_S
        )
        of_spans = self.client.spans.get_span_annotations(
            spans=spans, project_identifier=self.name, timeout=_TIMEOUT_S
        )
        notes: dict[str, list[Any]] = {}
        for note in of_spans:
            notes.setdefault(note["span_id"], []).append(note)
        for entry in self._trace_annotations(ids):
            notes.setdefault(entry["trace_id"], []).append(entry)
        rows = (
            {
                **span,
                "annotations": notes.pop(span["context"]["span_id"], [])
                + notes.pop(span["context"]["trace_id"], []),
            }
            for span in spans
        )
        return assemble("otel", rows)

    def _trace_annotations(self, ids: list[str]) -> Iterator[dict[str, Any]]:
        """The client can write these, and has no call to read them."""
        query: dict[str, Any] = {"trace_ids": ids, "limit": 1000}
        while True:
            reply = self.http.get(f"v1/projects/{self.name}/trace_annotations", params=query)
            page = reply.raise_for_status().json()
            yield from page["data"]
            if page.get("next_cursor") in (None, "", query.get("cursor")):
                return
            query["cursor"] = page["next_cursor"]
