"""From what each trace showed to the two verdicts."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from weakref import WeakSet

from whatifd.impact.manifest_diff import ManifestDiff, Plan
from whatifd.impact.prompt_rules import HEURISTIC
from whatifd.impact.records import (
    RANK,
    Change,
    EvalCounts,
    EvalVerdict,
    ImpactBaseline,
    ImpactReport,
    Severity,
    SeverityCounts,
    StructuralVerdict,
    TraceImpact,
)
from whatifd.impact.rule import Hit, worst_of

MODEL_SWAP = "A model swap can change any answer. --behavioral-check real measures it."
_Key = tuple[str | None, ...]


class Tally:
    """Running counts. Traces may each have their own baseline, so the changes are gathered on the way."""

    def __init__(self, diff: ManifestDiff) -> None:
        self._diff = diff
        self.empty = 0
        self.saw_a_call = False
        self._read = 0
        self._rows: list[TraceImpact] = []
        self._changes: dict[_Key, Change] = {}
        self._touched: defaultdict[_Key, Counter[Severity]] = defaultdict(Counter)
        self._sources: Counter[tuple[str, str | None]] = Counter()
        self._seen: WeakSet[Plan] = WeakSet()
        self._prompt_share = 0.0

    def add(self, plans: list[Plan], found: list[tuple[Change, list[Hit]]], row: TraceImpact | None) -> None:
        self._read += 1
        self._note(plans)
        worst: defaultdict[_Key, list[Severity]] = defaultdict(list)
        for change, hits in found:
            worst[_key(change)] += [hit.severity for hit in hits]
        for key, severities in worst.items():
            self._touched[key][worst_of(severities)] += 1
        if row:
            self._rows.append(row)

    def report(self, experiment: str, notes: list[str]) -> ImpactReport:
        if not self._read:
            self._note(self._diff.plans)
        changes = sorted(self._final_changes(), key=lambda change: -RANK[change.severity])
        severities = Counter(row.severity for row in self._rows)
        high, medium = severities["high"], severities["medium"]
        states = Counter(row.eval_state for row in self._rows)
        by_score: EvalVerdict = (
            "regression_likely" if states["passing"] else "expected_impact" if states["failing"] else "clean"
        )
        origin = self._origin()
        return ImpactReport(
            experiment=experiment,
            structural_verdict=self._verdict(changes, origin),
            eval_verdict=by_score,
            verified=self._read > 0,
            candidate_hash=self._diff.candidate.hash,
            baseline=origin,
            changes=changes,
            prompt_share_rewritten=round(self._prompt_share, 4) or None,
            unknown=[
                *self._not_in_baseline(),
                *map("{}: the manifest does not state it".format, self._diff.unstated),
            ],
            traces_read=self._read,
            counts=SeverityCounts(high=high, medium=medium, low=self._read - high - medium),
            eval_counts=EvalCounts.model_validate(states),
            traces=sorted(
                self._rows, key=lambda row: (-RANK[row.severity], row.eval_state != "passing", row.trace_id)
            ),
            notes=[*notes, *self._caveats(changes)],
        )

    def _note(self, plans: list[Plan]) -> None:
        for plan in plans:
            self._sources[plan.component, plan.source] += 1
            if plan not in self._seen:
                self._seen.add(plan)
                self._prompt_share = max(self._prompt_share, plan.prompt_share)
                for change in (rule.change for rule in plan.rules):
                    known = self._changes.setdefault(_key(change), change)
                    if (change.share_rewritten or 0) > (known.share_rewritten or 0):
                        self._changes[_key(change)] = change

    def _final_changes(self) -> Iterator[Change]:
        for key, change in self._changes.items():
            touched = self._touched[key]
            if change.kind == "unserved" and not touched:
                continue
            measured = {"severity": worst_of(touched), "counts": SeverityCounts.model_validate(touched)}
            yield change.model_copy(update=measured) if self._read else change

    def _origin(self) -> ImpactBaseline:
        baseline = self._diff.baseline
        sources = {source for _, source in self._sources}
        if "traces" in sources and (baseline is None or baseline.source == "recorded"):
            rest = f", and else {baseline.description}" if baseline and "recorded" in sources else ""
            return ImpactBaseline(source="traces", description=f"what each trace recorded{rest}")
        if baseline is None:
            return ImpactBaseline(source="none", description="none")
        return ImpactBaseline(
            source=baseline.source, description=baseline.description, hash=baseline.manifest.hash
        )

    def _verdict(self, changes: list[Change], origin: ImpactBaseline) -> StructuralVerdict:
        if changes:
            return worst_of(change.severity for change in changes)
        if origin.source == "none":
            return "first_run"
        return "low" if any(self._not_in_baseline()) else "no_change"

    def _not_in_baseline(self) -> Iterator[str]:
        for (component, source), number in self._sources.items():
            # There is nothing to compare in an empty list of skills or subagents, or of parameters.
            if source is None and getattr(self._diff.candidate, component):
                some = f" for {number:,} of {self._read:,} traces" if number < self._read else ""
                yield f"{component}: no baseline records it{some}"

    def _caveats(self, changes: list[Change]) -> Iterator[str]:
        if not self._read:
            yield "With no traces, each change is rated by the worst that it could do. Check the source."
        if not self._diff.candidate.lists_every_tool:
            yield "The manifest does not list its MCP servers' tools, so calls to them were not checked."
        if self.empty:
            yield f"Traces that hold no messages say nothing, and were left out: {self.empty:,}."
        if self._read and not self.saw_a_call and any(c.component == "tool" for c in changes):
            yield "No trace holds a tool call. If the agent calls tools, its tracer is not recording them."
        if any(change.component == "model" for change in changes):
            yield MODEL_SWAP
        if any(change.component == "prompt" for change in changes):
            yield HEURISTIC
        for change in changes:
            is_part = change.component in ("skill", "subagent") and change.kind != "added"
            if is_part and self._read and change.counts == SeverityCounts():
                yield (
                    f"No trace shows the {change.component} {change.name} in use. If your tracer does not "
                    f"record that, tag the traces {change.component}:{change.name}."
                )


def _key(change: Change) -> _Key:
    # A section's share rewritten may differ from one recorded prompt to the next.
    return (
        change.component,
        change.name,
        change.kind,
        None if change.component == "prompt" else change.summary,
    )
