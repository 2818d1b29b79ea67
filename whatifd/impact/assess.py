"""Applying the rules to one trace at a time, and adding up the result."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from whatifd.errors import ConfigError
from whatifd.impact.activity import Activity
from whatifd.impact.manifest_diff import ManifestDiff, Plan
from whatifd.impact.records import RANK, Change, EvalState, ImpactReport, Severity, TraceImpact
from whatifd.impact.rule import Hit, worst_of
from whatifd.impact.tally import Tally
from whatifd.traces.messages import turn_bounds
from whatifd.traces.trace import Trace

_MAX_REASONS = 20


@dataclass(frozen=True, kw_only=True)
class Assessor:
    """Says what a change to the agent's manifest does to recorded traces. It stores nothing."""

    diff: ManifestDiff
    experiment: str
    score_name: str | None = None
    pass_score: float = 0.5
    notes: tuple[str, ...] = ()

    def severity(self, trace: Trace) -> Severity | None:
        """The worst that the change does to the trace, or `None` if it does not touch it."""
        hits = self._hits(trace)
        return worst_of(hit.severity for hit in hits) if hits else None

    def affected_turns(self, trace: Trace) -> list[int]:
        """The turns that the change touches most severely. Empty where that is all of them or none."""
        return _turns(trace, self._hits(trace))

    def report(
        self,
        traces: Iterable[Trace],
        *,
        on_affected: Callable[[Trace, TraceImpact], TraceImpact] = lambda _, impact: impact,
    ) -> ImpactReport:
        """Assess each trace without keeping it. `on_affected` may add to an affected trace's row."""
        tally = Tally(self.diff)
        score_names: set[str] = set()
        for trace in traces:
            if not trace.conversation:
                tally.empty += 1
                continue
            tally.saw_a_call = tally.saw_a_call or any(m.get("tool_calls") for m in trace.messages)
            score_names.update(trace.scores)
            plans = self.diff.plans_for(trace)
            found = _apply(plans, trace)
            hits = [hit for _, own in found for hit in own]
            tally.add(plans, found, on_affected(trace, self._row(trace, hits)) if hits else None)
        return tally.report(self.experiment, [*self.notes, *self._score_notes(score_names)])

    def _hits(self, trace: Trace) -> list[Hit]:
        return [hit for _, hits in _apply(self.diff.plans_for(trace), trace) for hit in hits]

    def _row(self, trace: Trace, hits: list[Hit]) -> TraceImpact:
        hits = sorted(hits, key=lambda hit: -RANK[hit.severity])
        return TraceImpact(
            trace_id=trace.trace_id,
            severity=hits[0].severity,
            reasons=list(dict.fromkeys(hit.reason for hit in hits))[:_MAX_REASONS],
            turns=_turns(trace, hits),
            eval_state=self._eval_state(trace),
            url=trace.url,
        )

    def _eval_state(self, trace: Trace) -> EvalState:
        if "failure" in trace.tags:
            return "failing"
        scores = [value for name, value in trace.scores.items() if self.score_name in (None, name)]
        if not scores:
            return "unscored"
        return "passing" if max(scores) >= self.pass_score else "failing"

    def _score_notes(self, names: set[str]) -> list[str]:
        listed = ", ".join(sorted(names)[:20])
        if self.score_name is None and len(names) > 1:
            return [
                f"The traces have several scores ({listed}), so one counts as passing if any of them passes. "
                "Pick one with selection.score_name."
            ]
        if self.score_name is not None and names and self.score_name not in names:
            raise ConfigError(
                f"No trace has the score {self.score_name!r}. Set selection.score_name to one of {listed}."
            )
        return []


def _apply(plans: list[Plan], trace: Trace) -> list[tuple[Change, list[Hit]]]:
    activity = Activity(trace)
    return [
        (rule.change, hits) for plan in plans for rule in plan.rules if (hits := list(rule.probe(activity)))
    ]


def _turns(trace: Trace, hits: list[Hit]) -> list[int]:
    worst = worst_of(hit.severity for hit in hits)
    places = {hit.message for hit in hits if hit.severity == worst}
    if None in places:
        return []
    bounds = turn_bounds(trace)
    turns = [turn for turn, (start, end) in enumerate(bounds) if not places.isdisjoint(range(start, end))]
    return turns if len(turns) < len(bounds) else []
