"""The retry policy: which failures get another attempt, how many, and after what wait."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from whatifd.errors import WhatifdError

T = TypeVar("T")

ATTEMPTS = 6
FIRST_WAIT_S = 0.25
LONGEST_RETRY_AFTER_S = 120


class RequestError(WhatifdError):
    """A request that failed. `retry_after` is the reply's header of that name."""

    def __init__(
        self, message: str, *, status: int = 0, retry_after: str = "", unanswered: bool = False
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after_s = float(retry_after) if retry_after.replace(".", "", 1).isdecimal() else 0
        # GitHub sends some of its rate limits as a 403 with a Retry-After.
        self.transient = unanswered or is_transient(status) or bool(retry_after)


def is_transient(status: int) -> bool:
    return status in (408, 429) or status >= 500


def backoff_s(failures: int, *, first_s: float = FIRST_WAIT_S) -> float:
    """The wait after this many failures, where the service asked for none."""
    return first_s * 2.0 ** (min(failures, ATTEMPTS - 1) - 1) * random.uniform(1, 1.5)


def retried(call: Callable[[], T], *, attempts: int = ATTEMPTS) -> T:
    """The result of `call`, which is tried again while it raises a transient `RequestError`."""
    for failures in range(1, attempts):
        try:
            return call()
        except RequestError as error:
            if not error.transient or error.retry_after_s > LONGEST_RETRY_AFTER_S:
                raise
            time.sleep(error.retry_after_s or backoff_s(failures))
    return call()
