"""Requests to Langfuse, with finite retries and errors that name the next step."""

import os
from typing import Any
from urllib.parse import urlsplit

from whatifd.errors import SourceError
from whatifd.traces.json_text import json_value

_ADVICE = {
    401: "Check LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY, and that the host is the project's region.",
    403: "Use keys that belong to the project.",
    404: "Check that LANGFUSE_BASE_URL is the server's address, with no path to a page.",
    422: "The query was too heavy. Narrow the filter with since:.",
    429: "The rate limit is used up. Try again in a minute, or lower source.max_scan.",
}


def base_url() -> str:
    """The server's address from the environment, without any credentials in it."""
    urls = {
        os.environ.get(name, "").strip().rstrip("/") for name in ("LANGFUSE_BASE_URL", "LANGFUSE_HOST")
    } - {""}
    if len(urls) > 1:
        raise SourceError("LANGFUSE_BASE_URL and LANGFUSE_HOST name different servers. Unset one of them.")
    if not urls:
        raise SourceError(
            "Set LANGFUSE_BASE_URL to your Langfuse server, such as https://cloud.langfuse.com."
        )
    try:
        url = urlsplit(urls.pop())
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
    except ValueError:
        pass
    raise SourceError(
        "The Langfuse address is not a URL. Set LANGFUSE_BASE_URL to one that starts with https://."
    )


class Client:
    """Langfuse's public HTTP API. The SDK takes twenty times the CPU for a page, and lacks v3's routes."""

    def __init__(self) -> None:
        self.url = base_url()
        keys = {
            name: os.environ.get(name, "").strip() for name in ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY")
        }
        if missing := [name for name, key in keys.items() if not key]:
            raise SourceError(
                f"Set {' and '.join(missing)}. The keys are in the Langfuse project's settings."
            )
        from whatifd.traces.live.http import RetryingClient

        self._http = RetryingClient(
            refused=self._refused,
            unreachable=self._unreachable,
            auth=tuple(keys.values()),
            timeout=60,
            follow_redirects=True,
        )

    def get(self, route: str, **query: Any) -> dict[str, Any]:
        return self._request("GET", route, params={k: v for k, v in query.items() if v is not None})

    def post(self, route: str, body: Any) -> dict[str, Any]:
        return self._request("POST", route, json=body)

    def _request(self, method: str, route: str, **request: Any) -> dict[str, Any]:
        reply = self._http.request(method, f"{self.url}/api/public/{route}", **request)
        try:
            return {**json_value(reply.text or "{}")}
        except (ValueError, TypeError, RecursionError):
            raise self.not_langfuse() from None

    def _refused(self, status: int) -> str:
        advice = _ADVICE.get(status, "Check the server's status and version, and try again.")
        return f"Langfuse at {self.url} answered HTTP {status}. {advice}"

    def _unreachable(self, error: Exception) -> str:
        return f"Cannot reach Langfuse at {self.url}: {type(error).__name__}. Check the address."

    def not_langfuse(self) -> SourceError:
        return SourceError(f"{self.url} did not answer as Langfuse's API does. {_ADVICE[404]}")
