"""Drawing cohorts from a live project in few requests.

A cohort starts as leads: trace ids in seeded order. A lead whose head passes the filter joins the queue,
and only the traces that are drawn from the queue are read whole.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from whatifd.config import Config
from whatifd.config.filter import Term, parse_filter
from whatifd.errors import SourceError
from whatifd.traces.live.project import SLICES, Listing, Project
from whatifd.traces.live.service import IDS_PER_REQUEST, ScoreQuery, Service, chunks
from whatifd.traces.live.windows import Window, window_of
from whatifd.traces.matching import NEED_CONTENT, Selector
from whatifd.traces.trace import FAILING_BELOW, Trace

_NOT_IN_HEADS = NEED_CONTENT | {"model"}
_SCORE_TERMS = frozenset(["score-above", "score-below"])
_MOST_SCORE_REQUESTS = 6
_MOST_PHRASES = 4
_TOO_MANY_FOR_CHANCE = 20


class LivePool:
    def __init__(self, config: Config, selector: Selector, service: Service) -> None:
        self.selector = selector
        self._project = Project(service, config.source.max_scan, score_name=selector.score_name)
        self._with_scores = selector.reads_scores or selector.score_name is not None
        self._windows = {name: window_of(terms, selector.now) for name, terms in selector.terms.items()}
        self.description = self._project.description
        self.matched = dict.fromkeys(selector.terms, 0)
        self.notes: list[str] = []
        self._leads: dict[str, list[str]] = {}
        self._queues: dict[str, list[str]] = {name: [] for name in selector.terms}
        self._score_examples: dict[str, object] = {}

        self._candidates: dict[str, Listing] = {}
        self._asked_for_text: set[str] = set()

        listings = self._list()
        if self._with_scores:
            self._learn_scores(listings)
        for name, cohort in config.cohorts.items():
            self._fill(name, listings[name], cohort.max_limit or cohort.limit)

    def draw(self, cohort: str, count: int) -> list[Trace]:
        queue = self._queues[cohort]
        unsure = any(step.reads & _NOT_IN_HEADS for step in self.selector.steps[cohort])
        # A few spare traces cost less than another request for those that cannot be replayed.
        size = IDS_PER_REQUEST if unsure else min(count + count // 8 + 2, IDS_PER_REQUEST)
        while queue or self._leads[cohort] or self._find_text(cohort):
            while len(queue) < count and self._leads[cohort]:
                self._check(cohort, IDS_PER_REQUEST)
            ids, queue[:size] = queue[:size], []
            matches = self._matching(cohort, list(self._project.traces(ids)))
            self.matched[cohort] -= len(ids) - len(matches)
            if matches:
                return matches
        return []

    def candidates(self, cohort: str) -> Listing:
        """The ids that the cohort is drawn from, in its order, or as many as are worth reading whole."""
        listing = self._candidates[cohort]
        most = self._project.service.most_read_whole or len(listing.ids)
        return Listing(self._in_order(listing.ids)[:most], listing.complete and len(listing.ids) <= most)

    def read(self, cohort: str, ids: list[str]) -> Iterator[list[Trace]]:
        """Those of the traces that match the cohort's filter, whole, a request's worth at a time."""
        for chunk in chunks(ids, self._project.service.batch):
            if passing := self._passing(cohort, chunk):
                traces = list(self._project.traces(passing))
                # A search that went on without them would find nothing, and the probes would pass.
                if len(passing) >= _TOO_MANY_FOR_CHANCE and self._project.service.unread.keys() >= {*passing}:
                    raise SourceError(
                        f"{self.description} lists {len(passing)} traces for the probes to search, and gave "
                        "none of them. Check the server's status, and run again with --resume."
                    )
                yield self.selector.match(cohort, traces)

    def look_up(self, cohort: str, wanted: Term, most: int) -> list[str] | None:
        """The ids that the server has for one term in the cohort's window, if it can tell."""
        return self._project.look_up(self._windows[cohort], self.selector.terms[cohort], wanted, most)

    def _find_text(self, cohort: str) -> bool:
        """Once the candidates have run out, ask the server for more that have the filter's words."""
        listing = self._candidates[cohort]
        term = next((term for term in self.selector.terms[cohort] if term.kind == "text"), None)
        if not term or listing.complete or cohort in self._asked_for_text:
            return False
        self._asked_for_text.add(cohort)
        found = {
            trace_id
            for phrase in term.values[:_MOST_PHRASES]
            for trace_id in self.look_up(cohort, replace(term, values=(phrase.rstrip("*"),)), 500) or ()
        }
        if leads := self._in_order(list(found.difference(listing.ids))):
            self._leads[cohort], self._candidates[cohort] = leads, Listing(listing.ids + leads, False)
            self.notes.append(
                f"{cohort.capitalize()} cohort: too few candidates matched, so the newest {len(leads):,} "
                "traces that the server's own text search found were added."
            )
        return bool(leads)

    def _list(self) -> dict[str, Listing]:
        def query(cohort: str) -> tuple[Window, tuple[Term, ...]]:
            return self._windows[cohort], self._project.narrowing(self.selector.terms[cohort])

        slices = SLICES if len(set(map(query, self._windows))) == 1 else SLICES // 2 + 1
        asked: dict[object, Listing] = {}
        listings = {}
        for cohort, terms in self.selector.terms.items():
            listing = asked.get(query(cohort)) or self._project.listing(
                self._windows[cohort], terms, slices=slices
            )
            if not listing.ids:
                raise self._why_unlisted(cohort)
            listings[cohort] = asked[query(cohort)] = listing
        return listings

    def _why_unlisted(self, cohort: str) -> SourceError:
        window, terms = self._windows[cohort], self.selector.terms[cohort]
        narrowing = self._project.narrowing(terms)
        needed = next(
            (n for n in range(len(narrowing)) if not self._project.has_any(window, narrowing[:n])),
            len(narrowing),
        )
        times = ",".join(term.text for term in terms if term.kind in ("since", "until"))
        cause = narrowing[needed - 1].text if needed else times or "since:30d (the default)"
        return SourceError(
            f"The {cohort} cohort is empty: '{cause}' left no trace in {self.description} {window}. "
            f"Change selection.{cohort}_cohort.filter, or check the keys."
        )

    def _learn_scores(self, listings: dict[str, Listing]) -> None:
        """Read the scores of listings that are whole, and enough of the others to know the names."""
        selector, project, chosen = self.selector, self._project, self.selector.score_name
        for cohort, listing in sorted(listings.items(), key=lambda item: -len(item[1].ids)):
            window = self._windows[cohort]
            if not listing.complete:
                self._learn_names(window, chosen)
                selector.observe(project.heads(listing.ids, window.start, with_scores=False))
                first = self._in_order(listing.ids)[:IDS_PER_REQUEST]  # The newest may not be scored yet.
                selector.observe(project.heads(first, window.start, with_scores=True))
                continue
            if window.end == selector.now and not project.narrowing(selector.terms[cohort]):
                project.read_scores(listing.ids, window.start)
            selector.observe(project.heads(listing.ids, window.start, with_scores=True))
        if chosen and chosen not in selector.score_names:
            self._learn_names(window, None)  # For the error to list.
        selector.settle_score_name()

    def _learn_names(self, window: Window, name: str | None) -> None:
        scores = self._project.newest_scores(Window(window.start, self.selector.now), name)
        self.selector.observe([Trace(trace_id="", scores=dict.fromkeys(scores, 0))])
        self._score_examples |= scores

    def _fill(self, cohort: str, listing: Listing, wanted: int) -> None:
        queue = self._queues[cohort]
        self._leads[cohort] = self._in_order(listing.ids)
        cheap = listing.complete or not self._with_scores
        self._check(cohort, len(listing.ids) if cheap else IDS_PER_REQUEST)
        if not cheap and len(queue) * _MOST_SCORE_REQUESTS < wanted and (rare := self._rare_leads(cohort)):
            # A part of the scored traces is no fair sample, so it comes after candidates that are one.
            is_cheap_to_check = not self._project.service.most_read_whole
            first = (
                self._leads[cohort] if listing.is_random and is_cheap_to_check and not rare.complete else []
            )
            self._leads[cohort] = first + self._in_order(list(set(rare.ids).difference(queue, first)))
            listing = Listing(list({*first, *rare.ids}), rare.complete)
        self._candidates[cohort] = Listing(list({*listing.ids, *queue}), listing.complete)
        while len(queue) < wanted and self._leads[cohort]:
            self._check(cohort, IDS_PER_REQUEST)
        note = listing.note(self._windows[cohort])
        if self._leads[cohort] or self.selector.reads & _NOT_IN_HEADS:
            note += (
                " Candidates were checked only until the sample was full, so the count of matches is rough."
            )
        self.notes.append(f"{cohort.capitalize()} cohort: {note}")

    def _rare_leads(self, cohort: str) -> Listing | None:
        """Where few traces have the wanted score, ask for the scores first."""
        terms, window, name = self.selector.terms[cohort], self._windows[cohort], self.selector.score_name
        by_default = cohort == "failure" and not terms
        low = max((term.number for term in terms if term.kind == "score-above"), default=None)
        high = min(
            (t.number for t in terms if t.kind == "score-below"),
            default=FAILING_BELOW if by_default else None,
        )
        found = []
        if name and (low, high) != (None, None):
            query = ScoreQuery(name, low, high, self._score_examples.get(name))
            found.append(self._project.scored(window, query, slices=SLICES - 2))
        if by_default:
            found.append(self._project.listing(window, parse_filter("tag:failure"), slices=SLICES // 2))
        ids = [trace_id for listing in found for trace_id in listing.ids]
        return Listing(ids, all(listing.complete for listing in found)) if ids else None

    def _check(self, cohort: str, count: int) -> None:
        leads = self._leads[cohort]
        passing, leads[:count] = self._passing(cohort, leads[:count]), []
        self._queues[cohort] += passing
        self.matched[cohort] += len(passing)

    def _passing(self, cohort: str, ids: list[str]) -> list[str]:
        """The traces whose heads pass the filter."""
        window = self._windows[cohort]
        heads = self._project.heads(ids, window.start, with_scores=self._with_scores)
        heads = [head for head in heads if not head.timestamp or head.timestamp >= window.start]
        return [head.trace_id for head in self._matching(cohort, heads, without=_NOT_IN_HEADS)]

    def _matching(
        self, cohort: str, traces: list[Trace], without: frozenset[str] = frozenset()
    ) -> list[Trace]:
        """A trace that the server would not give may match, and so is counted, unless what is known rules it
        out.
        """
        unread, match = self._project.service.unread, partial(self.selector.match, cohort)
        kept = match([trace for trace in traces if trace.trace_id not in unread], without=without)
        for trace in (trace for trace in traces if trace.trace_id in unread):
            unknown = _NOT_IN_HEADS if trace.scores else _NOT_IN_HEADS | _SCORE_TERMS
            kept += match([trace], without=unknown) if trace.timestamp else [trace]
        ids = {trace.trace_id for trace in kept}
        return [trace for trace in traces if trace.trace_id in ids]

    def _in_order(self, ids: list[str]) -> list[str]:
        return [trace_id for _, trace_id in sorted(zip(self.selector.ranks(ids), ids, strict=True))]
