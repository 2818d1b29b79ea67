"""The short calibration. It catches a gross fault; `python -m tests.calibration` catches a slight one."""

from collections import Counter

import numpy as np
import pytest

from tests.calibration import narrow, pipeline
from tests.calibration.scenarios import SIMULATED, Scenario, coin, real_trials
from tests.calibration.simulate import FIXED, HARM, SEQUENTIAL, Tally, tally
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.outcome import Missing


def assert_promises(scenario):
    for drop in (0, HARM):
        cells = [tally(scenario, sizes, drop, runs=25) for sizes in FIXED[:4]]
        cells.append(tally(scenario, SEQUENTIAL, drop, runs=5))
        pooled = Tally(drop, sum((cell.verdicts for cell in cells), Counter()), 0)
        assert not any(cell.clearly_broken for cell in [*cells, pooled])
        # A rule that never decides would keep both promises.
        assert pooled.verdicts["dont_ship" if drop else "ship"] >= 5 or not scenario.is_sound


@pytest.mark.parametrize("scenario", SIMULATED, ids=lambda scenario: scenario.name)
def test_both_promises_on_simulated_scores(scenario):
    assert_promises(scenario)


def test_both_promises_on_the_real_trials(shared_data):
    assert_promises(real_trials(shared_data))


def test_a_lax_rule_is_caught():
    lax = Scenario("lax", coin, {"policy": DecisionPolicy(confidence=0.6)})
    assert tally(lax, (40,), 0, runs=100).clearly_broken


@pytest.mark.parametrize("name", ["control alone broken on 40%", "harm behind reworded tool calls"])
def test_a_harmless_change_ships_where_the_run_can_see_past_what_hides_harm(name):
    (scenario,) = (each for each in SIMULATED if each.name == name)
    assert tally(scenario, (40,), 0, runs=20).share("ship") == 1


@pytest.mark.parametrize("scenario", [s for s in SIMULATED if s.is_sound], ids=lambda scenario: scenario.name)
@pytest.mark.parametrize("drop", [0, HARM])
def test_a_scenario_has_the_drop_that_it_claims(scenario, drop):
    outcomes = scenario.draw(np.random.default_rng(0), 8000, drop)
    rows = [o.metrics["a"] if o.metrics else o.scores for o in outcomes]
    crash = 0 if scenario.name == "harm by crashing" else np.nan
    control, candidate = (
        np.nanmean([[crash if s is Missing.ERROR else s for s in getattr(row, arm)] for row in rows])
        for arm in ("control", "candidate")
    )
    assert control - candidate == pytest.approx(drop, abs=0.025)


@pytest.mark.parametrize(
    "row", [0, 1, -2, -1], ids=["slices", "broken slice", "reached", "reached and flaky"]
)
def test_harm_to_one_group_blocks_and_noise_does_not(row):
    for result in filter(None, narrow.tallies(row, runs=15, most_runs=0)):
        assert not result.clearly_broken
        assert result.drop or result.share("ship") >= 0.7


@pytest.mark.parametrize("row", pipeline.ROWS, ids=lambda row: row[0].name)
def test_run_pipeline_tells_a_broken_control_from_noise(row):
    result = pipeline.tally(*row, 200, replays=True, runs=10)
    assert not result.clearly_broken
    assert result.drop or result.share("ship") >= 0.7
