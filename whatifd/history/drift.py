"""One run against another: what moved, how far, and what else differs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Self

from whatifd.base.estimate import TOLERANCE
from whatifd.config.history import HistoryConfig
from whatifd.history.records import (
    Aspect,
    CaseDelta,
    CaseScores,
    Comparison,
    Delta,
    Difference,
    Repeats,
    RunRecord,
    Status,
)
from whatifd.stats import bounds
from whatifd.types.manifest import Fingerprints
from whatifd.verdict.outcome import CaseKey, Missing, case_label, shares_of


@dataclass(frozen=True, kw_only=True)
class ScoreSet:
    """The scores of one run, report or table. Where it has several metrics, `weights` names them."""

    name: str
    cases: Mapping[CaseKey, CaseScores]
    fingerprints: Fingerprints = field(default_factory=Fingerprints)
    weights: Mapping[str, float] = field(default_factory=dict)
    gates: Sequence[str] = ()
    judge_model: str | None = None
    complete: bool = True
    _means: dict[str | None, dict[CaseKey, float]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, record: RunRecord) -> Self:
        return cls(
            name=record.run_id,
            cases={case.key: case for case in record.cases},
            fingerprints=record.fingerprints,
            weights=record.weights,
            gates=record.gates,
            judge_model=record.judge_model,
            complete=record.complete,
        )

    def means(self, metric: str | None = None) -> dict[CaseKey, float]:
        """Each scored case's mean, for the suite or for one metric."""
        if metric not in self._means:
            means = ((key, mean_score(case.repeats(metric))) for key, case in self.cases.items())
            self._means[metric] = {key: mean for key, mean in means if mean is not None}
        return self._means[metric]

    @cached_property
    def shares(self) -> dict[CaseKey, float]:
        return shares_of(self.cases)

    def by_trace(self, values: Mapping[CaseKey, float]) -> dict[CaseKey, float]:
        """Each trace's weighted mean of these cases' values, under the key of one of its cases."""
        traces = defaultdict(list)
        for key in values:
            traces[key[0]].append(key)
        if len(traces) == len(values):
            return dict(values)
        return {
            keys[0]: fmean([values[key] for key in keys], [self.shares[key] for key in keys])
            for keys in traces.values()
        }

    def score(self, metric: str | None = None, *, among: Iterable[CaseKey] | None = None) -> float:
        """The mean over the scored cases, or those `among` them, with each trace counted once."""
        means = self.means(metric)
        return average(self.by_trace(means if among is None else {key: means[key] for key in among}).values())

    def cluster(self, key: CaseKey) -> int | str:
        number = self.cases[key].cluster
        return key[0] if number is None else number


def mean_score(repeats: Repeats) -> float | None:
    """The mean of the known repeats. An error counts as 0, so that it stays in the denominator."""
    total, known = 0.0, 0
    for score in repeats:
        if score is not Missing.UNKNOWN:
            total += 0 if score is Missing.ERROR else score
            known += 1
    return total / known if known else None


def average(values: Iterable[float]) -> float:
    listed = sorted(values)
    return round(sum(listed) / len(listed), 12)


def graded(before: float, after: float, config: HistoryConfig) -> tuple[float | None, Status]:
    """The relative move, and its status."""
    if not before:
        return None, "clean"
    relative = round((after - before) / before, 12)
    if -relative > config.critical_threshold + TOLERANCE:
        return relative, "critical"
    return relative, "warning" if -relative > config.tolerance + TOLERANCE else "clean"


def changes_between(before: ScoreSet, after: ScoreSet) -> dict[Aspect, Difference]:
    """Which parts of the experiment differ. Other weights make another suite score, and so another judge."""
    old, new = before.fingerprints, after.fingerprints
    reweighted = before.weights and after.weights and before.weights != after.weights
    other_cases = before.cases.keys() != after.cases.keys()
    return {
        "agent": _difference(old.agent, new.agent),
        "model": _difference(old.model, new.model),
        "cases": "changed" if other_cases else _difference(old.cases, new.cases),
        "judge": "changed" if reweighted else judge_difference(old, new),
        "data": _difference(old.data, new.data),
    }


def judge_difference(old: Fingerprints, new: Fingerprints) -> Difference:
    if _difference(old.rubric, new.rubric) == "changed":
        return "changed"
    return _difference(old.judge, new.judge)


def _difference(old: str | None, new: str | None) -> Difference:
    if old is None or new is None:
        return "unknown"
    return "same" if old == new else "changed"


def compare(
    before: ScoreSet, after: ScoreSet, config: HistoryConfig, *, level: float, rejudged: bool = False
) -> Comparison:
    """The deltas of the suite, each metric and each case. Scores of different judges give none."""
    changes = changes_between(before, after)
    comparable = rejudged or changes["judge"] != "changed"
    suite = _delta(before, after, None, config, level) if comparable else None
    names = [name for name in after.weights if name in before.weights] if suite else []
    return Comparison(
        before=before.name,
        after=after.name,
        changes=changes,
        rejudged=rejudged,
        suite=suite,
        metrics=[delta for name in names if (delta := _delta(before, after, name, config, level))],
        cases=_case_deltas(before, after, config) if comparable else [],
        new_cases=[case_label(*key) for key in after.cases if key not in before.cases],
        removed_cases=[case_label(*key) for key in before.cases if key not in after.cases],
    )


def _delta(
    before: ScoreSet, after: ScoreSet, metric: str | None, config: HistoryConfig, level: float
) -> Delta | None:
    old, new = before.means(metric), after.means(metric)
    shared = [key for key in new if key in old]
    if not shared:
        return None
    paired = config.exclude_new_test_cases or before.cases.keys() == after.cases.keys()
    start, end = (side.score(metric, among=shared if paired else None) for side in (before, after))
    relative, status = graded(start, end, config)
    deltas = after.by_trace({key: new[key] - old[key] for key in shared})
    estimate = bounds(list(deltas.values()), map(after.cluster, deltas), level=level)
    return Delta(
        name=metric or "suite",
        before=start,
        after=end,
        delta=round(end - start, 12),
        relative=relative,
        status=status,
        count=len(shared),
        ci_lower=estimate.ci_lower if paired else None,
        ci_upper=estimate.ci_upper if paired else None,
        within_noise=paired and estimate.ci_lower <= 0 <= estimate.ci_upper,
    )


def _case_deltas(before: ScoreSet, after: ScoreSet, config: HistoryConfig) -> list[CaseDelta]:
    old, new = before.means(), after.means()
    rows = []
    for key in after.cases:
        if key not in before.cases:
            continue
        start, end = old.get(key), new.get(key)
        delta = relative = status = None
        if start is not None and end is not None:
            delta, (relative, status) = round(end - start, 12), graded(start, end, config)
        rows.append(CaseDelta(*key, before=start, after=end, delta=delta, relative=relative, status=status))
    return sorted(rows, key=lambda row: (row.delta or 0, row.trace_id, row.turn or 0, row.step or 0))
