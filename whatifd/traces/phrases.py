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

# The vowel signs of Indian scripts are parts of words, though `\w` leaves them out.
_SPACED_LETTER = rf"(?:[^\W_{UNSPACED}]|[\u0900-\u0963\u0970-\u0dff])"
_PLAIN = str.maketrans({"\u2018": "'", "\u2019": "'", "\u200b": None, "\u00ad": None, "\u0307": None})


def folded(text: str) -> str:
    """Without what a reader would not count as a difference: case, width and the shape of an apostrophe."""
    return (
        text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold().translate(_PLAIN)
    )


@lru_cache(64)
def phrase_finder(phrases: tuple[str, ...]) -> Callable[[str], bool]:
    """Whether a text has any of the phrases, as whole words. A closing `*` stands for any ending."""
    search = re.compile("|".join(_pattern(folded(phrase).strip()) for phrase in phrases)).search
    return lambda text: search(folded(text)) is not None


def _pattern(phrase: str) -> str:
    start = f"(?<!{_SPACED_LETTER})" if re.match(_SPACED_LETTER, phrase) else ""
    *first, last = phrase.rstrip("*").split() or [phrase]
    ending = re.escape(last)
    if re.fullmatch(_SPACED_LETTER, phrase[-1:]):
        ending = f"(?:{'|'.join(map(re.escape, word_forms(last)))})(?!{_SPACED_LETTER})"
    return start + r"\s+".join([*map(re.escape, first), ending])


def word_forms(word: str) -> list[str]:
    """The word with the regular endings of English, so that `refund` finds `refunds` and `refunded`."""
    if not re.search("[a-z]{3}$", word):
        return [word]
    stem = word.removesuffix("e")
    endings = ("s", "es") if word[-1] in "hosxz" else ("s",)
    forms = [word, *(word + ending for ending in endings)]
    forms += [root + ending for root in (stem, word + word[-1]) for ending in ("ed", "ing")]
    return [*forms, f"{word[:-1]}ies", f"{word[:-1]}ied"] if word.endswith("y") else forms
