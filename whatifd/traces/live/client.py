"""Requests to a service's JSON API, with finite retries and errors that name the next step."""

import os
from typing import Any
from urllib.parse import urlsplit

from whatifd.errors import SourceError
from whatifd.traces.formats.values import Record
from whatifd.traces.json_text import json_value

_TOO_HEAVY = "The query was too heavy. Narrow the filter with since:."
_ADVICE = {
    413: _TOO_HEAVY,
    422: _TOO_HEAVY,
    429: "The rate limit is used up. Try again in a minute, or lower source.max_scan.",
}


def setting(*names: str) -> str:
    """The first of these environment variables that is set, or else nothing."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def keys(*names: str, where: str) -> list[str]:
    """The values of these variables. `where` says where a user finds them."""
    if missing := [name for name in names if not setting(name)]:
        raise SourceError(f"Set {' and '.join(missing)}. {where}")
    for name in names:
        if not (setting(name).isascii() and setting(name).isprintable()):
            raise SourceError(f"{name} holds a character that no key has. Copy it again.")
    return list(map(setting, names))


def server_url(text: str, variable: str) -> str:
    """An address without its login, query or fragment."""
    try:
        url = urlsplit(text)
        # A password with / ? or # in it ends the host early, and would be shown as a part of the address.
        is_whole = "@" not in url.path + url.query + url.fragment
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and is_whole:
            return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}".rstrip("/")
    except ValueError:
        pass
    raise SourceError(
        f"{variable} is not a server's URL. Set it to one that starts with https:// or http://, with any "
        "password in it percent-encoded."
    )


class Client:
    """Services' own SDKs take many times the CPU, and some start threads or tracing.

    `variable` holds the address, and `advice` has the next step for each status. `options` go to the HTTP
    client, which follows no redirect unless told, so that keys reach only this host.
    """

    def __init__(self, name: str, url: str, variable: str, advice: dict[int, str], **options: Any) -> None:
        from whatifd.traces.live.http import RetryingClient

        self.name, self.url = name, url
        self._check_url = f"Check that {variable} is the server's address, with no path to a page."
        self._advice = _ADVICE | dict.fromkeys((301, 302, 303, 307, 308, 404, 405), self._check_url) | advice
        self._http = RetryingClient(
            refused=self._refused, unreachable=self._unreachable, timeout=60, **options
        )

    def get(self, route: str, **query: Any) -> Record:
        return self._request("GET", route, params={k: v for k, v in query.items() if v is not None})

    def post(self, route: str, body: Any) -> Record:
        return self._request("POST", route, json=body)

    def listed(self, value: object) -> list[Record]:
        """A part of a reply that must be a list of objects."""
        if not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
            raise self.not_the_api()
        return value

    def not_the_api(self) -> SourceError:
        return SourceError(f"{self.url} did not answer as {self.name}'s API does. {self._check_url}")

    def _request(self, method: str, route: str, **request: Any) -> Record:
        reply = self._http.request(method, f"{self.url}/{route}", **request)
        if reply.status_code != 200 and not reply.content:
            return {}
        try:
            return {**json_value(reply.text)}
        except (ValueError, TypeError, RecursionError):
            raise self.not_the_api() from None

    def _refused(self, status: int) -> str:
        advice = self._advice.get(status, "Check the server's status and version, and try again.")
        return f"{self.name} at {self.url} answered HTTP {status}. {advice}"

    def _unreachable(self, error: Exception) -> str:
        return f"Cannot reach {self.name} at {self.url}: {type(error).__name__}. Check the address."
