"""Why a replay, a score or a model call has no result."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True, kw_only=True)
class Fault:
    """Why a replay or a score is missing.

    Attributes:
        kind: An `error` is the variant's own doing. `unknown` is not: a tool miss, an outage, no grade.
        code: Such as `runner_exception`, `runner_timeout`, `runner_died` or `tool_cache_miss`.
        summary: Fit for any report: an exception's type with file and line, or a tool's name.
        detail: May hold trace content, such as the exception's text.
        status: The HTTP status behind it, if any.
        transient: A 408, 429, 5xx or connection error, which is worth another try.
    """

    kind: Literal["error", "unknown"]
    code: str
    summary: str = ""
    detail: str = ""
    status: int | None = None
    transient: bool = False
    retry_after_s: float | None = None
