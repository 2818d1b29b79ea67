"""Posts a call in an API's own words, once."""

import asyncio
import re
import ssl
import time
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from whatifd.base.credentials import with_bare_urls
from whatifd.base.faults import Fault
from whatifd.base.retries import is_transient
from whatifd.base.usercode import NO_CREDIT, out_of_credit, retry_after_s
from whatifd.models.wire import Listener, WireReply, WireRequest, json_bytes

if TYPE_CHECKING:
    import aiohttp


class HttpClient:
    """It takes proxies from the environment, and certificates from the system, as the providers' SDKs do."""

    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None

    @property
    def session(self) -> "aiohttp.ClientSession":
        import aiohttp
        import truststore

        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        )
        return self._session

    async def post(
        self, request: WireRequest, timeout_s: float, listener: Listener | None = None
    ) -> WireReply | Fault:
        """An outage is a fault. Raises `RunStoppedError` where the account has no credit."""
        import aiohttp

        session, started = self.session, time.monotonic()
        headers = {**request.headers, "content-type": "application/json"}
        pieces = []
        try:
            async with (
                asyncio.timeout(timeout_s),
                session.post(
                    request.url,
                    data=json_bytes(request.body),
                    headers=headers,
                    proxy=proxy_for(request.url),
                    allow_redirects=False,  # A redirect could take the key to another host.
                ) as response,
            ):
                is_stream = response.status == 200 and response.content_type == "text/event-stream"
                async for piece in response.content.iter_any():
                    pieces.append(piece)
                    if listener and is_stream:
                        await listener(piece)
        except TimeoutError:
            return Fault(kind="unknown", code="model_timeout", summary=f"no reply in {timeout_s:.3g} s")
        except (aiohttp.ClientError, ValueError) as error:
            return outage(f"{type(error).__name__} at {host_of(request.url)}")
        status, text = response.status, b"".join(pieces).decode(errors="replace")
        if status == 402 or (status >= 400 and NO_CREDIT.search(text)):
            raise out_of_credit(f"The account for {request.model}", f"HTTP {status}")
        if is_transient(status):
            wait_s = retry_after_s(response.headers.get("retry-after"))
            return outage(f"HTTP {status}", status=status, wait_s=wait_s)
        return WireReply(status=status, text=text, is_stream=is_stream, seconds=time.monotonic() - started)

    async def close(self) -> None:
        if self._session:
            await self._session.close()


def host_of(url: str) -> str:
    """With its port, and without a login."""
    return re.split("[/?#]", with_bare_urls(url).partition("://")[2])[0] or "an address that is no URL"


@cache
def proxy_for(url: str) -> str | None:
    """aiohttp's own lookup starts a thread for each request, and would also send what .netrc holds."""
    parts = urlsplit(url)
    proxies = getproxies()
    return None if proxy_bypass(parts.netloc) else proxies.get(parts.scheme) or proxies.get("all")


def outage(summary: str, *, status: int | None = None, wait_s: float | None = None) -> Fault:
    code = "rate_limited" if status == 429 else "service_unavailable"
    return Fault(
        kind="unknown", code=code, summary=summary, status=status, transient=True, retry_after_s=wait_s
    )
