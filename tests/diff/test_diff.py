import json
from itertools import permutations

import pytest

from tests.history.simulated import Project, run_id, severities
from whatifd import Report, Scores, Trace, WhatifdError, run_pipeline
from whatifd.diff.run import run_diff
from whatifd.history.render import markdown_lines, terminal_lines
from whatifd.verdict.outcome import Missing


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def diff(tmp_path):
    """Each side is a list of scores, a dict of them, or a file's text."""

    def run(before, after, *settings, suffix="csv", **options):
        paths = [tmp_path / f"{name}.{suffix}" for name in ("before", "after")]
        for path, side in zip(paths, (before, after), strict=True):
            path.write_text(side if isinstance(side, str) else table(side), encoding="utf-8")
        return run_diff(*map(str, paths), Project(tmp_path, *settings).config, **options)

    return run


def table(scores):
    items = scores.items() if isinstance(scores, dict) else enumerate(scores)
    return "item_id,score\n" + "".join(f"{item},{score}\n" for item, score in items)


@pytest.mark.parametrize(
    ("after", "status", "relative", "code"),
    [(0.82, "clean", -0.0353, 0), (0.802, "warning", -0.0565, 0), (0.71, "critical", -0.1647, 1)],
)
def test_the_command_gives_a_status_a_verdict_and_json(cli, tmp_path, after, status, relative, code):
    (tmp_path / "a.csv").write_text(table([0.85] * 40))
    (tmp_path / "b.csv").write_text(table([after] * 40))
    result = cli("diff", "a.csv", "b.csv", "--output-json", "out.json")
    comparison = Report.load(tmp_path / "out.json").history.comparison
    assert result.returncode == code
    assert status in result.stdout
    for move in (comparison.suite, comparison.cases[0]):
        assert (move.status, move.delta) == (status, pytest.approx(after - 0.85))
        assert move.relative == pytest.approx(relative, abs=1e-4)


def test_a_report_does_not_overwrite_an_input(cli, tmp_path):
    (tmp_path / "a.csv").write_text(table([1] * 40))
    assert cli("diff", "a.csv", "a.csv", "--output-csv", "a.csv").returncode == 2
    assert (tmp_path / "a.csv").read_text() == table([1] * 40)


def test_no_two_real_trials_are_dont_ship(diff, shared_data):
    header, *rows = (shared_data / "scores/tau1_airline_gpt-4o_4trials.csv").read_text().splitlines()
    trials = ["\n".join([header, *(row for row in rows if row.split(",")[2] == n)]) for n in "0123"]
    for before, after in permutations(trials, 2):
        report = diff(before, after)
        assert report.verdict_state != "dont_ship"
        assert report.history.comparison.suite.within_noise
        assert report.cohort_results[0].clusters == len({row.split(",")[4] for row in rows})


def test_a_drop_at_a_threshold_is_not_over_it(diff):
    assert diff([1] * 40, [0.95] * 40).history.comparison.suite.status == "clean"
    assert diff([1] * 40, [0.85] * 40).history.comparison.suite.status == "warning"
    assert diff([1] * 40, [0.95] * 40, "history.tolerance=0.01").history.comparison.suite.status == "warning"


def test_a_critical_drop_cannot_ship_though_it_is_small_and_within_noise(diff):
    report = diff([0.2] * 40, [0.16] * 40)
    assert report.cohort_results[0].state == "passes"
    assert (report.verdict_state, severities(report)["critical_drop"]) == ("inconclusive", "blocks_ship")
    assert "critical, within noise" in "\n".join(terminal_lines(report.history))


def test_cases_are_paired_by_id_and_new_ones_stay_out_of_the_suite(diff):
    before = {f"c{n}": 0.5 + n / 100 for n in range(40)}
    after = dict(reversed(before.items())) | {f"new{n}": 0 for n in range(20)}
    report = diff(before | {"gone": 1}, after)
    comparison = report.history.comparison
    assert (report.verdict_state, comparison.suite.delta, comparison.suite.count) == ("ship", 0, 40)
    assert {case.delta for case in comparison.cases} == {0}
    assert (len(comparison.new_cases), comparison.removed_cases) == (20, ["gone"])
    assert comparison.changes["cases"] == "changed"
    included = diff(before, after, "history.exclude_new_test_cases=false")
    assert included.history.comparison.suite.relative == pytest.approx(-1 / 3)
    assert included.verdict_state == "inconclusive"


@pytest.mark.parametrize("after", [[1] * 40, [1] * 70 + [""] * 30, [1] * 70 + ["NaN"] * 30, {"x": 1}])
def test_lost_cases_cannot_ship(diff, after):
    assert diff([1] * 100, after).verdict_state == "inconclusive"


def test_trials_are_repeats_and_clusters_are_units(diff):
    rows = [f"{item},{trial},{trial % 2},{item // 10}" for item in range(40) for trial in range(4)]
    grouped = "item_id,trial,score,cluster\n" + "\n".join(rows)
    cohort = diff(grouped, [0.5] * 40).cohort_results[0]
    assert (cohort.scored, cohort.clusters, cohort.mean_delta) == (40, 4, 0)
    assert diff(grouped, grouped, "decision.cluster_key=none").cohort_results[0].clusters == 40


@pytest.mark.parametrize(
    ("text", "suffix"),
    [
        ("\ufeffNightly scores\r\n\r\nItem ID;Score\r\n1;0,5\r\n 2 ;1\r\n;\r\n", "csv"),
        ("```\nitem_id\tscore\n1.0\t50%\n2\tTRUE\n```\n", "tsv"),
        ('{"item_id": 1, "score": 0.5}\n{"item_id": "2", "score": true}\n', "jsonl"),
        ('[{"item_id": 1.0, "score": 0.5}, {"item_id": 2, "score": 1}]', "json"),
    ],
)
def test_tables_are_read_as_they_are_saved(diff, text, suffix):
    cases = diff(text, text, suffix=suffix).history.comparison.cases
    assert {case.trace_id: case.after for case in cases} == {"1": 0.5, "2": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item_id,score\na,7\n", r"after.csv:2: the score 7 is outside 0..1.*--range"),
        ("item_id,score\na,great\n", "after.csv:2: score should be a number"),
        ("item_id,score\na,1\na,0\n", "after.csv:3: an earlier row has the same item_id"),
        ("item_id,trial,score,cluster\na,1,1,x\na,2,1,y\n", "another cluster"),
        ("id,value\na,1\n", "needs an item_id and a score"),
        ("item_id,score\n", "has no rows"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(diff, text, message):
    with pytest.raises(WhatifdError, match=message):
        diff([1], text)


def test_scores_are_mapped_from_their_range(diff):
    suite = diff([5] * 40, [4] * 40, scale=(1, 5)).history.comparison.suite
    assert (suite.before, suite.after) == (1, 0.75)


def test_ids_stay_text(diff):
    name = "<img src=x>|@here"
    markdown = "\n".join(markdown_lines(diff({name: 1}, {name: 0}).history))
    assert r"`<img src=x>\|@here`" in markdown


def test_a_run_id_a_record_and_a_report_give_the_same_answer(tmp_path, project):
    first, second = project.run(0.9), project.run([0.9] * 25 + [Missing.ERROR] * 15, agent="1")
    record = tmp_path / ".whatifd/runs" / f"{run_id(second)}.json"
    (tmp_path / "report.json").write_text(second.to_json())
    (tmp_path / "scores.csv").write_text(table({f"case-{n}": 0.9 for n in range(40)}))
    for before in (run_id(first), str(tmp_path / "scores.csv")):
        for after in (run_id(second)[-6:], str(record), str(tmp_path / "report.json")):
            report = run_diff(before, after, project.config)
            assert report.verdict_state == "dont_ship"
            assert report.history.comparison.suite.after == 0.9 * 25 / 40
    assert (
        run_diff(run_id(first), run_id(second), project.config).history.comparison.changes["agent"]
        == "changed"
    )
    with pytest.raises(WhatifdError, match="neither a file nor a run"):
        run_diff("missing", run_id(first), project.config)


def test_a_reports_errors_count_against_it(tmp_path, project):
    traces = [Trace(trace_id=str(n), input="q", output="a") for n in range(40)]
    for name, crashes in (("a", 0), ("b", 15)):

        def scores(trace, crashes=crashes):
            if int(trace.trace_id) < crashes:
                raise RuntimeError
            return Scores(control=1, candidate=1)

        (tmp_path / f"{name}.json").write_text(run_pipeline(traces, scores).to_json())
    assert (
        run_diff(str(tmp_path / "a.json"), str(tmp_path / "b.json"), project.config).verdict_state
        == "dont_ship"
    )


@pytest.mark.parametrize("score", [0.2, 1])
def test_runs_of_different_judges_are_inconclusive(project, score):
    report = run_diff(run_id(project.run(0.6)), run_id(project.run(score, rubric="1")), project.config)
    assert report.verdict_state == "inconclusive"
    assert "another judge" in report.summary
    assert {trace.delta for trace in report.traces} == {None}


def test_a_stopped_run_cannot_ship(project):
    report = run_diff(run_id(project.run(0.9)), run_id(project.run(0.9, complete=False)), project.config)
    assert (report.verdict_state, severities(report)["run_incomplete"]) == ("inconclusive", "blocks_ship")


def inspect_log(path, *, wrong=0, crashed=0, model="mockllm/one", scorer="match"):
    from inspect_ai import log
    from inspect_ai.scorer import Score

    def sample(number, epoch):
        common = {"id": number, "epoch": epoch, "input": f"Question {number}", "target": "yes"}
        if number >= 40 - crashed:
            return log.EvalSample(**common, error=log.EvalError(message="", traceback="", traceback_ansi=""))
        scores = {scorer: Score(value="I" if number < wrong else "C"), "style": Score(value={"tone": 0.5})}
        return log.EvalSample(**common, scores=scores)

    spec = log.EvalSpec(
        created="2027-01-01T00:00:00+00:00",
        task="quiz",
        dataset=log.EvalDataset(),
        model=model,
        config=log.EvalConfig(),
        scorers=[{"name": scorer}, {"name": "style"}],
    )
    samples = [sample(number, epoch) for number in range(40) for epoch in (1, 2)]
    log.write_eval_log(log.EvalLog(status="success", eval=spec, samples=samples), path)
    return str(path)


@pytest.mark.parametrize("suffix", ["eval", "json"])
def test_inspect_logs_are_compared_by_sample_and_scorer(tmp_path, project, suffix):
    before = inspect_log(tmp_path / f"a.{suffix}")
    report = run_diff(
        before, inspect_log(tmp_path / f"b.{suffix}", wrong=20, model="mockllm/two"), project.config
    )
    comparison = report.history.comparison
    assert report.verdict_state == "dont_ship"
    assert {metric.name: metric.delta for metric in comparison.metrics} == {"match": -0.5, "style.tone": 0}
    assert comparison.suite.delta == -0.25
    assert [aspect for aspect, found in comparison.changes.items() if found == "changed"] == ["model"]
    crashing = inspect_log(tmp_path / f"c.{suffix}", crashed=15)
    assert run_diff(before, crashing, project.config).verdict_state == "dont_ship"


def test_a_model_that_grades_itself_is_another_judge(tmp_path, project):
    logs = [inspect_log(tmp_path / f"{m}.eval", model=f"mockllm/{m}", scorer="model_graded_qa") for m in "ab"]
    assert severities(run_diff(*logs, project.config))["judge_changed"] == "blocks_all"


def test_a_real_inspect_log_is_read(shared_data, project):
    path = shared_data / "traces/inspect/everyeval_pubmedqa.json"
    grades = {str(s["id"]): s["scores"]["choice"]["value"] for s in json.loads(path.read_text())["samples"]}
    cases = run_diff(str(path), str(path), project.config).history.comparison.cases
    assert {case.trace_id: "IC"[int(case.after)] for case in cases} == grades
