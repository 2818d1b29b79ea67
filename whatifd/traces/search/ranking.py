"""Scoring every turn against texts that are long, and of which only a few words name a topic."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil, log, sqrt

import numpy as np
from numpy.typing import NDArray

from whatifd.traces.search.catalog import Catalog
from whatifd.traces.search.index import Postings, WordIndex
from whatifd.traces.search.words import is_grammar, query_words, without_filler

Scores = NDArray[np.float32]

_SATURATION = 1.2
_MOST_CHARS, _MOST_TERMS, _MOST_USES = 20_000, 300, 2_000_000
_NEAR = 2
_CARRIED, _TURNS_CARRIED = 0.7, 4
_REPEAT = 0.7
_RARE_BELOW, _MOST_RARE = 20, 3


def best_first(catalog: Catalog, texts: Sequence[str]) -> Iterator[tuple[int, float]]:
    """Each turn that has to do with the texts, and its score. Ties fall in the seeded order."""
    scores = _scores(catalog, [_query(catalog.words, text) for text in texts])
    turns = np.flatnonzero(scores)
    ranks = np.asarray(catalog.ranks)[np.asarray(catalog.trace_of)[turns]]
    turns = turns[np.lexsort((ranks, -scores[turns]))]
    # Equal scores are mostly copies of one request, which must not crowd out all others.
    ordered = scores[turns]
    ordered[1:][ordered[1:] == ordered[:-1]] *= _REPEAT
    return ((turns[place], ordered[place]) for place in np.argsort(-ordered, kind="stable"))


def traces_about(catalog: Catalog, texts: Sequence[str]) -> NDArray[np.uint32]:
    """The traces with a turn that has more than a stray word of some text, and half of a top score."""
    index, about = catalog.words, np.zeros(len(catalog.words), bool)
    for text in texts:
        terms = _terms(index, text)
        telling = list(dict.fromkeys(filter(None, terms)))
        enough, shared = min(3, ceil(len(telling) / 3)), np.zeros(len(index), np.int16)
        for term in _affordable(index, telling[:_MOST_TERMS]):
            # The first telling word is as a rule the subject, or the heading.
            shared[index.postings(term)[0]] += enough if term == telling[0] else 1
        for name, turns in _tools(catalog):
            if 2 * len(name.intersection(telling)) >= len(name) > 0:
                shared[turns] += enough
        if telling and (is_near := shared >= enough).any():
            scores = _scores(catalog, [terms]) * is_near
            about |= is_near & (scores >= np.sort(scores[is_near])[-5:].mean() / 2)
    return np.unique(np.asarray(catalog.trace_of)[about])


def rare_words(index: WordIndex, text: str) -> list[str]:
    """The text's first telling words, as they are written, that few of the indexed turns have."""
    found: dict[str, str] = {}
    for word in re.findall(r"[^\W\d_]{3,30}", text[:2000].lower()):
        if len(terms := _terms(index, word)) == 1 and terms[0] and index.uses(terms[0]) < _RARE_BELOW:
            found.setdefault(terms[0], word)
    return list(found.values())[:_MOST_RARE]


def _terms(index: WordIndex, text: str) -> list[str]:
    """The text's stems in order, with a blank for each that cannot name a topic."""
    terms = index.terms(without_filler(query_words(text[:_MOST_CHARS])))
    return ["" if is_grammar(term) else term for term in terms]


def _query(index: WordIndex, text: str) -> list[str]:
    """Where a text has no telling word, as in "Who are you?", all its words count."""
    terms = _terms(index, text)
    return terms if any(terms) else index.terms(query_words(text[:_MOST_CHARS]))


def _scores(catalog: Catalog, queries: list[list[str]]) -> Scores:
    """BM25, with more for words that are near each other in a text, and for the tools that they lead to."""
    index, weights = catalog.words, _weights(queries)
    total, parts = np.zeros(len(index), np.float32), dict[str, Postings]()
    for term in _affordable(index, list(weights)):
        turns, strength = index.postings(term)
        # A word that only a few of thousands of turns have is more often chance than a topic.
        support = len(turns) / (len(turns) + min(8, len(index) / 400))
        part = weights[term] * support * _rarity(len(turns), len(index)) * strength / (strength + _SATURATION)
        total[turns] += part
        parts[term] = turns, part.astype(np.float32)
    pairs = {
        (min(term, other), max(term, other))
        for terms in queries
        for place, term in enumerate(terms)
        for other in terms[place + 1 : place + 1 + _NEAR]
        if term != other and term in parts and other in parts
    }
    for pair in sorted(pairs):
        (few, of_few), (many, of_many) = sorted((parts[term] for term in pair), key=lambda part: len(part[0]))
        places = np.searchsorted(many, few).clip(max=len(many) - 1)
        total[few] += np.minimum(of_few, of_many[places]) * (many[places] == few)
    return total + _for_tools(catalog, weights, total)


def _for_tools(catalog: Catalog, weights: dict[str, float], by_words: Scores) -> Scores:
    """The turn in which an agent acts often has only a "yes", and its topic is in the turns before it."""
    extra = np.zeros_like(by_words)
    if not (tools := _tools(catalog)):
        return extra
    traces, carried = np.asarray(catalog.trace_of), by_words.copy()
    follows = (traces[1:] == traces[:-1]) * np.float32(_CARRIED)
    for _ in range(_TURNS_CARRIED):
        carried[1:] = np.maximum(by_words[1:], carried[:-1] * follows)
    usual, calls = carried.mean(), Counter[str]()
    for name, turns in tools:
        calls.update(dict.fromkeys(name, len(turns)))
    for name, turns in tools:
        by_name = sum(weights.get(term, 0) * _rarity(calls[term], len(by_words)) for term in sorted(name))
        # How much more the talk before this tool is about the words than other talk, shrunk where it is rare.
        by_talk = max(0, (carried[turns] - usual).sum() / (len(turns) + 3))
        extra[turns] = np.maximum(extra[turns], by_name + by_talk)
    return extra


def _tools(catalog: Catalog) -> list[tuple[frozenset[str], NDArray[np.uint32]]]:
    """The stems in each tool's name, and the turns that call it."""
    names = [name for name in catalog.members if name.startswith("tool:")]
    return [(catalog.words.name_terms(n.removeprefix("tool:")), np.array(catalog.members[n])) for n in names]


def _rarity(having: int, among: int) -> float:
    return log(1 + (max(among - having, 0) + 0.5) / (having + 0.5))


def _weights(queries: list[list[str]]) -> dict[str, float]:
    """A word counts more the more texts have it, and a long text does not drown a short one."""
    weights: dict[str, float] = {}
    for terms in queries:
        counts = Counter(filter(None, terms))
        for term, times in counts.items():
            weights[term] = weights.get(term, 0) + (1 + log(times)) / sqrt(len(counts))
    return dict(Counter(weights).most_common(_MOST_TERMS))


def _affordable(index: WordIndex, terms: list[str]) -> list[str]:
    """In a huge source, leave out the commonest words, which cost the most to read and tell the least."""
    kept, spent = [], 0
    for uses, term in sorted((index.uses(term), term) for term in terms):
        if uses and spent < _MOST_USES:
            kept.append(term)
            spent += uses
    return kept
