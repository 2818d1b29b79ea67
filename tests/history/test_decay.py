import csv

import numpy as np
import pytest

from tests.history.simulated import Project, run_id, severities
from whatifd.config.history import HistoryConfig
from whatifd.history.decay import decay_of, fell
from whatifd.history.drift import ScoreSet
from whatifd.history.pins import pin, unpin
from whatifd.history.records import CaseScores
from whatifd.history.render import markdown_lines

STEPS = [0.96**step for step in range(6)]


def noisy(rng, mean, cases=200):
    return rng.normal(mean, 0.1, cases).clip(0, 1)


def test_a_small_drop_is_clean_and_a_large_one_is_critical_against_the_first(tmp_path):
    project = Project(tmp_path)
    first, second, third = (project.run(score) for score in (0.85, 0.82, 0.71))
    assert (second.verdict_state, second.history.comparison.suite.status) == ("ship", "clean")
    decay = third.history.decay
    assert (decay.best_run_id, decay.status, decay.flagged) == (run_id(first), "critical", True)
    assert third.verdict_state == "dont_ship"
    assert "0.850 to 0.710 (-16.5%), critical" in "\n".join(markdown_lines(third.history))


@pytest.mark.parametrize("seed", range(5))
def test_five_drops_of_four_percent_are_flagged(tmp_path, seed):
    project, rng = Project(tmp_path), np.random.default_rng(seed)
    *_, last = (project.run(noisy(rng, 0.85 * step)) for step in STEPS)
    assert last.history.decay.flagged
    assert last.verdict_state != "ship"


def test_decay_warns_then_blocks_and_a_pin_accepts_the_level(tmp_path):
    project = Project(tmp_path)
    reports = [project.run(step) for step in STEPS[:5]]
    assert [report.history.comparison.suite.status for report in reports[1:]] == ["clean"] * 4
    assert [severities(report).get("slow_decay") for report in reports] == [
        None,
        None,
        "degrades_trust",
        "degrades_trust",
        "blocks_ship",
    ]
    pin(project.config.folder, project.config.experiment, run_id(reports[-1]))
    assert project.run(STEPS[4]).verdict_state == "ship"
    unpin(project.config.folder, project.config.experiment)
    after = project.run(STEPS[5])
    assert after.verdict_state == "ship"
    assert "slow_decay" not in severities(after)


def test_decay_is_found_while_the_golden_set_grows(tmp_path):
    project = Project(tmp_path)
    *_, last = (project.run([step] * (40 + n), cases=str(n)) for n, step in enumerate(STEPS[:5]))
    assert (last.history.decay.count, severities(last)["slow_decay"]) == (40, "blocks_ship")


def test_with_its_own_control_a_run_is_blocked_only_if_it_adds_to_the_drop(tmp_path):
    project = Project(tmp_path, "control.mode=replay")
    for before, after in zip([1, *STEPS[:3]], STEPS[:4], strict=True):
        assert project.run(after, control=before).verdict_state == "ship"
    harmful = project.run(STEPS[4], control=STEPS[3])
    assert (harmful.verdict_state, severities(harmful)["slow_decay"]) == ("inconclusive", "blocks_ship")
    harmless = project.run(0.6, control=0.6)
    assert harmless.verdict_state == "ship"
    assert severities(harmless)["critical_drop"] == severities(harmless)["slow_decay"] == "info"


def test_a_new_judge_does_not_block_a_run_with_its_own_control(tmp_path):
    project = Project(tmp_path, "control.mode=replay")
    project.run(0.9, control=0.9)
    report = project.run(0.6, control=0.6, judge="1")
    assert (report.verdict_state, report.history.comparison.suite) == ("ship", None)


def test_at_most_five_percent_of_unchanged_histories_are_flagged():
    """With no tolerance, only the allowance for luck holds the rate down."""
    rng, config = np.random.default_rng(0), HistoryConfig(tolerance=0)

    def side(scores):
        cases = {(str(n), 0, None): CaseScores(trace_id=str(n), scores=(s,)) for n, s in enumerate(scores)}
        return ScoreSet(name="run", cases=cases)

    flagged = 0
    for _ in range(100):
        runs = np.array([noisy(rng, 0.85) for _ in range(20)])
        sides = [side(run) for run in runs.tolist()]
        flagged += any(
            decay_of(
                [sides[runs[:n].mean(axis=1).argmax()]], sides[n], config, comparisons=n, error=0.05
            ).flagged
            for n in range(1, 20)
        )
    assert flagged <= 5


def test_the_sign_test_keeps_its_level_on_every_pattern_of_signs():
    sizes = [1, 1, 1, 1, 1, 1, 0.5, 0.5, 0.2, 0.1]
    patterns = [[size if bits >> n & 1 else -size for n, size in enumerate(sizes)] for bits in range(1024)]
    assert 0 < np.mean([fell(enumerate(deltas), 0.05) for deltas in patterns]) <= 0.05
    assert not fell([("one session", -0.5)] * 100, 0.05)


def test_a_lucky_baseline_does_not_condemn_an_unchanged_agent(tmp_path, shared_data):
    """Only lucky runs of a noisy suite pass, so the last passing run climbs above the agent's true level."""
    with (shared_data / "scores/tau1_airline_gpt-4o_4trials.csv").open() as file:
        rows = sorted(csv.DictReader(file), key=lambda row: int(row["item_id"]))
    chances = np.array([float(row["score"]) for row in rows]).reshape(50, 4).mean(axis=1)
    rng, reports = np.random.default_rng(0), []
    for history in range(15):
        project = Project(tmp_path / str(history))
        reports += [project.run(rng.random(50) < chances) for _ in range(20)]
    assert np.mean([report.verdict_state == "dont_ship" for report in reports]) <= 0.05
    assert any("lucky_baseline" in severities(report) for report in reports)


def test_a_real_drop_is_still_dont_ship_after_many_failed_runs(tmp_path):
    project = Project(tmp_path)
    project.run(0.9)
    assert {project.run(0.6).verdict_state for _ in range(10)} == {"dont_ship"}


def test_a_suite_score_counts_each_trace_once_and_an_answer_as_half_of_its_turn():
    steps = [CaseScores(trace_id="long", turn=0, step=n, scores=(float(n < 21),)) for n in range(22)]
    cases = [*steps, CaseScores(trace_id="short", turn=0, step=0, scores=(1.0,))]
    assert ScoreSet(name="run", cases={case.key: case for case in cases}).score() == 0.75
