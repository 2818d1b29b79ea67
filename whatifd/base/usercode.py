"""Loading `python:` references, and describing what they raise without quoting it."""

import importlib
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from whatifd.base.faults import Fault
from whatifd.base.retries import is_transient
from whatifd.errors import ConfigError, RunStoppedError

REFERENCE = re.compile(r"python:(?P<module>\w+(?:\.\w+)*):(?P<name>\w+(?:\.\w+)*)")
_LIBRARIES = (
    *(sysconfig.get_path(p) for p in ("stdlib", "purelib")),
    str(Path(__file__).parents[1]) + os.sep,
)
_CONNECTION_ERRORS = {
    "ConnectionError",
    "APIConnectionError",
    "NetworkError",
    "RemoteProtocolError",
    "TimeoutException",
    "ClientConnectionError",
    "AttemptTimeoutError",
    "IncompleteRead",
    "ChunkedEncodingError",
}
OUT_OF_CREDIT = "out_of_credit"
# OpenAI has codes for this. Anthropic's is an ordinary invalid_request_error, told apart only by its words.
NO_CREDIT = re.compile(
    r"insufficient_quota|billing_hard_limit_reached|billing_not_active|billing_error"
    r"|credit balance is too low|reached your specified (\w+ )?API usage limits"
)
_MODEL_CLIENTS = ("openai", "anthropic", "litellm")
_searched: set[str] = set()


def load_object(reference: str, *, folders: list[Path], key: str) -> Any:
    """Import `python:module:name`, looking in `folders` first. `key` is the config key that names it."""
    match = REFERENCE.fullmatch(reference)
    if not match:
        raise ConfigError(f"{key}: {reference!r} is not of the form python:module:name.")
    _search_first(folders)
    try:
        found = importlib.import_module(match["module"])
    except ModuleNotFoundError as error:
        searched = ", ".join(dict.fromkeys(map(str, folders)))
        raise ConfigError(
            f"{key}: cannot import {reference}: there is no module {error.name!r} in {searched} or the "
            "installed packages. Check the name, or install the package beside whatifd."
        ) from None
    except (Exception, SystemExit) as error:
        raise ConfigError(
            f"{key}: importing {reference} raised {describe(error)}. "
            f'Run python -c "import {match["module"]}" to see the whole error.'
        ) from error
    for name in match["name"].split("."):
        if not hasattr(found, name):
            raise ConfigError(f"{key}: {match['module']} has no {match['name']!r}. Check the name.")
        found = getattr(found, name)
    return found


def _search_first(folders: list[Path]) -> None:
    """An earlier project's modules are forgotten where this one has its own, such as another scorer.py."""
    names = list(dict.fromkeys(map(str, folders)))
    sys.path[:] = [*names, *(entry for entry in sys.path if entry not in names)]
    earlier = _searched.difference(names)
    for name, module in list(sys.modules.items()) if earlier else ():
        file = str(getattr(module, "__dict__", {}).get("__file__"))
        home, start, rest = file.rpartition(os.sep + name.replace(".", os.sep))
        is_theirs = home in earlier and not file.startswith(_LIBRARIES)
        if is_theirs and any(Path(folder + start + rest).is_file() for folder in names):
            sys.modules.pop(name, None)
    _searched.update(names)
    importlib.invalidate_caches()


def describe(error: BaseException) -> str:
    """The exception's type and the last line of user code that it passed. Its text may be private."""
    places = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno or 0))
    own = [place for place in places if not place[0].startswith((*_LIBRARIES, "<"))] or places
    where = f" at {Path(own[-1][0]).name}:{own[-1][1]}" if own else ""
    return type(error).__name__ + where


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The exception, then those that it was raised from or groups."""
    queue = [error]
    for _ in range(50):
        if not queue or (current := queue.pop(0)) is None:
            return
        yield current
        queue += current.exceptions if isinstance(current, BaseExceptionGroup) else ()
        queue += [current.__cause__] if current.__cause__ else ()


def http_status(error: BaseException) -> int | None:
    """The HTTP status behind an SDK's, httpx's, requests' or urllib's exception."""
    for cause in causes(error):
        for holder in (cause, getattr(cause, "response", None)):
            for attribute in ("status_code", "status"):
                if isinstance(status := getattr(holder, attribute, None), int) and 400 <= status < 600:
                    return status
    return None


def fault_from(error: BaseException, *, code: str, kind: Literal["error", "unknown"] = "error") -> Fault:
    """An exception as a fault. An outage behind it makes it transient, and not the variant's error."""
    status = http_status(error)
    summary = describe(error) + (f" (HTTP {status})" if status else "")
    if any(map(_is_out_of_credit, [*causes(error), *causes(error.__context__)])):
        return Fault(kind="unknown", code=OUT_OF_CREDIT, summary=summary)
    if status is None:
        transient = any(_is_connection_error(cause) for cause in causes(error))
    else:
        transient = is_transient(status)
    return Fault(
        kind="unknown" if transient else kind,
        code=("rate_limited" if status == 429 else "service_unavailable") if transient else code,
        summary=summary,
        detail="".join(traceback.format_exception(error, limit=-8))[-4000:],
        status=status,
        transient=transient,
        retry_after_s=_retry_after(error) if transient else None,
    )


def out_of_credit(account: str, sign: str) -> RunStoppedError:
    return RunStoppedError(
        OUT_OF_CREDIT,
        f"{account} has no credit left, or has reached its spending limit: {sign}.",
        "Add credit or raise the limit, then run whatifd fork --resume.",
    )


def _is_out_of_credit(error: BaseException) -> bool:
    """Goes by what the provider sent, since an exception's own text may quote the request."""
    status = http_status(error)
    # From any other client, a 402 may be a customer's declined card.
    if status == 402 and type(error).__module__.partition(".")[0] in _MODEL_CLIENTS:
        return True
    sent = [getattr(error, "code", None)]
    if status:
        sent += [getattr(error, name, None) for name in ("body", "message")]
        with suppress(Exception):  # The body may be gone, or never have been read.
            sent.append(error.read(4000) if hasattr(error, "read") else error.response.text)  # type: ignore[attr-defined]
    return bool(NO_CREDIT.search(str(sent)))


def _is_connection_error(error: BaseException) -> bool:
    reason = getattr(error, "reason", None)  # urllib wraps the socket's error.
    return any(c.__name__ in _CONNECTION_ERRORS for e in (error, reason) for c in type(e).__mro__)


def _retry_after(error: BaseException) -> float | None:
    for cause in causes(error):
        headers = getattr(getattr(cause, "response", cause), "headers", None)
        if value := headers and headers.get("retry-after"):
            return retry_after_s(value)
    return None


def retry_after_s(header: str | None) -> float | None:
    """The wait that a Retry-After header asks for, in seconds or until a date."""
    from email.utils import parsedate_to_datetime

    try:
        if header and header.replace(".", "", 1).isdigit():
            return float(header)
        return max(0.0, (parsedate_to_datetime(header or "") - datetime.now(UTC)).total_seconds())
    except (ValueError, TypeError):
        return None
