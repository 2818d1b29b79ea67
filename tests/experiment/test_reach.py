"""A small group that the change reaches blocks when it is broken, and not when it is unlucky."""

from random import Random

import pytest

from whatifd.experiment.checks.reach import Group
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.outcome import ArmScores, Outcome


def is_blocked(random, size, control_fails, candidate_fails):
    def draw(fails, count):
        return tuple(float(random.random() >= fails) for _ in range(count))

    def group(rechecks):
        scores = (
            ArmScores(
                recorded=1.0,
                control=control,
                candidate=candidate,
                control_again=draw(control_fails, rechecks),
                candidate_again=draw(candidate_fails, rechecks),
            )
            for control, candidate in first
        )
        outcomes = [Outcome(trace_id="t", cohort="baseline", cluster="t", scores=each) for each in scores]
        return Group(outcomes, DecisionPolicy())

    first = [(draw(control_fails, 1), draw(candidate_fails, 1)) for _ in range(size)]
    return group(group(0).rechecks).has_fallen


@pytest.mark.parametrize("size", [1, 3, 10])
@pytest.mark.parametrize("noise", [0.05, 0.2])
def test_noise_seldom_blocks_and_a_broken_group_always_does(size, noise):
    random = Random(0)
    assert sum(is_blocked(random, size, noise, noise) for _ in range(200)) <= 8
    assert all(is_blocked(random, size, noise, 1) for _ in range(50))
