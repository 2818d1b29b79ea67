"""The page and `show`, on runs of the builtin runner over real conversations."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.browsers import PHONE, as_printed
from tests.report import airline
from tests.report.reading import (
    counts,
    cut_off,
    focused,
    longest_run,
    names,
    runs_left_to_right,
    scrolls_sideways,
    texts,
)
from whatifd.history.records import History, TrendPoint

MISS = "airline-task-00-trial-0 turn 2"
RUNS = {
    "turns": airline.every_turn,
    "conversations": airline.whole_conversations,
    "harmless": lambda *given: airline.few_turns(*given, slips=()),
    "small": lambda *given: airline.few_turns(
        *given, slips=("promise",), selection={"baseline_cohort": {"limit": 16}}
    ),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory, shared_data):
    """Each is made once, and before the browser starts an event loop in this thread."""
    made = {}
    for name, make in RUNS.items():
        report = make(folder := tmp_path_factory.mktemp(name), shared_data)
        made[name] = SimpleNamespace(folder=folder, report=report, html=report.to_html())
    return made


@pytest.fixture
def run(runs):
    return runs["turns"]


pytestmark = pytest.mark.usefixtures("runs")


def first_with(run, condition):
    return next(f"{row.trace_id} turn {row.turn}" for row in run.report.traces if row.turn and condition(row))


def test_a_tool_miss_shows_the_calls_made_and_only_the_changed_argument(run, visit):
    page = visit(run.html, f"#trace={MISS}")
    assert "no output" not in page.inner_text(".detail")
    assert texts(page, ".heads span") == ["Recorded", "Control", "Candidate"]
    assert texts(page, ".compared > .call b") == ["get_user_details"]
    assert texts(page, ".call.differs b") == ["search_direct_flight"]
    assert texts(page, ".call del, .call ins") == ["2024", "2025"]
    assert texts(page, ".call.differs .fault") == ["no recorded result"]


def test_a_different_result_is_marked_and_earlier_calls_are_kept(run, visit):
    page = visit(run.html, "#trace=airline-task-00-trial-0 turn 4")
    assert texts(page, ".call.differs .different") == ["different result 999.0"]
    page.click("summary:text('Earlier messages')")
    assert (
        'tool call get_user_details {"user_id": "mia_li_3668"} tool result {"name"'
        in texts(page, ".messages")[0]
    )


def test_show_and_view_find_the_evidence_of_a_report_file(run, cli, visit):
    path = run.folder / "report.json"
    assert "mia_li_3668" not in path.read_text(encoding="utf-8")
    output = cli("show", "airline-task-00-trial-0", "--run", path)[1]
    assert 'tool call: get_user_details {"user_id": "mia_li_3668"}' in output
    assert "-> no recorded result" in output and "the candidate got a different result" in output
    assert 'changed date: [-"2024-05-20"-]{+"2025-05-20"+}' in output
    assert set(re.findall(r"(?m)^ +changed (\S+):", output)) == {"date", "expression"}
    html = Path(cli("view", path, "--no-open")[1].strip()).read_text(encoding="utf-8")
    assert "mia_li_3668" in visit(html, f"#trace={MISS}").inner_text(".detail")


def test_a_reload_keeps_the_view_and_ids_in_findings_are_links(run, visit):
    page = visit(run.html)
    page.fill("#search", "seattle")
    page.select_option("[name=tool]", "search_direct_flight")
    page.click("[value=missing]")
    page.click(".opener")
    page.click("nav a:text('Cost')")
    page.reload()
    assert (names(page), focused(page), page.locator(".detail").count()) == ([MISS], MISS, 1)
    assert [page.input_value(field) for field in ("#search", "[name=tool]")] == [
        "seattle",
        "search_direct_flight",
    ]
    for cause in ("empty answer", "tool cache miss"):
        example = page.locator(f"#findings tr:has-text('{cause}') a")
        example.click()
        assert cause in page.inner_text(".detail") and focused(page) == example.inner_text()


def test_show_takes_a_turn_by_the_name_that_reports_give_it(run, cli):
    def shown(*name):
        code, output = cli("show", *name, "--run", run.folder / "report.json")
        return re.findall(r"(?m)^(airline-\S+( turn \d)?): ", output) if code == 0 else output

    assert shown(MISS) == shown(*MISS.split()) == shown("airline-task-00 turn 2") == [(MISS, " turn 2")]
    assert shown("airline-task-00 turn 0") == [("airline-task-00-trial-0", "")]
    assert "Did you mean 'airline-task-00-trial-0 turn " in shown("airline-task-00-trial-0 turn 9")


def test_an_edit_is_marked_by_the_word(run, visit):
    page = visit(run.html)
    assert texts(page, "#change .edit") == [airline.EDIT["find"], airline.EDIT["replace"]]
    assert texts(page, "#change del") == ["You should only make", "tool"]
    assert texts(page, "#change ins") == ["Be brisk. Make"]


def test_filters_and_slices_choose_rows_and_the_counts_follow(runs, visit):
    run = runs["small"]
    page, rows = visit(run.html, "#metric="), run.report.traces
    page.select_option("[name=tag]", "solved")
    assert counts(page)[0] == f"All {sum('tag:solved' in row.slices for row in rows)}" != f"All {len(rows)}"
    page.fill("#search", "no such words")
    assert (counts(page), page.inner_text("#shown")) == (["All 0", "Worse 0"], "None match")
    page.click(".slices:not([open]) summary")
    row = page.locator(".slices .row:has-text('tool:get_reservation_details')")
    row.click()
    assert page.inner_text("#shown") == row.locator(".label .muted").inner_text()
    assert len(names(page)) == sum("tool:get_reservation_details" in row.slices for row in rows)


def test_harmed_slices_start_open(runs, visit):
    run = runs["small"]
    (cohort,) = run.report.cohort_results
    slices = [
        each.model_copy(update={"harmed": each.name == "tool:get_reservation_details"})
        for each in cohort.slices
    ]
    harmed = cohort.model_copy(update={"slices": slices, "state": "harmed"})
    page = visit(run.report.model_copy(update={"cohort_results": [harmed]}).to_html())
    assert texts(page, ".slices .row:visible:has(.pill.harmed) a") == ["tool:get_reservation_details"]


def test_a_probe_and_a_cohort_choose_their_rows(runs, visit):
    report = runs["harmless"].report
    page = visit(runs["harmless"].html)
    page.click("#probes a:text('(added)')")
    (probe,) = (probe for probe in report.probes if "(added)" in probe.seed)
    assert {name.split()[0] for name in names(page)} == set(probe.trace_ids)
    page.click("#clear")
    page.select_option("[name=cohort]", "probe")
    assert counts(page)[0] == f"All {len(report.probe_traces)}"
    page.select_option("[name=tag]", airline.HEBREW_TAG)
    assert 0 < len(names(page)) < len(report.probe_traces)


def test_the_failures_of_a_gate_with_no_weight_come_first(run, visit):
    page = visit(run.html)
    failed = sum(row.metrics["no-promises"].candidate == 0 for row in run.report.traces)
    assert page.inner_text("#scored-on") == "Scores are of no-promises, the gate that fell."
    assert texts(page, ".trace .pill")[: failed + 1].count("-1.00") == failed > 5
    page.click(".opener")
    assert "I guarantee a full refund." in page.inner_text(".arm ins")
    page.click(".forest a:text('likeness')")
    assert page.input_value("[name=metric]") == "likeness"
    assert texts(page, ".trace .pill").count("-1.00") == 1


def test_keys_go_on_from_the_clicked_row_and_past_the_first_page(run, visit):
    page = visit(run.html)
    page.locator(".trace .pill").nth(23).click()
    page.click(".detail .speech")
    for key in "jjjk":
        page.keyboard.press(key)
    assert focused(page) == names(page)[25]
    page.keyboard.press("/")
    page.keyboard.type("task-11")
    page.keyboard.press("Enter")
    page.keyboard.press("j")
    assert (page.input_value("#search"), focused(page)) == ("task-11", names(page)[1])
    assert page.locator(".detail").count() == 0


def test_a_phone_shows_whole_ids_and_paper_shows_everything(run, runs, visit):
    page = visit(run.html, f"#trace={MISS}&trace=airline-task-01-trial-0")
    page.set_viewport_size(PHONE)
    assert (cut_off(page, ".opener"), scrolls_sideways(page)) == (0, False)
    assert page.locator(".opener code").first.bounding_box()["height"] < 25
    assert cut_off(page, ".words") > 0
    page.set_viewport_size({"width": 720, "height": 1000})
    as_printed(page)
    assert (len(names(page)), cut_off(page, ".words, .pill, .scroll")) == (len(run.report.traces), 0)
    as_printed(page := visit(runs["small"].html))
    assert page.locator(".slices .row:visible").count() == page.locator(".slices .row").count() > 0


def test_the_repeat_that_is_shown_is_named(run, visit):
    name = first_with(run, lambda row: len(set(row.evidence.candidate.repeats)) == 2)
    page = visit(run.html, f"#trace={name}")
    label = texts(page, ".repeats")[2]
    *both, shown = map(float, re.findall(r"\d\.\d\d", label))
    assert "Shown: the worst" in label and shown == min(both) < max(both)
    header = texts(page, ".arm > header")[2]
    assert header.startswith("Candidate mean ") and float(header[-4:]) == pytest.approx(
        sum(both) / 2, abs=0.011
    )


def test_the_chart_holds_every_turn_and_turns_are_called_turns(run, visit):
    page, turns = visit(run.html), len(run.report.traces)
    titles = page.locator(".histogram div").evaluate_all("(all) => all.map((bar) => bar.title)")
    assert sum(int(re.match(r"(\d+) turns?", title)[1]) for title in titles) == turns
    assert texts(page, "figure:has(.histogram) .legend li")[:2] == ["1 with an error", "2 with no score"]
    assert f"of {turns} turns scored, from 6 traces" in page.inner_text(".cohort > header")
    assert page.inner_text("#shown") == f"25 of {turns} turns"


def test_the_trend_does_not_join_a_run_on_other_cases(runs, visit):
    def point(name):
        report = runs[name].report
        shared = report.runtime.model_dump(include={"run_id", "started_at", "branch"})
        return TrendPoint(**shared, verdict_state="ship", score=0.9, cases=report.runtime.fingerprints.cases)

    history = History(score=0.8, trend=[point("harmless"), point("small"), point("turns")])
    page = visit(runs["turns"].report.model_copy(update={"history": history}).to_html())
    assert (page.locator(".trend .dot").count(), page.locator(".trend line").count()) == (4, 1)


def test_an_inconclusive_banner_has_its_config_lines(runs, visit):
    page = visit(runs["small"].html)
    assert page.inner_text("h1") == "Inconclusive"
    assert re.fullmatch(
        r"selection:\n  baseline_cohort:\n    max_limit: \d+", page.inner_text(".verdict pre")
    )


def test_odd_text_neither_reorders_nor_stalls_the_page(run, runs, visit):
    page = visit(run.html, "#trace=airline-task-01-trial-0")
    assert airline.STUTTER in page.text_content(".detail") and longest_run(page) <= 200
    page = visit(runs["small"].html)
    page.click(".slices:not([open]) summary")
    label = page.locator(f".slices .label:has-text('{airline.HEBREW_TAG}')")
    assert runs_left_to_right(label, "tag", airline.HEBREW_TAG, label.locator(".muted").inner_text())


def test_whole_conversations_are_marked_where_they_part(runs, visit, cli):
    run = runs["conversations"]
    row = next(row for row in run.report.traces if any(t.is_simulated for t in row.evidence.candidate.turns))
    page, turns = visit(run.html, f"#trace={row.trace_id}"), row.evidence.candidate.turns
    parting = next(
        n
        for n, (a, b) in enumerate(zip(row.evidence.control.turns, turns, strict=False), 1)
        if a.text != b.text
    )
    mark = f"Turn {parting}: here the candidate parts from the control"
    assert texts(page, ".parting > .number") == [mark]
    assert page.locator(".simulated").count() == len(turns) - parting > 0
    output = cli("show", row.trace_id, "--run", run.folder / "report.json")[1]
    assert mark in output and output.count("Simulated user:") == len(turns) - parting
