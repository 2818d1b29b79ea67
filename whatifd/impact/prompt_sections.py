"""Prompts as sections, and how much of each an edit rewrote."""

import re
from collections import Counter
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from unicodedata import normalize

_HEADING = re.compile(r"#{1,6}\s+(.+)|<([A-Za-z][\w-]*)>|\*\*([^*]{1,60})\*\*:?|([A-Z][A-Z &/_-]{2,40}):?")
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\s\u3040-\u9fff]+")
_SAME_SECTION = 0.3
_MAX_PAIRS = 10_000
_MAX_ALIGNED_WORDS = 5_000


@dataclass(frozen=True)
class PromptSection:
    """A heading and the text under it, or a paragraph where the prompt has no headings."""

    name: str
    heading: str | None
    text: str
    opens_prompt: bool = False


@dataclass(frozen=True)
class SectionEdit:
    """`old` is `None` for an added section, and `new` for a removed one."""

    old: PromptSection | None
    new: PromptSection | None
    rewritten_words: int
    words: int

    @property
    def share(self) -> float:
        return self.rewritten_words / max(self.words, 1)


def tidy(prompt: str) -> str:
    """A prompt without what editors vary: line ends, trailing spaces and runs of blank lines."""
    lines = normalize("NFC", prompt).splitlines()
    return re.sub(r"\n\n\n+", "\n\n", "\n".join(map(str.rstrip, lines))).strip()


def words_of(text: str) -> list[str]:
    return _WORD.findall(text)


def split_sections(prompt: str) -> list[PromptSection]:
    """Split a tidy prompt at Markdown, XML, bold or upper-case headings, or else at blank lines."""
    blocks: list[tuple[str | None, list[str]]] = [(None, [])]
    fenced = False
    for line in prompt.split("\n"):
        fenced ^= line.lstrip().startswith("```")
        if not fenced and (match := _HEADING.fullmatch(line.strip())):
            blocks.append((match[match.lastindex or 0].strip("#: "), []))
        blocks[-1][1].append(line)
    if len(blocks) == 1:
        return [
            PromptSection(f"paragraph {n}", None, text)
            for n, text in enumerate(prompt.split("\n\n"), 1)
            if text
        ]
    sections: list[PromptSection] = []
    seen: Counter[str] = Counter()
    for heading, lines in blocks:
        if text := "\n".join(lines).strip():
            name = heading or "opening"
            seen[name] += 1
            name += f" ({seen[name]})" if seen[name] > 1 else ""
            sections.append(PromptSection(name, heading, text, opens_prompt=not sections))
    return sections


def section_edits(before: list[PromptSection], after: list[PromptSection]) -> list[SectionEdit]:
    """The sections that differ. They are paired by heading, and then by the words that they share."""
    olds, news = _unshared(before, after), _unshared(after, before)
    partners = {}
    for new in news.values():
        if new.heading and new.name in olds:
            partners[new.name] = olds.pop(new.name)
    unpaired = [new for new in news.values() if new.name not in partners]
    if len(olds) * len(unpaired) <= _MAX_PAIRS:
        for new in unpaired:
            likeness = {name: shared_words(old.text, new.text) for name, old in olds.items()}
            best = max(likeness, key=likeness.__getitem__, default=None)
            if best and (likeness[best] >= _SAME_SECTION or (best == new.name and len(before) == len(after))):
                partners[new.name] = olds.pop(best)
    edits = [_edit(partners.get(new.name), new) for new in news.values()]
    return edits + [_edit(old, None) for old in olds.values()]


def shared_words(one: str, other: str) -> float:
    """The share of their distinct words that two texts both have."""
    first, second = _vocabulary(one), _vocabulary(other)
    shared = len(first & second)
    return shared / max(len(first) + len(second) - shared, 1)


@lru_cache(maxsize=4096)
def _vocabulary(text: str) -> frozenset[str]:
    return frozenset(words_of(text.lower()))


def rewritten(before: str, after: str) -> tuple[int, int]:
    """How many words of the longer text are not kept in order in the other, and how many it has."""
    old, new = words_of(before), words_of(after)
    longest = max(len(old), len(new))
    if longest > _MAX_ALIGNED_WORDS:  # Alignment is quadratic; counting words misses only their order.
        return longest - (Counter(old) & Counter(new)).total(), longest
    kept = sum(block.size for block in SequenceMatcher(None, old, new).get_matching_blocks())
    return longest - kept, longest


def _unshared(sections: list[PromptSection], others: list[PromptSection]) -> dict[str, PromptSection]:
    spare = Counter(section.text for section in others)
    own = {}
    for section in sections:
        spare[section.text] -= 1
        if spare[section.text] < 0:
            own[section.name] = section
    return own


def _edit(old: PromptSection | None, new: PromptSection | None) -> SectionEdit:
    return SectionEdit(old, new, *rewritten(old.text if old else "", new.text if new else ""))
