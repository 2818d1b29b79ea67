"""A short form of the fixed set's calibration, which would notice a gross fault."""

import pytest

from tests.calibration.fixed_set import ROWS, tally


@pytest.mark.parametrize("size", [5, 50])
def test_an_unchanged_agent_ships_and_a_broken_case_is_caught(size):
    (unchanged, _), (broken, _) = (tally(row, size, runs=20) for row in ROWS[:2])
    assert unchanged["ship"] >= 0.9
    assert unchanged["dont_ship"] <= 0.05
    assert broken["dont_ship"] >= 0.9
