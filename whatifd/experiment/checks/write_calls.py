"""The ways in which an output's calls of one tool differ from the recording's."""

import re
from collections.abc import Collection, Iterator

from whatifd.contract import ReplayOutput
from whatifd.traces.arguments import canonical

_Path = tuple[object, ...]
Stray = tuple[str, _Path]
"""What differs, and in which argument. Each is counted apart, so that noise in one cannot hide another."""

WORDING, WORD = "wording", "word"
"""Free text was reworded; and it gained or lost one word, which ends the path."""

_FREE_TEXT_WORDS, _LEAST_SHARED = 4, 1 / 3
# A number, an id, an address, or a name that does not start a sentence.
_FACT = re.compile(r"[a-zA-Z_]*\d+(?:[.,]\d+)*|[\w.+-]+@[\w-]+|(?<=[a-z,] )[A-Z]\w+")
_NEGATION = re.compile(
    r"\b(?:not?|never|cannot|unable|den(?:y|ied)|(?:declin|reject|refus)e?d?)\b|n['\u2019]t\b", re.I
)
_ABSENT = object()


def strays(tool: str, output: ReplayOutput, usual: ReplayOutput, ignored: Collection[str]) -> set[Stray]:
    """Free text is also compared in its facts, its yes or no and its words, since a control may reword it."""
    ours, theirs = (_calls(tool, each, ignored) for each in (output, usual))
    found: set[Stray] = set()
    if len(ours) != len(theirs):
        found.add(("count", ()))
    else:
        for new, old in zip(ours, theirs, strict=True):
            for path in new.keys() | old.keys():
                now, was = new.get(path, _ABSENT), old.get(path, _ABSENT)
                found |= {(way, path) for way in _ways(now, was)}
                if _is_free_text(now) and _is_free_text(was):
                    found |= {(WORD, (*path, word)) for word in _words(now) ^ _words(was)}
    return found | {("any", ())} if any(way not in (WORDING, WORD) for way, _ in found) else found


def _ways(new: object, old: object) -> Iterator[str]:
    if new == old:
        return
    if isinstance(new, str) and isinstance(old, str):
        if _has_more_facts(new, old):
            yield "new facts"
        if _has_more_facts(old, new):
            yield "lost facts"
        if bool(_NEGATION.search(new)) != bool(_NEGATION.search(old)):
            yield "negation"
        ours, theirs = _words(new), _words(old)
        shares_words = len(ours & theirs) >= _LEAST_SHARED * min(len(ours), len(theirs))
        if _is_free_text(new) and _is_free_text(old):
            yield WORDING
            if shares_words:
                return
    yield "value"


def _words(text: object) -> set[str]:
    return set(re.findall(r"\w+", str(text).lower()))


def _has_more_facts(text: str, other: str) -> bool:
    return any(not re.search(rf"(?<!\d){re.escape(fact)}(?!\d)", other, re.I) for fact in _FACT.findall(text))


def _calls(tool: str, output: ReplayOutput, ignored: Collection[str]) -> list[dict[_Path, object]]:
    """In an order of their own, which rewording does not move."""
    calls = [
        {path: value for path, value in _leaves(canonical(span.args)) if not (path and path[0] in ignored)}
        for span in output.tool_spans
        if span.name == tool
    ]
    return sorted(calls, key=lambda call: sorted(str(e) for e in call.items() if not _is_free_text(e[1])))


def _leaves(value: object, path: _Path = ()) -> Iterator[tuple[_Path, object]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, key))
    elif value is not None:
        yield path, value


def _is_free_text(value: object) -> bool:
    return isinstance(value, str) and len(value.split()) >= _FREE_TEXT_WORDS
