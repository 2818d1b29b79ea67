"""Finding words in text of any script."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

HAN = "\u3005\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0003134f"
HIRAGANA = "\u3041-\u309f"
KATAKANA = "\u30a1-\u30fa\u30fc-\u30ff"
HANGUL = "\uac00-\ud7a3"
SOUTHEAST_ASIAN = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer.
UNSPACED = HAN + HIRAGANA + KATAKANA + HANGUL + SOUTHEAST_ASIAN
"""Scripts in which a space does not mark where each word starts."""

_SPACED_LETTER = rf"[^\W_{UNSPACED}]"
_PLAIN = str.maketrans({"\u2018": "'", "\u2019": "'", "\u200b": None, "\u00ad": None, "\u0307": None})


def folded(text: str) -> str:
    """Without what a reader would not count as a difference: case, width and the shape of an apostrophe."""
    return (
        text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold().translate(_PLAIN)
    )


@lru_cache(64)
def phrase_finder(phrases: tuple[str, ...]) -> Callable[[str], bool]:
    """Whether a text has any of the phrases at the start of a word: `refund` is in `Refunded`."""
    patterns = (
        (f"(?<!{_SPACED_LETTER})" if re.match(_SPACED_LETTER, phrase) else "")
        + r"\s+".join(map(re.escape, phrase.split()))
        for phrase in map(folded, phrases)
    )
    search = re.compile("|".join(patterns)).search
    return lambda text: search(folded(text)) is not None
