"""The questions that can be asked of a cohort's traces."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice

import numpy as np

from whatifd.config import Config
from whatifd.errors import SourceError
from whatifd.traces.adapters import open_stream
from whatifd.traces.live.windows import widest_window
from whatifd.traces.matching import Affected, Selector
from whatifd.traces.sample import Sample
from whatifd.traces.search import ranking
from whatifd.traces.search.catalog import Catalog, Hit, Skip
from whatifd.traces.trace import Trace
from whatifd.traces.turns import replayable_turns


class Search:
    def __init__(self, config: Config, cohort: str, affected: Affected | None, stack: ExitStack) -> None:
        self._config, self._cohort, self._affected, self._stack = config, cohort, affected, stack
        self.notes: list[str] = []

    @property
    def total(self) -> int:
        return self._catalog.total

    @property
    def slices(self) -> dict[str, int]:
        return dict(self._catalog.sizes)

    def like(self, texts: Sequence[str], limit: int, skip: Skip = ()) -> list[Hit]:
        scores = ranking.scores(self._catalog.words, texts)
        found = np.flatnonzero(scores)
        best = found[np.argsort(-scores[found], kind="stable")]
        return list(islice(self._catalog.hits(((n, scores[n]) for n in best), skip), limit))

    def within(self, name: str, limit: int, skip: Skip = ()) -> list[Hit]:
        members = np.asarray(self._catalog.members.get(name, ()), np.int64)
        order = np.random.default_rng(self._config.selection.seed).permutation(members)
        return list(islice(self._catalog.hits(((n, 0) for n in order), skip), limit))

    def share_like(self, texts: Sequence[str]) -> float:
        scores = ranking.scores(self._catalog.words, texts)
        if not scores.any():
            return 0
        return len(np.unique(np.asarray(self._catalog.trace_of)[scores >= scores.max() / 2])) / self.total

    def fetch(self, trace_ids: Iterable[str]) -> list[Trace]:
        found = []
        for trace_id in trace_ids:
            if not (trace := self._catalog.trace(trace_id)):
                raise SourceError(f"The trace {trace_id!r} is not among those searched.")
            found.append(replace(trace, cohort=self._cohort))
        return found

    @cached_property
    def _catalog(self) -> Catalog:
        config = self._config
        catalog = self._stack.enter_context(closing(Catalog(config.decision.slice_key)))
        selector = Selector(config, now=datetime.now(UTC), affected=self._affected)
        traces = open_stream(config, widest_window(selector.terms.values(), selector.now)).traces()
        while batch := list(islice(traces, 200)):
            selector.observe(batch)
            matches = selector.match(self._cohort, batch)
            catalog.add((trace, replayable_turns(trace)) for trace in matches if not trace.why_unreplayable)
        catalog.finish()
        return catalog


@contextmanager
def open_search(
    config: Config,
    *,
    cohort: str = "baseline",
    affected: Affected | None = None,
    sample: Sample | None = None,
) -> Iterator[Search]:
    """A search of the traces that match a cohort's filter. Nothing is read until it is asked."""
    with ExitStack() as stack:
        yield Search(config, cohort, affected, stack)
