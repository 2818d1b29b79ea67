"""Each cohort's traces, in an order that the seed fixes."""

from collections import Counter
from dataclasses import replace
from typing import Protocol

from whatifd.errors import SourceError
from whatifd.traces.matching import Selector
from whatifd.traces.nesting import MAX_DEPTH, is_deeper
from whatifd.traces.trace import Trace


class Pool(Protocol):
    """The traces that match each cohort."""

    selector: Selector
    description: str
    matched: dict[str, int]
    notes: list[str]

    def draw(self, cohort: str, count: int) -> list[Trace]:
        """The next traces in the cohort's order, about `count` of them. None once it has run out."""


class Sample:
    """The selected traces.

    Attributes:
        matched: How many traces each cohort's filter matched, among those scanned.
        unreplayable: The reason for each trace that `take` has passed over, by id.
        description: The files or the host.
        score_name: The score that the filters read.
        notes: Limitations that a report should state.
    """

    def __init__(self, pool: Pool) -> None:
        self.pool, selector = pool, pool.selector
        self.description, self.matched, self.notes = pool.description, pool.matched, pool.notes
        self.score_name = selector.score_name
        self.unreplayable: dict[str, str] = {}
        self._drawn: dict[str, list[Trace]] = {cohort: [] for cohort in selector.steps}
        self._taken: dict[str, list[Trace]] = {cohort: [] for cohort in selector.steps}
        self._ids: set[str] = set()

    def take(self, cohort: str, count: int) -> list[Trace]:
        """The first `count` replayable traces, or all there are. A larger count extends the same list."""
        drawn, taken = self._drawn[cohort], self._taken[cohort]
        while len(taken) < count:
            drawn += [] if drawn else reversed(self.pool.draw(cohort, count - len(taken)))
            if not drawn:
                break
            trace = drawn.pop()
            if trace.trace_id in self._ids:
                continue
            self._ids.add(trace.trace_id)
            if reason := why_passed_over(trace):
                self.unreplayable[trace.trace_id] = reason
            else:
                taken.append(replace(trace, cohort=cohort))
        return taken[:count]

    def require(self, cohort: str, count: int) -> None:
        """Take the traces that always run, and say why if there are none."""
        before = len(self.unreplayable)
        if self.take(cohort, count):
            return
        if reasons := Counter(list(self.unreplayable.values())[before:]):
            listed = "; ".join(f"{reason} ({times:,})" for reason, times in reasons.most_common(3))
            raise SourceError(
                f"No trace in the {cohort} cohort can be replayed: {listed}. Record the messages with your "
                "tracer, or name the field that holds them in source.fields."
            )
        raise self.pool.selector.why_empty(cohort, self.description)


def why_passed_over(trace: Trace) -> str | None:
    """The reason that a trace is never replayed, if it has one."""
    return trace.why_unreplayable or _too_deep(trace)


def _too_deep(trace: Trace) -> str | None:
    parts = [trace.messages, trace.tools, trace.metadata, trace.model_parameters]
    return f"it is nested over {MAX_DEPTH} levels deep" if is_deeper(parts, MAX_DEPTH + 1) else None
