"""The short form of `python -m tests.calibration.compare`."""

import numpy as np

from tests.calibration.compare import MOST_REPLAYS, all_too_bad, mixed
from whatifd.compare.ranking import Scored, luck

STEADY = np.array([1.0])


def test_many_candidates_that_are_all_too_bad_give_no_choice():
    assert not all_too_bad(STEADY, 6, 12).clearly_broken


def test_the_race_finds_the_right_choice_on_few_replays():
    right, _, share = mixed(STEADY, 12, 6)
    assert right > 0.8
    assert share < MOST_REPLAYS[6]


def test_the_winner_among_equals_loses_its_luck_and_a_real_winner_keeps_its_lead():
    rng = np.random.default_rng(0)

    def scores(rate):
        return {(n,): Scored(str(n), 1, float(passed)) for n, passed in enumerate(rng.random(60) < rate)}

    def mean(found):
        return np.mean([each.score for each in found.values()])

    seen, reported = [], []
    for _ in range(100):
        winner, *rivals = sorted((scores(0.6) for _ in range(6)), key=mean, reverse=True)
        seen.append(mean(winner))
        reported.append(mean(winner) - luck(winner, rivals))
    assert np.mean(seen) > 0.66
    assert abs(np.mean(reported) - 0.6) < 0.025
    assert luck(scores(0.95), [scores(0.4), scores(0.5)]) < 0.005
