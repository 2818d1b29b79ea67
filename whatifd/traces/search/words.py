"""Preparing text for SQLite's tokenizer, which splits at spaces and punctuation, and stems English."""

import re

from whatifd.traces.phrases import HAN, HANGUL, HIRAGANA, KATAKANA, SOUTHEAST_ASIAN, folded, word_forms

_RUN = re.compile(f"([{HAN}]+)|([{HIRAGANA}]+|[{KATAKANA}]+|[{HANGUL}]+)|([{SOUTHEAST_ASIAN}]+)")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_GRAMMAR = re.compile(f"[{HIRAGANA}]+|\\d+")

# Words of grammar, of instructions and of code. Users seldom write "always" or "return None", so their
# rarity in the traces would pass for a topic.
_GRAMMAR_AND_CODE = """
a about above after again all already also always am an and another any anyone anything are aren as at be
because been before being below between both but by can cannot could couldn d did didn do does doesn doing don
during e each eg either else etc even ever every everything except for from further g get give go got had has
hasn have haven having he her here him his how however i ie if in instead into is isn it its itself just let
like ll m many may me might more most much must my myself need never no nor not now of off on once one only
onto or other otherwise our out over own per please rather re regarding regardless s same shall she should
shouldn since so some someone something such sure t than that the their them then there these they thing this
those though through to too under unless until upon us ve very via want was wasn we were what whatever when
whenever where whether which while who whom whose why will with within without won would yes yet you your
hello hey hi ok okay thank thanks
args assert async await bool boolean const def description dict elif enum false float func function import int
integer kwargs lambda len none null object param parameter properties required self str string true type var
"""
_INSTRUCTIONS = """
agent answer ask assist assistant client customer ensure explain follow get give help inform instruction know
make mention need politely provide question remember reply request respond response rule say tell use user
want way
"""
_FILLER = {*_GRAMMAR_AND_CODE.split(), *(form for word in _INSTRUCTIONS.split() for form in word_forms(word))}
_LETTERS = re.compile(r"[^\W_]+")


def spaced(text: str) -> str:
    """Text in which each run of a script without spaces has become its overlapping pieces."""
    if text.isascii():
        return text
    return _RUN.sub(_pieces, folded(text).encode(errors="replace").decode())  # SQLite refuses half an emoji.


def name_words(name: str) -> str:
    """`getOrder` as `get Order`."""
    return spaced(_HUMP.sub(" ", name))


def query_words(text: str) -> str:
    """A name in camel case counts both whole and in parts, as `PayPal` is one word and `getOrder` two."""
    return " ".join([name_words(text), *(spaced(w) for w in re.findall(r"\w+", text) if _HUMP.search(w))])


def without_filler(words: str) -> str:
    """A 0 takes each one's place. They are known by spelling, as `customer` and `customs` have one stem."""
    return _LETTERS.sub(lambda word: "0" if word[0].lower() in _FILLER else word[0], words)


def is_grammar(term: str) -> bool:
    """Numbers, and the script of Japanese endings and particles, seldom name a topic."""
    return _GRAMMAR.fullmatch(term) is not None


def _pieces(run: re.Match[str]) -> str:
    text, size = run[0], 3 if run[3] else 2
    pieces = [text[start : start + size] for start in range(max(len(text) - size + 1, 1))]
    # One Chinese character is often a word.
    return f" {' '.join([*pieces, *text] if run[1] and len(text) > 1 else pieces)} "
