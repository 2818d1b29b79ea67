"""Requests to Langfuse, with finite retries and errors that name the next step."""

import json
import os
import time
from typing import Any
from urllib.parse import urlsplit

import msgspec

from whatifd.errors import SourceError
from whatifd.traces.records import json_ready

_ATTEMPTS = 6
_LONGEST_WAIT_S = 90
_ADVICE = {
    401: "Check LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY, and that the host is the project's region.",
    403: "Use keys that belong to the project.",
    404: "Check that LANGFUSE_BASE_URL is the server's address, with no path to a page.",
    422: "The query was too heavy. Narrow the filter with since:.",
    429: "The rate limit is used up. Try again in a minute, or lower source.max_scan.",
}


class RefusedError(SourceError):
    """Langfuse answered with an error status."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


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
    """The SDK's API client, which starts no thread and leaves OpenTelemetry alone."""

    def __init__(self) -> None:
        self.url = base_url()
        keys = {
            name: os.environ.get(name, "").strip() for name in ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY")
        }
        if missing := [name for name, key in keys.items() if not key]:
            raise SourceError(
                f"Set {' and '.join(missing)}. The keys are in the Langfuse project's settings."
            )
        from langfuse.api import LangfuseAPI

        public, secret = keys.values()
        api = LangfuseAPI(base_url=self.url, username=public, password=secret, timeout=60)
        # Its typed methods take twenty times the CPU to read a page, and lack the routes of Langfuse v3.
        self._send = api._client_wrapper.httpx_client.request

    def get(self, route: str, **query: Any) -> dict[str, Any]:
        return self._request("GET", route, params=query)

    def post(self, route: str, body: Any) -> dict[str, Any]:
        return self._request("POST", route, json=body)

    def _request(self, method: str, route: str, **request: Any) -> dict[str, Any]:
        import httpx

        for attempt in range(1, _ATTEMPTS + 1):
            wait_s = 0.25 * 2**attempt
            try:
                reply = self._send(
                    f"api/public/{route}", method=method, request_options={"max_retries": 0}, **request
                )
            except httpx.RequestError as error:
                failure = SourceError(
                    f"Cannot reach Langfuse at {self.url}: {type(error).__name__}. Check the address."
                )
                if isinstance(error, httpx.ConnectError | httpx.TimeoutException) and attempt >= 3:
                    break
            else:
                if reply.is_success:
                    return self._parse(reply.content)
                status = reply.status_code
                advice = _ADVICE.get(status, "Check the server's status and version, and try again.")
                failure = RefusedError(f"Langfuse at {self.url} answered HTTP {status}. {advice}", status)
                if status not in (408, 409, 429) and status < 500:
                    break
                if (asked := reply.headers.get("retry-after", "")).replace(".", "", 1).isdecimal():
                    wait_s = float(asked)
            if attempt == _ATTEMPTS or wait_s > _LONGEST_WAIT_S:
                break
            time.sleep(wait_s)
        raise failure

    def _parse(self, content: bytes) -> dict[str, Any]:
        try:
            try:
                return msgspec.json.decode(content or b"{}", type=dict[str, Any])
            except msgspec.DecodeError:
                return dict(json_ready(json.loads(content)))
        except (ValueError, TypeError, RecursionError):
            raise self.not_langfuse() from None

    def not_langfuse(self) -> SourceError:
        return SourceError(f"{self.url} did not answer as Langfuse's API does. {_ADVICE[404]}")
