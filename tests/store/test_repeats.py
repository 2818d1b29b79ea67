"""Which earlier runs are remembered."""

import time

from whatifd.store.repeats import RunScores, earlier_scores, save_scores


def test_harm_outlasts_twenty_later_runs_and_so_does_starting_again(tmp_path):
    for number in range(30):
        scores = RunScores(
            created=time.time() - 100 + number,
            verdict="dont_ship" if number == 0 else "inconclusive",
            by_probe=number == 1,
            starts_again=number == 2,
            cases={str(number): {}},
        )
        save_scores(tmp_path, "e", str(number), scores)
    kept = [int(*scores.cases) for scores in earlier_scores(tmp_path, "e", "now", max_age_s=1000)]
    assert kept == [*range(29, 9, -1), 2, 1, 0]
