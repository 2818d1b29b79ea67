"""A short form of `python -m tests.calibration.labels`."""

import numpy as np
import pytest
from scipy.stats import binom

from tests.calibration.labels import blocked, coverage, llmbar_judges
from whatifd.review.estimate import Judged


@pytest.mark.parametrize("labels", [40, 100])
def test_on_llmbar_the_interval_covers_and_is_no_wider_than_the_labels_give(shared_data, labels):
    runs = 60
    strong, weak = (
        coverage(i, pairs=419, labels=labels, runs=runs) for i in llmbar_judges(shared_data).values()
    )
    assert min(strong.held, weak.held) >= binom.ppf(0.01, runs, 0.95) / runs
    assert (strong.wider, weak.wider) == (0, 0)
    assert strong.width < 0.93 * strong.width_alone


def test_a_biased_judge_is_corrected_by_the_regression_estimate():
    rng = np.random.default_rng(0)
    labels = rng.choice([-1.0, 1.0], size=2000)
    judge = np.where(rng.random(2000) < 0.15, 1, labels)
    judged = Judged(values=judge, clusters=np.arange(2000), weights=np.ones(2000))
    _, corrected = judged.by_labels(labels[:200], 0.025)
    assert corrected.mean == pytest.approx(np.polyval(np.polyfit(judge[:200], labels[:200], 1), judge.mean()))
    assert corrected.ci_lower < 0 < corrected.ci_upper < judged.net_wins(0.025).ci_lower


def test_labels_seldom_block_a_harmless_change_and_mostly_a_harmful_one():
    assert blocked(worse=0.5, better=0.5, labels=40, runs=200)[1] <= binom.ppf(0.99, 200, 0.05) / 200
    assert blocked(worse=0.25, better=0, labels=40, runs=50)[1] > 0.85
