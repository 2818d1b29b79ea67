"""Measuring a scorer: against itself, against planted damage, and against labels."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean, median
from typing import Literal, NamedTuple

import numpy as np

from whatifd.base.estimate import TOLERANCE, Estimate
from whatifd.config.scorer import MetricConfig
from whatifd.contract import ReplayOutput
from whatifd.judge_check.perturbations import NEEDED, damaged, padded
from whatifd.judge_check.records import Agreement, Damage, DamageKind, Disagreement, Reliability
from whatifd.replay.case import Case
from whatifd.scoring.metrics import score_case
from whatifd.scoring.scorer import Scorer
from whatifd.stats import agreement, bounds
from whatifd.types.policy import DecisionPolicy

PASS_MARK = 0.5
_FEWEST_DAMAGED = 5

Scores = tuple[float, ...]
"""The suite score, and then each gate's."""


@dataclass(frozen=True)
class Labelled:
    """One output with a label in 0..1, or two outputs with the number of the better.

    `place` is the row that gave it, and `name` the recorded case that it is about, if any.
    """

    case: Case
    outputs: tuple[ReplayOutput, ...]
    label: float
    place: str
    name: str | None = None


class _Rating(NamedTuple):
    scores: Scores
    reason: str | None


class Audit:
    """Scores outputs as a run would, but never from the cache.

    Attributes:
        faults: Why some outputs got no score.
        disagreements: The labels that the judge did not match, in the order of their rows.
    """

    def __init__(
        self, scorer: Scorer, metrics: Sequence[MetricConfig], policy: DecisionPolicy, prompt: str | None
    ) -> None:
        self._scorer, self._metrics = scorer, metrics
        self._epsilon = policy.practical_delta_epsilon + TOLERANCE
        self._level = 1 - policy.confidence
        self._prompt = prompt
        self.faults: Counter[str] = Counter()
        self.disagreements: list[Disagreement] = []

    async def probe(
        self, cases: Sequence[Case], repeats: int
    ) -> tuple[Reliability | None, list[Damage], Estimate | None]:
        """Reliability, planted damage and length bias, on the cases' recorded outputs."""
        outputs = [case.recorded or ReplayOutput() for case in cases]
        padding = asyncio.gather(*map(self._score, cases, map(padded, outputs)))
        runs = asyncio.gather(
            *(self._each(case, [out] * repeats) for case, out in zip(cases, outputs, strict=True))
        )
        longer, repeated = await asyncio.gather(padding, runs)
        known = {i: found for i, run in enumerate(repeated) if len(found := [s for s in run if s]) > 1}
        moves = [s[0] - fmean(r[0] for r in known[i]) for i, s in enumerate(longer) if s and i in known]
        return (
            self._reliability([[s[0] for s in run] for run in known.values() if len(run) == repeats]),
            await self._damage(cases, outputs, known),
            bounds(moves, level=self._level) if moves else None,
        )

    async def agreement(self, items: Sequence[Labelled]) -> Agreement | None:
        """`None` where no item got a score."""
        runs = await asyncio.gather(
            *(asyncio.gather(*(self._rate(item.case, output) for output in item.outputs)) for item in items)
        )
        rated = [(item, list(filter(None, run))) for item, run in zip(items, runs, strict=True) if all(run)]
        kept = [(item.label, [rating.scores[0] for rating in ratings]) for item, ratings in rated]
        labels, level = [label for label, _ in kept], self._level
        if by_pairs := any(len(item.outputs) == 2 for item in items):
            gaps = [second - first for _, (first, second) in kept]
            theirs = [int(label) for label in labels]
            ours = [0 if abs(gap) < TOLERANCE else 1 + (gap > 0) for gap in gaps]
        else:
            theirs = [int(label >= PASS_MARK) for label in labels]
            ours = [int(scores[0] >= PASS_MARK - TOLERANCE) for _, scores in kept]
        both = list(zip(theirs, ours, strict=True))
        self.disagreements = [
            Disagreement(
                place=item.place,
                case=item.name,
                label=item.label,
                scores=[rating.scores[0] for rating in ratings],
                reasons=[rating.reason for rating in ratings],
            )
            for (item, ratings), (label, verdict) in zip(rated, both, strict=True)
            if label != verdict
        ]
        if not (accuracy := agreement.share([label == verdict for label, verdict in both], level)):
            return None
        found = Agreement(
            kind="pairs" if by_pairs else "outputs",
            accuracy=accuracy,
            kappa=agreement.kappa(theirs, ours, level),
            unscored=len(items) - len(kept),
        )
        if by_pairs:
            return found.model_copy(update={"ties": ours.count(0)})
        return found.model_copy(
            update={
                "spearman": agreement.spearman(labels, [scores[0] for _, scores in kept], level),
                "false_pass": agreement.share([bool(passed) for label, passed in both if not label], level),
                "false_fail": agreement.share([not passed for label, passed in both if label], level),
            }
        )

    def _reliability(self, rows: list[list[float]]) -> Reliability | None:
        if not rows:
            return None
        gaps = np.array([[abs(a - b) for a, b in combinations(row, 2)] for row in rows])
        return Reliability(
            repeats=len(rows[0]),
            noise_floor=round(float(np.quantile(gaps, 0.95, method="inverted_cdf")), 9),
            changed=bounds((gaps > self._epsilon).mean(axis=1), level=self._level, low=0),
            icc=agreement.icc(np.array(rows), self._level),
        )

    async def _damage(
        self, cases: Sequence[Case], outputs: list[ReplayOutput], known: dict[int, list[Scores]]
    ) -> list[Damage]:
        """Only an output that scores well has room to fall.

        Its first score picks it and the others measure the fall, or else luck would pass for noticing.
        """
        bar = min(PASS_MARK, median([run[0][0] for run in known.values()] or [0]))
        good = [i for i, run in known.items() if run[0][0] >= bar and run[0][0] > self._epsilon]
        altered = [(i, kind, output) for i in good for kind, output in damaged(outputs, i).items()]
        scored = await asyncio.gather(*(self._score(cases[i], output) for i, _, output in altered))
        drops: dict[DamageKind, list[list[float]]] = {kind: [] for kind in NEEDED}
        for (i, kind, _), scores in zip(altered, scored, strict=True):
            if scores:
                drops[kind].append((np.mean(known[i][1:], axis=0) - scores).tolist())
        return [found for kind, rows in drops.items() if (found := self._noticing(kind, rows))]

    def _noticing(self, kind: DamageKind, drops: list[list[float]]) -> Damage | None:
        if not (noticed := agreement.share([max(row) > self._epsilon for row in drops], self._level)):
            return None
        state: Literal["noticed", "missed", "unclear"] = "unclear"
        if noticed.ci_upper < NEEDED[kind]:
            state = "missed"
        elif noticed.mean >= NEEDED[kind] and noticed.count >= _FEWEST_DAMAGED:
            state = "noticed"
        mean_drop = fmean(row[0] for row in drops)
        return Damage(kind=kind, noticed=noticed, mean_drop=mean_drop, needed=NEEDED[kind], state=state)

    async def _each(self, case: Case, outputs: Sequence[ReplayOutput]) -> list[Scores | None]:
        return await asyncio.gather(*(self._score(case, output) for output in outputs))

    async def _score(self, case: Case, output: ReplayOutput | None) -> Scores | None:
        rating = output and await self._rate(case, output)
        return rating.scores if rating else None

    async def _rate(self, case: Case, output: ReplayOutput) -> _Rating | None:
        original, metrics = case.recorded or ReplayOutput(), self._metrics
        shown = [score_case(m, case, output, original, control_prompt=self._prompt) for m in metrics]
        grades = await asyncio.gather(*map(self._scorer.rate, metrics, shown))
        if fault := next((grade.fault for grade in grades if grade.fault), None):
            self.faults[fault.summary or fault.code] += 1
            return None
        means = [fmean(grade.values.values()) for grade in grades]
        gates = (mean for mean, metric in zip(means, metrics, strict=True) if metric.gate)
        reasons = [
            f"{metric.name}: {grade.reasoning}" if len(metrics) > 1 else grade.reasoning
            for metric, grade in zip(metrics, grades, strict=True)
            if grade.reasoning
        ]
        suite = round(fmean(means, [metric.weight for metric in metrics]), 12)
        return _Rating((suite, *gates), "\n".join(reasons) or None)
