"""The short form of explain's calibration."""

from functools import partial

from tests.calibration.explain import project, search_alone, tally, whole_command


def test_planted_culprits_are_named_within_the_budget_of_replays(shared_data):
    with project(shared_data) as (folder, records, intents):
        alone = tally(partial(search_alone, records), intents, edits=12, noise=0.2, runs=40)
        whole = tally(partial(whole_command, folder, 320), intents, edits=12, noise=0.05, runs=2)
    assert alone["exact"] >= 34 and alone["blamed"] <= 2 and alone["search"] <= 120 * 40
    assert whole["exact"] == 2 and whole["whole"] <= 400 * 2 and not whole["ships_harm"]
