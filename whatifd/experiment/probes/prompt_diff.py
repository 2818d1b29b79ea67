"""The edits between two prompts, each small enough to be about one thing."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import groupby, zip_longest

HEADING = re.compile(r"#{1,6}\s.*|<[\w-]+>|\*\*[^*]{1,60}\*\*:?|[A-Z][A-Z &/_-]{2,40}:?|\u3010.{1,30}\u3011")
_ITEM = re.compile(r"[-*+\u2022]\s|\d+[.)]\s|[\u30fb<|]")
SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?![a-z])|(?<=[\u3002\uff01\uff1f])")
_WRAPPED_AT = 60
MOST_SENTENCES = 4
_SAME_SENTENCE = 0.5


@dataclass(frozen=True)
class PromptEdit:
    """`line` is in the new prompt, or in the old for a removal.

    `context` is the heading and the paragraph.

    `own_words` are those that no other paragraph has, which are the likeliest to name its topic.
    """

    old: str
    new: str
    line: int = field(compare=False)
    context: str = field(compare=False)
    own_words: str = field(compare=False)

    @property
    def text(self) -> str:
        return f"{self.old} {self.new}".strip()

    @property
    def place(self) -> str:
        return (
            f"line {self.line} ({'changed' if self.old and self.new else 'removed' if self.old else 'added'})"
        )


@dataclass(frozen=True)
class _Piece:
    text: str
    line: int
    context: str


def prompt_edits(old: str, new: str) -> list[PromptEdit]:
    """A paragraph or list item that came or went is one edit, unless it is long. Otherwise a sentence is.

    Text that only moved is no edit.
    """
    before, after = list(_sentences(old)), list(_sentences(new))
    removed, added = _lacking(before, after), _lacking(after, before)
    paragraphs = Counter(
        word for text in {t for p in (old, new) for _, t in paragraphs_of(p)} for word in _vocabulary(text)
    )

    def edit(was: str, now: str, piece: _Piece) -> PromptEdit:
        words = _vocabulary(f"{was} {now}")
        own = [word for word in words if paragraphs[word] <= (2 if was and now else 1)]
        return PromptEdit(was, now, piece.line, piece.context, " ".join(own) if len(own) < len(words) else "")

    edits = []
    for piece in added:
        if partner := _partner(piece, removed):
            removed.remove(partner)
        edits.append(edit(partner.text if partner else "", piece.text, piece))
    edits += [edit(piece.text, "", piece) for piece in removed]
    return sorted(dict.fromkeys(edits), key=lambda edit: edit.line)


def _lacking(own: list[_Piece], other: list[_Piece]) -> list[_Piece]:
    texts, pieces = {sentence.text for sentence in other}, []
    for line, group in groupby(own, key=lambda sentence: sentence.line):
        every = list(group)
        lacking = [sentence for sentence in every if sentence.text not in texts]
        if len(lacking) == len(every) <= MOST_SENTENCES:
            lacking = [_Piece(" ".join(sentence.text for sentence in every), line, every[0].context)]
        pieces += lacking
    return pieces


def _partner(piece: _Piece, removed: list[_Piece]) -> _Piece | None:
    """The removed text that this one rewords, among those that stood nearest."""
    nearest = sorted(removed, key=lambda other: abs(other.line - piece.line))[:8]
    best = max(nearest, key=lambda other: likeness(other.text, piece.text), default=None)
    return best if best and likeness(best.text, piece.text) > _SAME_SENTENCE else None


def likeness(old: str, new: str) -> float:
    """The share of their words that two texts have in the same order."""
    return SequenceMatcher(None, _words(old), _words(new)).ratio()


def _vocabulary(text: str) -> dict[str, None]:
    return dict.fromkeys(re.findall(r"\w+", text.lower()))


def _words(text: str) -> list[str]:
    """Or its characters, in a script without spaces."""
    return (text.split() if " " in text else list(text))[:500]


def _sentences(prompt: str) -> Iterator[_Piece]:
    heading = ""
    for line, text in paragraphs_of(prompt):
        if HEADING.fullmatch(text):
            heading = text
        sentences = list(filter(None, SENTENCE_END.split(text)))
        # In a long paragraph, the other sentences are about other things.
        context = f"{heading} {text}" if len(sentences) <= MOST_SENTENCES else heading
        yield from (_Piece(sentence, line, context.strip()) for sentence in sentences)


def paragraphs_of(prompt: str) -> Iterator[tuple[int, str]]:
    """Each line with its number, joined to the next where a sentence was wrapped."""
    lines, start = [" ".join(line.split()) for line in prompt.splitlines()], 0
    for index, (line, following) in enumerate(zip_longest(lines, lines[1:], fillvalue="")):
        is_open = len(line) >= _WRAPPED_AT and line[-1] not in ".!?:\u3002"
        if line and following and is_open and not (_ITEM.match(following) or HEADING.fullmatch(line)):
            continue
        if line:
            yield start + 1, " ".join(lines[start : index + 1])
        start = index + 1
