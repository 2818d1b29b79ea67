"""The cohort filter language: terms joined by commas, all of which must hold."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches

from whatifd.errors import ConfigError

KINDS = (
    *("score-above", "score-below", "since", "until", "tag", "not-tag", "name", "environment"),
    *("release", "model", "tool", "text", "not-text", "affected"),
)
TEXT_KINDS = ("text", "not-text")
SEVERITIES = ("high", "medium", "low")

_TERM = re.compile(r'(?:"[^"]*"|[^,"])+')
_ALTERNATIVE = re.compile(r'(?:"[^"]*"|[^|"])+')
# Other quotes, and the operators of search engines. Read as plain text, they would silently match nothing.
_SEARCH_SYNTAX = re.compile(r"(^|\|)\s*(['\u2018\u201c\u201e\u00ab\u300c]|[-*][^\W\d])|\b(AND|OR|NOT)\s")
_NUMBER = re.compile(r"[-+]?([0-9]{1,15}(\.[0-9]*)?|\.[0-9]+)")
_AGE = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) ?(min|h|d|w)", re.IGNORECASE)
_SECONDS = {"min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_MAX_AGE = timedelta(days=36500)


@dataclass(frozen=True)
class Term:
    """One condition, and `text` as the user wrote it.

    `kind` is one of `KINDS`, `metadata` (with a `key`) or `all`. Any one of `values` will do.
    """

    text: str
    kind: str
    key: str = ""
    values: tuple[str, ...] = ()
    number: float = 0
    time: datetime | timedelta = timedelta()

    def moment(self, now: datetime) -> datetime:
        """The time that a `since` or `until` term stands for."""
        return now - self.time if isinstance(self.time, timedelta) else self.time


def parse_filter(text: str | None) -> list[Term]:
    """A filter's terms. Raises `ConfigError` for one that is malformed."""
    text = text or ""
    if text.count('"') % 2:
        raise ConfigError("a quote is never closed. Close it, or remove it.")
    if comma := re.search(r"score-\w+: *-?\d+,\d+", text):
        raise ConfigError(f"{comma[0]!r} has a decimal comma. Write a point, as in score-above:0.8.")
    return [_term(part.strip()) for part in _TERM.findall(text) if part.strip()]


def has_term(text: str | None, *kinds: str) -> bool:
    """Whether a filter has a term of any of these kinds, such as `score-above`."""
    return any(term.kind in kinds for term in parse_filter(text))


def _term(text: str) -> Term:
    name, _, value = (part.strip() for part in text.partition(":"))
    kind, _, key = name.partition(".")
    kind = kind.lower()
    if text.lower() == "all":
        return Term(text, "all")
    if not (kind == "metadata" and key) and name.lower() not in KINDS:
        nearest = get_close_matches(name.lower(), KINDS, n=1)
        advice = (
            f"Did you mean {nearest[0]}:?" if nearest else f"Use {':, '.join(KINDS)}: or metadata.<key>:."
        )
        raise ConfigError(f"{text!r} is not a filter term. {advice}")
    values = tuple(filter(None, (part.strip().replace('"', "") for part in _ALTERNATIVE.findall(value))))
    if not values or (kind in TEXT_KINDS and not all(re.search(r"[^\s*]", phrase) for phrase in values)):
        raise ConfigError(f"{text!r} has no value. Write {name}:<value>.")
    if kind in TEXT_KINDS and _SEARCH_SYNTAX.search(re.sub(r'"[^"]*"', "", value)):
        raise ConfigError(
            f"{text!r} would be looked for just as it is written. Write text:a|b for either, text:a,text:b "
            "for both, or not-text:a. If you do mean those characters, put them in plain double quotes."
        )
    if kind.startswith("score-"):
        if not _NUMBER.fullmatch(value):
            raise ConfigError(f"{text!r} needs one number, as in {kind}:0.5. Join terms with commas.")
        return Term(text, kind, number=float(value))
    if kind in ("since", "until"):
        return Term(text, kind, time=_time(value.strip('"'), kind))
    if re.search(rf"[\s;]({'|'.join(KINDS)}|metadata\.\S+):", re.sub(r'"[^"]*"', "", value)):
        raise ConfigError(f"{text!r} looks like two terms. Join them with a comma, or quote the value.")
    if kind == "affected" and not set(values) <= set(SEVERITIES):
        raise ConfigError(f"{text!r} is not a severity. Use affected:high, affected:medium or affected:low.")
    return Term(text, kind, key, values)


def _time(value: str, kind: str) -> datetime | timedelta:
    try:
        if age := _AGE.fullmatch(value):
            return min(timedelta(seconds=float(age[1]) * _SECONDS[age[2].lower()]), _MAX_AGE)
        moment = datetime.fromisoformat(value)
        if kind == "until" and len(value) <= len("2027-01-31"):
            moment += timedelta(days=1)  # A bare date includes that day.
        if 1970 <= moment.year <= 3000:
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        pass
    raise ConfigError(
        f"{value!r} is not a time for {kind}:. Write 30min, 12h, 7d, 2w or a date such as 2027-01-31."
    )
