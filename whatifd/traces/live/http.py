"""The HTTP client of the live sources."""

from collections.abc import Callable
from functools import partial
from typing import Any

import httpx

from whatifd.base.retries import retried
from whatifd.traces.live import SourceRequestError


class RetryingClient(httpx.Client):
    """Sends each request under the retry policy, and raises `SourceRequestError` if it still fails.

    `refused` gives the message for an error status, and `unreachable` for a request with no reply.
    """

    def __init__(
        self, *, refused: Callable[[int], str], unreachable: Callable[[Exception], str], **options: Any
    ) -> None:
        super().__init__(**options)
        self._refused, self._unreachable = refused, unreachable

    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        return retried(partial(self._attempt, request, **options))

    def _attempt(self, request: httpx.Request, **options: Any) -> httpx.Response:
        try:
            reply = super().send(request, **options)
        except httpx.RequestError as error:
            raise SourceRequestError(self._unreachable(error), unanswered=True) from None
        if not reply.is_success:
            status, retry_after = reply.status_code, reply.headers.get("retry-after", "")
            raise SourceRequestError(self._refused(status), status=status, retry_after=retry_after)
        return reply
