"""Which earlier runs are remembered."""

import os
import time

from whatifd.store.repeats import RunScores, earlier_scores, save_scores, scores_since_ship


def test_harm_outlasts_twenty_later_runs_and_so_does_starting_again(tmp_path):
    for number in range(30):
        scores = RunScores(
            created=time.time() - 100 + number,
            verdict="dont_ship" if number == 0 else "inconclusive",
            by_probe=number == 1,
            starts_again=number == 2,
            cases={str(number): {}},
        )
        save_scores(tmp_path, "e", str(number), scores, series="s")
    kept = [int(*scores.cases) for scores in earlier_scores(tmp_path, "e", "now", max_age_s=1000)]
    assert kept == [*range(29, 9, -1), 2, 1, 0]


def test_a_series_goes_back_to_its_last_ship_without_a_comparison_that_had_a_choice(tmp_path):
    runs = [("a", "dont_ship"), ("b", "ship"), ("c", "dont_ship"), ("d", "dont_ship"), ("d", "ship")]
    for number, (run, verdict) in enumerate(runs):
        scores = RunScores(
            created=time.time(), verdict=verdict, starts_again=False, cases={run: {}}, is_kept=run != "d"
        )
        save_scores(tmp_path, f"e{number}", run, scores, series="s")
        os.utime(*tmp_path.rglob(f"e{number}-*"), (number, number))
    assert [[*each.cases] for each in scores_since_ship(tmp_path, "s", "now", max_age_s=1000)] == [["c"]]
    assert scores_since_ship(tmp_path, "other", "now", max_age_s=1000) == []
