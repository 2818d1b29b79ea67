"""The questions that can be asked of a cohort's traces."""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from whatifd.base.collector import collector_paused
from whatifd.config import Config
from whatifd.config.filter import Term, parse_filter
from whatifd.errors import SourceError
from whatifd.traces.adapters import open_pool
from whatifd.traces.matching import Affected
from whatifd.traces.sample import Pool, Sample
from whatifd.traces.search import ranking
from whatifd.traces.search.catalog import MOST_SLICES, Catalog
from whatifd.traces.search.sources import MOST_LOOK_UPS, Source, source_of
from whatifd.traces.trace import Message, Trace
from whatifd.traces.turns import replayable_turns, turns_with_text

Skip = Collection[str | tuple[str, int]]
"""Trace ids, and pairs of an id and a turn."""


@dataclass(frozen=True)
class Hit:
    """A turn, numbered as `Case.turn` is. Scores compare only within one answer, and are 0 in a slice."""

    trace_id: str
    turn: int
    score: float = 0


@dataclass(frozen=True)
class _Indexed:
    """`total` and `slices` leave out what a server is asked for later, which is no fair share of traffic."""

    source: Source
    catalog: Catalog
    total: int
    slices: dict[str, int]


class Search:
    """Reads and indexes the source when it is first asked something."""

    def __init__(self, config: Config, cohort: str, pool: Callable[[], Pool], stack: ExitStack) -> None:
        self._config, self._cohort, self._pool, self._stack = config, cohort, pool, stack
        self._text_terms = [t for t in parse_filter(config.cohorts[cohort].filter) if t.kind == "text"]
        self._indexed: _Indexed | None = None

    @property
    def total(self) -> int:
        """How many replayable traces match the cohort's filter."""
        return self._index().total

    @property
    def slices(self) -> dict[str, int]:
        """How many of them each slice has, the largest first."""
        return self._index().slices

    def like(self, texts: Sequence[str], limit: int, skip: Skip = ()) -> list[Hit]:
        """The turns that are most about the texts, best first. Words that several texts share count most."""
        catalog = self._with_words(texts)
        return self._hits(ranking.best_first(catalog, texts), limit, skip)

    def within(self, name: str | None, limit: int, skip: Skip = ()) -> list[Hit]:
        """A slice's turns in a seeded order, one of each trace before a second of any.

        `None` is the cohort.
        """
        hits = self._hits(self._members(name), limit, skip)
        if len(hits) < limit and name and self._look_up([_term_for(name)]):
            return self._hits(self._members(name), limit, skip)
        return hits

    def share_like(self, texts: Sequence[str]) -> float:
        """About what share of the traces is about the texts. 0 where none is."""
        about = ranking.traces_about(self._with_words(texts), texts)
        scanned = np.count_nonzero(about < self.total)
        # What only the server found is rarer than one in those scanned.
        return float(scanned or 0.5) / max(self.total, 1) if len(about) else 0.0

    def fetch(self, trace_ids: Iterable[str]) -> list[Trace]:
        """These traces, whole and in this order.

        Only a live source may have lost some, and leaves them out.
        """
        catalog, traces = self._index().catalog, []
        for trace_id in trace_ids:
            if (number := catalog.number_of(trace_id)) is not None:
                traces.append(replace(catalog.trace(number), cohort=self._cohort))
            elif self._config.source.adapter in ("file", "python"):
                raise SourceError(
                    f"The trace {trace_id!r} is no longer in the {self._cohort} cohort. Start a new run."
                )
        return traces

    @property
    def notes(self) -> list[str]:
        """What has limited the search so far, without trace content."""
        if not self._indexed:
            return []
        source, notes = self._indexed.source, []
        if source.scanned is not None:
            notes.append(
                f"The search read {source.scanned:,} of the server's traces, of which {self.total:,} match "
                "the filter, and not all of its traffic. source.max_scan sets the most that are read."
            )
        if source.asked:
            notes.append(
                f"The server was asked for more traces with {len(source.asked)} rare words, tools or tags "
                f"(at most {MOST_LOOK_UPS})"
                + (f", and could not answer for {source.refused}." if source.refused else ".")
            )
        if source.malformed:
            notes.append(
                f"The search left out {source.malformed:,} malformed lines. whatifd traces names the first."
            )
        if self._indexed.catalog.lost_slices:
            notes.append(f"The traces have over {MOST_SLICES:,} slices, so the search left out the rarest.")
        return notes

    def _index(self) -> _Indexed:
        if not self._indexed:
            slice_key, seed = self._config.decision.slice_key, self._config.selection.seed
            source = source_of(self._pool(), self._cohort, with_metadata=bool(slice_key))
            with _room_on_disk(), collector_paused():
                catalog = self._stack.enter_context(
                    closing(Catalog(self._turns, slice_key=slice_key, seed=seed))
                )
                for block in source.blocks():
                    catalog.add(block)
                catalog.words.flush()
            sizes = dict(sorted(catalog.sizes.items(), key=lambda item: (-item[1], item[0])))
            self._indexed = _Indexed(source, catalog, len(catalog.ranks), sizes)
        return self._indexed

    def _turns(self, trace: Trace) -> dict[int, list[Message]]:
        """Those that the config lets a run replay."""
        if self._config.target.fork == "conversation":
            return {} if trace.why_unreplayable else {0: trace.conversation}
        turns = replayable_turns(trace)
        if len(turns) < 2:
            return turns
        numbers = turns_with_text(trace, self._text_terms) or list(turns)
        return {
            turn: turns[turn] for turn in (numbers[-1:] if self._config.source.turns == "last" else numbers)
        }

    def _with_words(self, texts: Sequence[str]) -> Catalog:
        indexed = self._index()
        if texts and indexed.source.scanned is not None:
            words = ranking.rare_words(indexed.catalog.words, texts[0])
            self._look_up([Term("", "text", values=(word,)) for word in words])
        return indexed.catalog

    def _look_up(self, terms: list[Term]) -> bool:
        indexed = self._index()
        found = {trace.trace_id: trace for trace in indexed.source.look_up(terms)}
        if fresh := [
            trace for trace_id, trace in found.items() if indexed.catalog.number_of(trace_id) is None
        ]:
            with _room_on_disk():
                indexed.catalog.add((fresh, None))
                indexed.catalog.words.flush()
        return bool(fresh)

    def _members(self, name: str | None) -> Iterator[tuple[int, float]]:
        catalog = self._index().catalog
        turns = np.array(catalog.members.get(name, ()), np.int64) if name else np.arange(len(catalog.words))
        traces = np.asarray(catalog.trace_of)[turns]
        ranks = np.asarray(catalog.ranks)[traces]
        first, end = (np.searchsorted(traces, traces, side) for side in ("left", "right"))
        # Each trace starts at a turn that its rank picks.
        rounds = (np.arange(len(turns)) - first + (ranks >> np.uint64(8)).astype(np.int64)) % (end - first)
        return ((turn, 0) for turn in turns[np.lexsort((ranks, rounds))])

    def _hits(self, scored: Iterable[tuple[int, float]], limit: int, skip: Skip) -> list[Hit]:
        catalog, hits = self._index().catalog, list[Hit]()
        for turn, score in scored:
            if len(hits) >= limit:
                break
            number = catalog.trace_of[turn]
            hit = Hit(catalog.id_of(number), catalog.turn_of[turn], float(score))
            if hit.trace_id not in skip and (hit.trace_id, hit.turn) not in skip and catalog.is_sound(number):
                hits.append(hit)
        return hits


@contextmanager
def open_search(
    config: Config,
    *,
    cohort: str = "baseline",
    affected: Affected | None = None,
    sample: Sample | None = None,
) -> Iterator[Search]:
    """A search of the traces that match a cohort's filter.

    With the run's `sample`, no provider is called again and no server is listed again.
    """
    with ExitStack() as stack:
        yield Search(
            config, cohort, lambda: sample.pool if sample else open_pool(config, affected=affected), stack
        )


def _term_for(slice_name: str) -> Term:
    name, _, value = slice_name.partition(":")
    kind, _, key = name.partition(".")
    return Term("", kind, key, (value,))


@contextmanager
def _room_on_disk() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise SourceError(
            f"Cannot index the traces for probes: {error}. Point SQLITE_TMPDIR at a folder with free space, "
            "and use a Python whose SQLite has FTS5."
        ) from None
