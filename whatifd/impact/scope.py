"""Which of a source's traces are the agent's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from whatifd.config import Config
from whatifd.config.filter import parse_filter
from whatifd.errors import SourceError
from whatifd.traces.adapters import iter_traces
from whatifd.traces.filtered import with_filter
from whatifd.traces.matching import Selector, filter_names
from whatifd.traces.scan import whole_batches
from whatifd.traces.spelling import Spelling
from whatifd.traces.trace import Trace

# A cohort's other terms, and these tags, pick among one agent's traces. A change breaks the rest as well.
_NAMING_AN_AGENT = ("name", "environment", "release", "model", "metadata", "tag", "not-tag")
_COHORT_TAGS = {"failure", "baseline"}


@dataclass
class Scope:
    """`filter` is the terms that a trace must meet, as given under `key`.

    `left_out` counts those that did not.
    """

    config: Config
    filter: str | None
    key: str = "impact.filter"
    left_out: int = 0

    def traces(self, window_days: float | None = None) -> Iterator[Trace]:
        """Raises `SourceError` at the end if there were traces and none met the filter."""
        every = iter_traces(self.config, window_days=window_days)
        return self._matching(every, self.filter) if self.filter else every

    def _matching(self, traces: Iterator[Trace], text: str) -> Iterator[Trace]:
        config = with_filter(self.config, text)
        selector = Selector(config, now=datetime.now(UTC))
        spelling = Spelling(replace(name, key=self.key) for name in filter_names(config))
        read = kept = 0
        for batch, _ in whole_batches(traces):
            selector.observe(batch)
            spelling.observe(batch)
            matches = selector.match("baseline", batch)
            read, kept = read + len(batch), kept + len(matches)
            yield from matches
        self.left_out = read - kept
        if read and selector.reads_scores:
            selector.settle_score_name()
        spelling.check()
        if read and not kept:
            raise SourceError(
                f"{self.key}: {self.filter!r} matches none of the {read:,} traces, so nothing was checked. "
                "whatifd traces shows what there is, and --filter all reads every trace."
            )


def scope_of(config: Config) -> Scope:
    """`impact.filter`, or else the terms of the baseline cohort's filter that can name an agent."""
    if config.impact and config.impact.filter:
        return Scope(config, config.impact.filter)
    terms = [
        term.text
        for term in parse_filter(config.selection.baseline_cohort.filter)
        if term.kind in _NAMING_AN_AGENT and _COHORT_TAGS.isdisjoint(term.values)
    ]
    return Scope(config, ", ".join(terms) or None, "selection.baseline_cohort.filter")
