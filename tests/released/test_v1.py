"""All that whatifd 1.0.0 wrote opens whole. `v1/write.py` made the project."""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from whatifd import Report

PROJECT = Path(__file__).parent / "v1" / "project"
SHIPPED, HARMED = sorted(path.stem for path in PROJECT.glob("dot-whatifd/evidence/*.json"))
IDS = [f"order-{number:02}" for number in range(30)]
ANSWER = "Thank you for asking. Your order {} is shipped, and arrives this week."


@pytest.fixture(autouse=True)
def home(tmp_path):
    """A copy of the project, whose store was written a minute ago, since its entries expire."""
    shutil.copytree(PROJECT, tmp_path, dirs_exist_ok=True)
    home = (tmp_path / "dot-whatifd").rename(tmp_path / ".whatifd")
    (home / "dot-gitignore").rename(home / ".gitignore")
    with closing(sqlite3.connect(home / "store.sqlite")) as store, store:
        (newest,) = store.execute("SELECT max(created) FROM entries").fetchone()
        shift = [time.time() - 60 - newest]
        store.execute("UPDATE entries SET created = created + ?", shift)
        store.execute("UPDATE runs SET started = started + ?", shift)
    return home


@pytest.fixture
def said(whatifd):
    def run(*arguments, code=0):
        done = whatifd(*arguments)
        assert done.returncode == code, done.stdout + done.stderr
        return " ".join(done.stdout.split())

    return run


def holds(whole, part):
    """Whether `whole` has all of `part`. A later version may add keys."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_the_store_is_whole(said):
    assert said("cache", "verify") == "All 152 entries are whole. All 2 kept runs are whole."
    stats = said("cache", "stats")
    assert all(row in stats for row in ("replay 101 ", "score 48 ", "traces 3 "))


@pytest.mark.parametrize(
    "name", ["ship.json", "dont-ship.json", "diff.json", f".whatifd/evidence/{HARMED}.json"]
)
def test_a_report_loads_with_every_value(tmp_path, name):
    loaded = json.loads(Report.load(tmp_path / name).to_json())
    assert holds(loaded, json.loads((tmp_path / name).read_bytes()))
    assert sorted(trace["trace_id"] for trace in loaded["traces"]) == IDS


def test_show_and_view_give_the_evidence(said):
    shown = said("show", "order-01", "--run", HARMED)
    for part in ("Where is order 1", "town: Zürich", ANSWER.format(1), "I cannot find order 1.", "lookup"):
        assert part in shown
    page = Path(said("view", SHIPPED, "--no-open")).read_text(encoding="utf-8")
    assert all(ANSWER.format(number) in page for number in range(30))


def test_the_run_records_and_the_pin_are_read(said):
    runs = [(run["run_id"], run["verdict_state"], run["score"]) for run in json.loads(said("runs", "--json"))]
    assert runs == [(SHIPPED, "ship", 1), (HARMED, "dont_ship", pytest.approx(11 / 29))]
    assert f"pinned run: {SHIPPED} (Ship, score 1.000, 30 cases)" in said("baseline", "show")


@pytest.mark.parametrize("pair", [(SHIPPED, HARMED), ("ship.json", "dont-ship.json")])
def test_diff_compares_records_and_reports(said, tmp_path, pair):
    said("diff", *pair, "--output-json=new.json", code=1)
    deltas = {trace.trace_id: trace.delta for trace in Report.load(tmp_path / "new.json").traces}
    assert deltas == {name: -(number % 5 < 3) for number, name in enumerate(IDS)} | {"order-04": None}


def test_comment_reads_each_kind_of_report(said):
    for name, parts in {
        "dont-ship.json": ("Don't Ship: `shop`", "-0.621", "`order-00`"),
        "diff.json": ("Don't Ship: `shop-diff`", "-0.621", SHIPPED),
        "impact.json": ("Impact on `shop`: high", "30 high", "called the removed tool lookup"),
    }.items():
        comment = said("comment", name)
        assert [part for part in parts if part not in comment] == []


def test_impact_compares_with_the_recorded_manifest(said, tmp_path):
    """The traces hold no tool definitions, so only the recorded manifest knows the old schema."""
    manifest = json.loads((tmp_path / "agent.json").read_bytes())
    manifest["tools"][0]["function"]["parameters"]["properties"]["note"] = {"type": "string"}
    (tmp_path / "agent.json").write_text(json.dumps(manifest), encoding="utf-8")
    said("impact", "--candidate=agent.json", "--output-json=new.json")
    report = json.loads((tmp_path / "new.json").read_bytes())
    assert report["traces_read"] == 30
    assert [(change["name"], "note" in change["summary"]) for change in report["changes"]] == [
        ("lookup", True)
    ]


def test_the_native_traces_are_read_whole(whatifd, tmp_path):
    again = [json.loads(line) for line in whatifd("traces", "--jsonl").stdout.splitlines()]
    assert holds(again, [json.loads(line) for line in (tmp_path / "traces.jsonl").read_bytes().splitlines()])


def test_a_new_run_uses_the_pin_and_the_judge_check_but_no_stored_result(said, tmp_path):
    said("fork", "--output-json=new.json")
    report = Report.load(tmp_path / "new.json")
    history = report.history
    assert (history.baseline_source, history.comparison.before) == ("pinned", SHIPPED)
    assert (history.comparison.suite.count, history.comparison.suite.delta) == (30, 0)
    assert "of 30 empty answers" in report.methodology.judge.planted_damage
    assert (report.cache_summary.replay_hits, report.cache_summary.score_hits) == (0, 0)


def test_the_interrupted_run_is_resumed_with_its_own_traces(said, tmp_path):
    (tmp_path / "traces.jsonl").write_text('{"trace_id": "other", "input": "Where is 1"}', encoding="utf-8")
    said("fork", "--resume", "--set", "change.system_prompt=Be brief.", "--output-json=new.json")
    traces = Report.load(tmp_path / "new.json").traces
    assert sorted((trace.trace_id, trace.candidate) for trace in traces) == [(name, 1) for name in IDS]
