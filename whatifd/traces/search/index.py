"""Which turns have each word. SQLite's FTS5 stems the words and holds the lists on disk."""

import sqlite3
from array import array
from collections.abc import Iterable
from functools import lru_cache
from itertools import filterfalse

import numpy as np
from numpy.typing import NDArray

from whatifd.traces.search.words import is_grammar, name_words, spaced, without_filler

Postings = tuple[NDArray[np.int32], NDArray[np.float32]]
"""Turns in rising order, and how strongly each has a term."""

_TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* Co M*'"
_WEIGHTS = {"asked": 1.0, "answer": 0.3}
_MOST_ASKED, _MOST_ANSWER = 8000, 2000
_LENGTH_EFFECT = 0.6
_SHORTEST_ROOT = 5
_RELATIVE = 0.5
_MOST_CACHED = 4_000_000


class WordIndex:
    """Turns are numbered from 0 as they are added. No text is ever given to FTS5 as a query."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._lengths = {field: array("H") for field in _WEIGHTS}
        self._cache: dict[str, Postings] = {}
        self._cached = 0
        self._mean_lengths: dict[str, float] = {}
        self.uses = lru_cache(10_000)(self._count_uses)
        self.name_terms = lru_cache(10_000)(self._read_name)
        for table, columns in (("words", ", ".join(_WEIGHTS)), ("query", "text")):
            options = f"content='', columnsize=0, tokenize=\"{_TOKENIZER}\""
            database.execute(f"CREATE VIRTUAL TABLE {table} USING fts5({columns}, {options})")
            database.execute(f"CREATE VIRTUAL TABLE {table}_uses USING fts5vocab({table}, instance)")
        database.execute("CREATE VIRTUAL TABLE words_counts USING fts5vocab(words, row)")
        # Fewer and larger writes, and no merging of them, as the index is read only a few times.
        database.executemany(
            "INSERT INTO words(words, rank) VALUES (?, ?)", [("hashsize", 2**24), ("automerge", 0)]
        )

    def __len__(self) -> int:
        return len(self._lengths["asked"])

    def add(self, turns: list[tuple[str, str]]) -> None:
        """What was asked and answered in each turn. Call `flush` before the next question."""
        rows = [
            (number, spaced(_ends(asked, _MOST_ASKED)), spaced(_ends(answer, _MOST_ANSWER)))
            for number, (asked, answer) in enumerate(turns, len(self))
        ]
        self._database.executemany("INSERT INTO words(rowid, asked, answer) VALUES (?, ?, ?)", rows)
        for column, lengths in enumerate(self._lengths.values(), 1):
            lengths.extend([min(len(str(row[column])), 2**16 - 1) for row in rows])

    def flush(self) -> None:
        self._database.commit()
        self._cache, self._cached = {}, 0
        self.uses.cache_clear()
        for field, lengths in self._lengths.items():
            self._mean_lengths[field] = sum(lengths) / max(len(lengths) - lengths.count(0), 1)

    def terms(self, text: str) -> list[str]:
        """The stems in a text, in order."""
        run = self._database.execute
        run("INSERT INTO query(query) VALUES ('delete-all')")
        run("INSERT INTO query(rowid, text) VALUES (1, ?)", [text])
        return [term for (term,) in run("SELECT term FROM query_uses ORDER BY offset")]

    def _read_name(self, name: str) -> frozenset[str]:
        return frozenset(filterfalse(is_grammar, self.terms(without_filler(name_words(name)))))

    def _count_uses(self, term: str) -> int:
        """How often the term and its relatives occur, which is what `postings` has to read."""
        query = "SELECT total(cnt) FROM words_counts WHERE term BETWEEN ? AND ?"
        return int(self._database.execute(query, _relatives(term)).fetchone()[0])

    def postings(self, term: str) -> Postings:
        """The term's frequency in each turn, with fields weighed as in BM25F (Robertson et al., 2004)."""
        if term not in self._cache:
            if self._cached > _MOST_CACHED:
                self._cache, self._cached = {}, 0
            self._cache[term] = self._read(term)
            self._cached += len(self._cache[term][0])
        return self._cache[term]

    def _read(self, term: str) -> Postings:
        lists = ", ".join(f"group_concat(doc * 2 + (term = ?3)) FILTER (WHERE col = '{f}')" for f in _WEIGHTS)
        query = f"SELECT {lists} FROM words_uses WHERE term BETWEEN ?1 AND ?2"
        found: Iterable[str | None] = self._database.execute(query, [*_relatives(term), term]).fetchone()
        strength = np.zeros(len(self), np.float32)
        for field, listed in zip(_WEIGHTS, found, strict=True):
            if listed:
                turns, is_exact = np.divmod(np.fromstring(listed, np.int64, sep=","), 2)
                length = np.asarray(self._lengths[field])[turns] / self._mean_lengths[field]
                weight = _WEIGHTS[field] / (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * length)
                np.add.at(strength, turns, (weight * np.where(is_exact, 1, _RELATIVE)).astype(np.float32))
        having = np.flatnonzero(strength).astype(np.int32)
        return having, strength[having]


def _ends(text: str, most: int) -> str:
    """A question stands before or after what was pasted with it."""
    return text if len(text) <= most else f"{text[: most // 2]} {text[-most // 2 :]}"


def _relatives(term: str) -> tuple[str, str]:
    """The range of terms that differ only in their ending, for what an English stemmer misses."""
    if len(term) < _SHORTEST_ROOT or not term.isalpha():
        return term, term
    root = term[: max(_SHORTEST_ROOT, len(term) - 2)]
    return root, root + "\U0010ffff"
