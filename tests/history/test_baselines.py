import json

import pytest

from tests.history.simulated import Project, run_id, severities
from whatifd import WhatifdError
from whatifd.history.pins import pin, unpin
from whatifd.verdict.outcome import Missing


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_the_first_run_says_so_and_becomes_the_baseline(project):
    first = project.run(0.85)
    assert severities(first)["no_baseline"] == "info"
    assert project.baseline() == run_id(first)


@pytest.mark.parametrize(
    ("scores", "control", "verdict", "becomes_first"),
    [
        ([0.9] * 10, [0.9] * 10, "inconclusive", True),
        ([0.9] * 3, [0.9] * 3, "inconclusive", False),
        (0.2, 0.9, "dont_ship", False),
    ],
)
def test_only_dont_ship_or_a_floor_breach_keeps_a_run_from_being_first(
    project, scores, control, verdict, becomes_first
):
    report = project.run(scores, control=control)
    assert report.verdict_state == verdict
    assert (project.baseline() == run_id(report)) == becomes_first


def test_a_run_that_did_not_ship_or_finish_never_replaces_the_baseline(project):
    first = project.run(0.9)
    assert project.run(0.5).verdict_state == "dont_ship"
    assert project.run([0.9] * 36 + [0] * 4).verdict_state == "inconclusive"
    stopped = project.run(0.9, complete=False)
    assert project.baseline() == run_id(first)
    with pytest.raises(WhatifdError, match="stopped early"):
        pin(project.config.folder, project.config.experiment, run_id(stopped))


def test_a_branch_uses_its_own_runs_then_main_and_never_another(project):
    other = project.run(0.9, branch="other")
    assert project.baseline("feature") is project.baseline("main") is None
    main = project.run(0.9)
    feature = project.run(0.9, branch="feature")
    assert (feature.history.baseline_source, feature.history.comparison.before) == (
        "fallback_branch",
        run_id(main),
    )
    project.run(1)
    assert project.baseline("feature") == run_id(feature)
    assert project.baseline("other") == run_id(other)


def test_main_moving_ahead_is_not_a_branchs_decay(project):
    project.run(0.7)
    project.run(0.7, branch="feature")
    project.run(0.95)
    assert project.run(0.7, branch="feature").verdict_state == "ship"


def test_the_fallback_and_branch_awareness_can_be_set(tmp_path):
    trunk = run_id(Project(tmp_path).run(0.9, branch="trunk"))
    assert Project(tmp_path).baseline("feature") is None
    assert Project(tmp_path, "history.fallback_baseline=trunk").baseline("feature") == trunk
    assert Project(tmp_path, "history.branch_aware=false").baseline("feature") == trunk


def test_another_experiment_is_never_the_baseline(tmp_path):
    theirs = run_id(Project(tmp_path, name="refunds").run(0.9))
    ours = Project(tmp_path, name="search")
    assert ours.baseline() is None
    with pytest.raises(WhatifdError, match="a run of refunds"):
        pin(ours.config.folder, ours.config.experiment, theirs)


def test_another_golden_set_gives_no_verdict(project):
    project.run(0.9)
    report = project.run({f"other-{n}": 0.9 for n in range(40)})
    assert report.verdict_state == "inconclusive"
    assert severities(report)["no_shared_cases"] == "blocks_all"


def test_a_pin_holds_on_every_branch_until_it_is_released(project):
    pinned = run_id(project.run(0.9, branch="release"))
    pin(project.config.folder, project.config.experiment, pinned[-6:])
    later = run_id(project.run(0.9))
    assert project.baseline("main") == project.baseline("anything") == pinned
    unpin(project.config.folder, project.config.experiment)
    assert project.baseline("main") == later


def test_a_missing_pin_is_an_error(tmp_path, project):
    first = run_id(project.run(0.9))
    with pytest.raises(WhatifdError, match="has no pin"):
        Project(tmp_path, "history.strategy=pinned").baseline()
    pin(project.config.folder, project.config.experiment, first)
    (tmp_path / ".whatifd/runs" / f"{first}.json").unlink()
    with pytest.raises(WhatifdError, match=f"pinned run {first} is not in"):
        project.baseline()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-20], "is damaged"),
        (lambda text: "<<<<<<< HEAD\n" + text, "is damaged"),
        (lambda text: text.replace("[0.9]", "[9]"), "is damaged"),
        (lambda text: text.replace('"schema_version": 1', '"schema_version": 2'), "later whatifd"),
    ],
)
def test_a_damaged_record_is_not_passed_over(tmp_path, project, damage, message):
    project.run(0.9)
    path = tmp_path / ".whatifd/runs" / f"{run_id(project.run(0.9))}.json"
    path.write_text(damage(path.read_text()))
    with pytest.raises(WhatifdError, match=message):
        project.baseline()


def test_a_record_survives_a_formatter_and_windows_line_ends(tmp_path, project):
    first = run_id(project.run(0.9))
    path = tmp_path / ".whatifd/runs" / f"{first}.json"
    text = json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert project.run(0.9).history.comparison.before == first


def test_errors_stay_in_the_score_and_equal_flakiness_is_no_harm(project):
    first = project.run([Missing.ERROR] * 20 + [1] * 180)
    assert first.history.score == 0.9
    assert project.run([1] * 180 + [Missing.ERROR] * 20).verdict_state == "ship"


def test_scores_of_another_judge_are_never_compared(project):
    first = run_id(project.run(0.5))
    for changed in ({"judge": "1"}, {"rubric": "1"}):
        report = project.run(0.9, **changed)
        assert report.verdict_state == "inconclusive"
        assert severities(report)["judge_changed"] == "blocks_all"
        assert report.history.comparison.suite is report.cohort_results[0].mean_delta is None
        assert report.history.trend == []
    assert project.baseline() == first


@pytest.mark.parametrize("aspect", ["agent", "model", "cases", "data"])
def test_a_comparison_names_what_changed(project, aspect):
    project.run(0.9)
    changes = project.run(0.9, **{aspect: "1"}).history.comparison.changes
    assert changes == dict.fromkeys(["agent", "model", "cases", "judge", "data"], "same") | {
        aspect: "changed"
    }


def test_the_commands_list_pin_and_show(cli, project):
    first, second = run_id(project.run(0.85)), run_id(project.run(0.82, model="1"))
    on_main = {"CI_COMMIT_BRANCH": "main"}
    assert second in cli("baseline", "show", env=on_main).stdout
    assert cli("baseline", "pin", first).returncode == 0
    assert json.loads(cli("baseline", "show", "--json").stdout)["run_id"] == first
    _, _, first_row, second_row, trend = cli("runs").stdout.splitlines()
    assert first_row.split()[:6] == [first, "main", "-", "Ship", "40", "0.850"]
    assert first_row.endswith("pinned")
    assert second_row.split()[5:8] == ["0.820", "-3.5%", "model"]
    assert "0.85 to 0.82" in trend
    assert first in cli("baseline", "unpin").stdout
    assert second in cli("baseline", "pin", env=on_main).stdout
    assert [run["run_id"] for run in json.loads(cli("runs", "--json", "-n", 1).stdout)] == [second]
    assert cli("baseline", "pin", "no-such-run").returncode == 2


def test_a_branch_name_stays_text(cli, project):
    project.run(0.9, branch="\x1b[2J\n::error::x")
    listing = cli("runs").stdout
    assert r"\x1b[2J ::error::x" in listing
    assert "\n::" not in listing
