"""Which later Ship lifts a block. Each letter is a part of a change."""

from pathlib import Path

import pytest

from whatifd.experiment.open_harm import Work
from whatifd.store.repeats import RunSummary, StoredRun

TRIED = {"is_kept": False}


def stored(created, verdict, parts, *, run=None, series="s", experiment="then", **fields):
    summary = RunSummary(
        created=created, verdict=verdict, starts_again=False, series=series, parts=frozenset(parts), **fields
    )
    return StoredRun(Path(), Path(f"{experiment}-run.json"), run or str(created), summary)


@pytest.mark.parametrize(
    ("blocked", "shipped", "today", "is_open"),
    [
        ("a", stored(2, "ship", "x"), "y", False),
        ("a", stored(2, "ship", "x"), "ay", True),
        ("a", stored(2, "ship", "ax"), "axy", False),
        ("a", stored(2, "ship", "ax"), "ay", True),
        ("ab", stored(2, "ship", "b"), "by", False),
        ("a", stored(0, "ship", "x"), "y", True),
        ("a", stored(2, "ship", "a", series="another"), "a", True),
        ("a", stored(2, "ship", "a", branch="another"), "a", True),
        ("a", stored(2, "ship", "x", **TRIED), "y", True),
        ("a", stored(0, "ship", "x", run="1", **TRIED), "y", False),
        ("a", stored(0, "ship", "x", run="1", **TRIED), "ay", True),
        ("?", stored(2, "ship", "?"), "?", True),
        ("?", stored(2, "ship", "?", experiment="now"), "?", False),
        ("a", stored(2, "inconclusive", "x", accepts_harm=True), "a", False),
    ],
)
def test_a_ship_lifts_a_block_unless_the_change_goes_back_to_it(blocked, shipped, today, is_open):
    work, block = (
        Work(project=Path(), series="s", branch=None, experiment="now", parts=frozenset(today)),
        stored(1, "dont_ship", blocked),
    )
    assert work.answers_for(block, [block, shipped]) == is_open
