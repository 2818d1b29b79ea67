"""Scoring every turn against texts that are long and mostly about nothing in particular."""

from collections import Counter
from collections.abc import Sequence
from math import log, sqrt

import numpy as np
from numpy.typing import NDArray

from whatifd.traces.search.index import WordIndex
from whatifd.traces.search.words import is_grammar, query_words

_SATURATION = 1.2
_MOST_CHARS = 20_000
_MOST_TERMS = 300
_MOST_USES = 2_000_000


def scores(index: WordIndex, texts: Sequence[str]) -> NDArray[np.float32]:
    """Each turn's BM25 score. It is 0 for a turn that shares no telling word with the texts."""
    total = np.zeros(len(index), np.float32)
    for term, weight in _affordable(index, _weights(index, texts)).items():
        turns, strength = index.postings(term)
        rarity = log(1 + (len(index) - len(turns) + 0.5) / (len(turns) + 0.5))
        total[turns] += weight * rarity * strength / (strength + _SATURATION)
    return total


def _weights(index: WordIndex, texts: Sequence[str]) -> dict[str, float]:
    """A word counts more the more texts have it, and a long text does not drown a short one."""
    weights: dict[str, float] = {}
    for text in texts:
        terms = index.terms(query_words(text[:_MOST_CHARS]))
        telling = {t: n for t, n in terms.items() if t not in index.filler and not is_grammar(t)}
        for term, times in telling.items():
            weights[term] = weights.get(term, 0) + (1 + log(times)) / sqrt(len(telling))
    return dict(Counter(weights).most_common(_MOST_TERMS))


def _affordable(index: WordIndex, weights: dict[str, float]) -> dict[str, float]:
    """In a huge source, leave out the commonest words, which cost the most to read and tell the least."""
    kept, spent = {}, 0
    for uses, term in sorted((index.uses(term), term) for term in weights):
        if uses and spent < _MOST_USES:
            kept[term], spent = weights[term], spent + uses
    return kept
