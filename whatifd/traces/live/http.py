"""The HTTP client of the live sources."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import httpx

from whatifd.base.retries import retried
from whatifd.traces.live import SourceRequestError


class RetryingClient(httpx.Client):
    """Sends each request under the retry policy, and raises `SourceRequestError` if it still fails.

    `refused` gives the message for an error status, and `unreachable` for a request with no reply.
    `limit_wait` gives the seconds to wait from the headers of a 429 that has no `Retry-After`.
    """

    def __init__(
        self,
        *,
        refused: Callable[[int], str],
        unreachable: Callable[[Exception], str],
        limit_wait: Callable[[Mapping[str, str]], str] = lambda _: "",
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self._refused, self._unreachable = refused, unreachable
        self._limit_wait = limit_wait

    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        return retried(partial(self._attempt, request, **options))

    def _attempt(self, request: httpx.Request, **options: Any) -> httpx.Response:
        try:
            reply = super().send(request, **options)
        except httpx.RequestError as error:
            raise SourceRequestError(self._unreachable(error), unanswered=True) from None
        if not reply.is_success:
            status, retry_after = reply.status_code, reply.headers.get("retry-after", "")
            if status == 429:
                retry_after = retry_after or self._limit_wait(reply.headers)
            refusal = SourceRequestError(self._refused(status), status=status, retry_after=retry_after)
            refusal.transient &= status != 501  # The server has no such route.
            raise refusal
        return reply
