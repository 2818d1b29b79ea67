"""One candidate's scores against another's, on the cases that both ran."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import hypot
from typing import NamedTuple

import numpy as np

from whatifd.stats import Sample, numbered
from whatifd.verdict.outcome import Arm, CaseKey, Missing, Outcome

_RESAMPLES = 400
_STANDARD_ERRORS = 1.7


class Scored(NamedTuple):
    cluster: str
    weight: float
    score: float


Scores = Mapping[CaseKey, Scored]


def scores_of(outcomes: Iterable[Outcome], cohort: str, arm: Arm = "candidate") -> dict[CaseKey, Scored]:
    """A case whose score is unknown is left out."""
    return {
        each.key: Scored(each.cluster, each.weight, score)
        for each in outcomes
        if each.cohort == cohort and (score := mean_score(getattr(each.scores, arm))) is not None
    }


def mean_score(repeats: Sequence[float | Missing]) -> float | None:
    """An error counts as 0."""
    known = [0 if isinstance(each, Missing) else each for each in repeats if each is not Missing.UNKNOWN]
    return sum(known) / len(known) if known else None


def lead(first: Scores, second: Scores) -> Sample | None:
    """How much higher the first scores, or `None` if they share no case."""
    if not (keys := [key for key in first if key in second]):
        return None
    return Sample.of(
        np.array([first[key].score - second[key].score for key in keys]),
        numbered(first[key].cluster for key in keys),
        np.array([first[key].weight for key in keys]),
    )


def delta_so_far(outcomes: Sequence[Outcome]) -> Sample | None:
    return lead(scores_of(outcomes, "baseline"), scores_of(outcomes, "baseline", "control"))


def is_falling(outcomes: Sequence[Outcome], limit: float) -> bool:
    """Whether the baseline's mean has probably fallen by more than the limit. It is a hint, and no verdict.

    It must have fallen against the recordings too, or one lucky control would hold back every candidate.
    """
    baseline = [each for each in outcomes if each.cohort == "baseline"]
    recorded = [
        each.scores.control if each.scores.recorded is None else (each.scores.recorded,) for each in baseline
    ]
    return _fell(baseline, [each.scores.control for each in baseline], limit) and _fell(
        baseline, recorded, limit
    )


def _fell(outcomes: Sequence[Outcome], before: Sequence[Sequence[float | Missing]], limit: float) -> bool:
    totals, weight = defaultdict[str, float](float), 0.0
    for outcome, repeats in zip(outcomes, before, strict=True):
        old, new = mean_score(repeats), mean_score(outcome.scores.candidate)
        if old is not None and new is not None:
            totals[outcome.cluster] += outcome.weight * (old - new)
            weight += outcome.weight
    return sum(totals.values()) > max(limit * weight, _STANDARD_ERRORS * hypot(*totals.values()))


def luck(winner: Scores, rivals: Sequence[Scores]) -> float:
    """How much of the winner's mean comes from having been picked as the highest.

    Pick a winner on a resample, and score it on the clusters that the resample left out (Tsamardinos and
    others, Machine Learning 107, 2018). A rival is taken to equal the winner on the cases that it lacks.
    """
    clusters = numbered(each.cluster for each in winner.values())
    weights = np.array([each.weight for each in winner.values()])
    sizes = np.bincount(clusters, weights)
    if not rivals or len(sizes) < 2:
        return 0.0
    rows = [[scores.get(key, own).score for key, own in winner.items()] for scores in (winner, *rivals)]
    totals = np.array([np.bincount(clusters, weights * row) for row in rows])
    drawn = np.random.default_rng(0).multinomial(len(sizes), [1 / len(sizes)] * len(sizes), _RESAMPLES)
    picked, unseen = (drawn @ totals.T).argmax(axis=1), drawn == 0
    return max(float(((totals[0] - totals[picked]) * unseen).sum() / (sizes * unseen).sum()), 0.0)
