"""Whether labels show harm. A person chooses when to stop, so neither test may depend on that."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from whatifd.base.estimate import TOLERANCE
from whatifd.review.votes import Vote
from whatifd.stats import Sample, numbered

_STAKES = np.array([0.3, 0.6, 0.9])


def shows_harm(votes: Sequence[Vote], *, limit: float, level: float) -> bool:
    """Whether at any label so far the net losses were over `limit`, and beyond chance.

    Wealth is bet on the candidate's losing the first decided pair of each cluster. Where the arms are alike
    it ever reaches `1 / level` with a chance of at most `level` (Ville's inequality), so more labels can
    neither bring harm about by luck nor take it back.
    """
    wealth, net, decided = np.ones(len(_STAKES)), 0, set()
    for count, vote in enumerate(votes, 1):
        net += vote.value
        if vote.value and vote.cluster not in decided:
            decided.add(vote.cluster)
            wealth = np.minimum(wealth * (1 - _STAKES * vote.value), 1e100)
        if wealth.mean() >= 1 / level and net / count < -limit - TOLERANCE:
            return True
    return False


def suggests_harm(votes: Sequence[Vote], *, limit: float, level: float) -> bool:
    """Whether the interval lay below zero when a sitting ended, and the net losses stayed over `limit` since.

    So a label or two more cannot lift the doubt, but labels that show no harm do.
    """
    count, is_doubted = 0, False
    for _, sitting in groupby(votes, key=lambda vote: vote.sitting):
        count += len(list(sitting))
        sample = sample_of(votes[:count])
        is_doubted = sample.mean < -limit - TOLERANCE and (is_doubted or sample.below(0, level))
    return is_doubted


def sample_of(votes: Sequence[Vote]) -> Sample:
    values = np.array([vote.value for vote in votes], dtype=float)
    return Sample.of(values, numbered(vote.cluster for vote in votes))
