"""Leaving recordings unjudged gives the verdict that judging them all would."""

from dataclasses import replace

import numpy as np
import pytest

from tests.calibration.scenarios import EACH, SIMULATED, arms, outcomes
from tests.calibration.simulate import HARM, run_once
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.outcome import Missing
from whatifd.verdict.recordings import tie_high


def graded(rng, n, drop):
    """Ties at several heights, over recordings that are now better and now worse than both arms."""
    level = rng.choice([1, 0.95, 0.9, 0.86, 0.8, 0.5], (n, 1))
    control, candidate = level * (rng.random((2, n, EACH)) > np.array([0.05, 0.05 + drop])[:, None, None])
    return outcomes(arms(rng.choice([1, 0.9, 0.5, 0], n), control, candidate))


def reversed_scorer(rng, n, drop):
    """Lower is better, and nothing says so but the recordings."""
    control = (rng.random((n, 1)) < 0.3).astype(float)
    return outcomes(arms(control[:, 0] * (rng.random(n) < 0.5), control, np.ones(n)))


DRAWS = {s.name: (s.draw, s.facts) for s in SIMULATED} | {
    f.__name__: (f, {}) for f in (graded, reversed_scorer)
}


@pytest.mark.parametrize("name", DRAWS)
def test_the_verdict_and_its_findings_are_the_same(name):
    (draw, facts), rng = DRAWS[name], np.random.default_rng(3)
    for drop in (0, 0, HARM, 0.4 if name == "graded" else HARM):
        drawn = draw(rng, 40, drop)
        for recorded in (lambda score: score, lambda score: score and float(rng.random() < 0.7)):
            cases = [
                replace(o, scores=replace(o.scores, recorded=recorded(o.scores.recorded))) for o in drawn
            ]
            every, needed = (run_once(cases, (40,), spares=spares, **facts) for spares in (False, True))
            assert needed.verdict_state == every.verdict_state
            assert [f.code for f in needed.findings] == [f.code for f in every.findings]


@pytest.mark.parametrize(
    ("scores", "is_tie"),
    [
        ([1, 1], True),
        ([0.9, 0.9], True),
        ([1, 0.96], True),
        ([1, 0.9], False),
        ([0.5, 0.5], False),
        ([1, Missing.UNKNOWN], False),
        ([], False),
    ],
)
def test_only_a_high_tie_can_do_without_its_recording(scores, is_tie):
    assert tie_high(scores, DecisionPolicy()) == is_tie
