"""Text that a limit on length cut, leaving no mark.

Whole text may have a round length by chance, so that alone is no evidence.
"""

from collections.abc import Iterable

from whatifd.traces.formats.damage import CUT
from whatifd.traces.messages import as_text, text_of
from whatifd.traces.trace import Message

FULL_CELLS = (32_767, 65_535)
"""The most that a spreadsheet's cell and a database's text column hold."""

_SHORTEST = 100
_USUAL_LIMITS = frozenset(
    [
        250,
        *range(_SHORTEST, 1000, 100),
        *range(1000, 10_000, 500),
        *range(10_000, 100_001, 1000),
        *(2**power - less for power in range(7, 21) for less in (0, 1)),
    ]
)
_ENDINGS = (*'.!?)]}>"`\n', "\u3002", "\uff01", "\uff1f")


def attribute_cut(texts: list[str], values: Iterable[object]) -> str | None:
    """OpenTelemetry cuts all attribute `values` at one length, so a text that it cut is among the longest."""
    if not (texts := [text for text in texts if _may_be_cut(text)]):
        return None
    strings = [value for value in values if isinstance(value, str)]
    limit = max(map(len, strings), default=0)
    longest = {value for value in strings if len(value) == limit}
    # One template, filled in twice, also gives two texts of one length. They begin alike.
    is_limit = limit in _USUAL_LIMITS or len({value[:20] for value in longest}) > 1
    return CUT if is_limit and not longest.isdisjoint(texts) else None


def counted_cut(messages: list[Message], tokens: int | None, tools: object = "") -> str | None:
    """A text ends at a usual limit, and the provider counted more tokens than all the text would take."""
    if not tokens or not any(map(_ends_at_a_limit, map(text_of, messages))):
        return None
    # Prose takes about four bytes a token, and code or digits at least two.
    return CUT if 2 * tokens > len(as_text([messages, tools]).encode(errors="replace")) else None


def usage_cut(messages: list[Message], usage: dict[str, int], tools: object) -> str | None:
    """`counted_cut` for one request and its answer. The counts of a longer exchange may be sums."""
    if not (usage and messages):
        return None
    end = len(messages) - (messages[-1]["role"] == "assistant")
    if not end or messages[end - 1]["role"] != "user":
        return None
    asked = counted_cut(messages[:end], usage.get("input_tokens"), tools)
    return asked or counted_cut(messages[end:], usage.get("output_tokens"))


def _may_be_cut(text: str) -> bool:
    return len(text) >= _SHORTEST and not text.endswith(_ENDINGS)


def _ends_at_a_limit(text: str) -> bool:
    if len(text) < _SHORTEST:
        return False
    if text.endswith(("...", "\u2026")):
        kept = text.removesuffix("...").removesuffix("\u2026")
        return len(text) in _USUAL_LIMITS or len(kept) in _USUAL_LIMITS
    return len(text) in _USUAL_LIMITS and _may_be_cut(text)
