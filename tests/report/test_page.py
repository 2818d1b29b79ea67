"""The HTML report in a browser, on made-up traces."""

import pytest

from tests.browsers import FIREFOX, PHONE, as_printed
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
from tests.report.samples import full_report, talk, with_candidate, with_everything
from whatifd import Trace, run_pipeline
from whatifd.report.data import CallEvidence
from whatifd.report.privacy import apply_profile
from whatifd.verdict.records import Finding

MARKUP = "</script><!--<img src=x onerror=window.ran=1><script>window.ran=1</script>\"'{{7*7}}"


def test_the_table_sorts_filters_and_searches_all_its_traces(visit):
    page = visit(full_report(size=1000).to_html())
    assert names(page)[0] == "t400"
    assert page.inner_text("#shown") == "25 of 1,000 traces"
    page.click("#more")
    assert len(names(page)) == 125
    page.click("[data-key=name]")
    assert names(page)[:3] == ["t0", "t1", "t2"]
    page.click("[data-key=name]")
    page.click("[value=worse]")
    assert (names(page)[0], page.inner_text("#shown")) == ("t399", "25 of 400 traces")
    page.fill("#search", "VOUCHER 123?")
    assert names(page) == ["t123"]
    page.fill("#search", "nowhere")
    assert page.inner_text("#shown") == "None match"


def test_a_trace_opens_by_keyboard_to_its_diff_calls_and_reasoning(visit):
    page = visit(full_report().to_html())
    page.keyboard.press("j")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    assert page.locator(".arm del").all_text_contents() == ["refunded $40"]
    assert page.locator(".arm ins").all_text_contents() == ["sent a voucher"]
    assert "The voucher is invented." in page.locator(".arm").nth(2).inner_text()
    assert page.locator(".call.absent.differs").inner_text() == "not called"
    assert page.locator(".call del, .call ins").all_text_contents() == ["40", "0"]
    page.keyboard.press("Space")
    assert page.locator(".arm").count() == 0
    page.keyboard.press("/")
    page.keyboard.type("t39")
    assert names(page) == ["t39"]


def test_the_interval_is_drawn_against_the_limits(visit):
    report = full_report()
    page = visit(report.to_html())
    zero, critical, span = (
        page.locator(f".delta {part}").bounding_box() for part in ("[class=line]", ".line.critical", ".span")
    )
    per_pixel = report.decision_policy.critical_mean_drop / (zero["x"] - critical["x"])
    drawn = [(edge - zero["x"]) * per_pixel for edge in (span["x"], span["x"] + span["width"])]
    cohort = report.cohort_results[0]
    assert drawn == pytest.approx([cohort.ci_lower, cohort.ci_upper], abs=0.005)


def test_users_text_stays_text_and_fits_a_phone(visit):
    planted = MARKUP + "W" * 200
    report = with_everything(full_report(note=planted, label=planted), planted, planted)
    traces = [trace.model_copy(update={"url": "javascript:window.ran=1"}) for trace in report.traces]
    page = visit(report.model_copy(update={"traces": traces}).to_html())
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator(".opener").first.click()
    page.evaluate("document.querySelectorAll('details').forEach((d) => d.open = true)")
    assert planted in page.locator(".arm").first.inner_text()
    assert page.evaluate("[window.ran, document.images.length, document.scripts.length]") == [None, 0, 2]
    assert page.locator("main a:not([href^='#'])").count() == 0
    assert not scrolls_sideways(page)


def test_the_theme_follows_the_system_and_can_be_switched(visit):
    page = visit(apply_profile(full_report("ship"), "minimal").to_html())
    colour = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(colour)
    if FIREFOX:  # It cannot be given a dark system.
        page.click("#theme")
    else:
        page.emulate_media(color_scheme="dark")
    assert page.evaluate(colour) != light
    page.click("#theme")
    assert page.evaluate(colour) == light


@pytest.mark.parametrize("delta", [None, 0.0, -0.02])
def test_a_report_shows_itself_in_a_notebook(visit, delta):
    report = run_pipeline([Trace(trace_id=f"t{n}") for n in range(30)], lambda trace: delta)
    frame = visit(f"<!doctype html><meta charset=utf-8>{report._repr_html_()}").frame_locator("iframe")
    assert frame.locator(".reason").inner_text() == report.summary
    frame.locator(".opener").first.click()
    frame.locator("nav a").last.click()
    assert frame.locator(".trace").count() == 25
    frame.locator(".legend a").first.click()
    assert frame.locator("#clear").is_visible()


def test_links_filters_and_counts_go_by_the_address(visit):
    report = full_report(size=1000)
    named = Finding(code="tip", severity="info", message="See 't999', t12 and tag:1, but not t12x or 12.")
    report = report.model_copy(update={"decision_findings": [*report.decision_findings, named]})
    page = visit(report.to_html(), "#tag=1&q=t39")
    assert counts(page) == ["All 6", "Worse 6"]
    assert names(page) == ["t39", "t391", "t393", "t395", "t397", "t399"]
    assert texts(page, "#findings li:last-child a") == ["t999", "t12", "tag:1"]
    page.click("#findings a:text-is('t999')")
    page.reload()
    assert (focused(page), names(page)[0], page.input_value("#search")) == ("t999", "t999", "")
    assert page.locator(".detail").count() == 1
    page.go_back()
    page.locator("#filters .chosen").wait_for()
    assert (page.input_value("#search"), page.locator(".detail").count()) == ("t39", 0)


def test_an_address_that_names_nothing_here_says_so(visit):
    page = visit(full_report().to_html(), "#tag=gone&trace=nobody&sort=%22%5D&metric=none&result=odd")
    assert (page.inner_text("#shown"), page.input_value("[name=tag]")) == ("None match", "gone")
    page.click("#clear")
    assert len(names(page)) == 25


def test_a_replay_that_was_cut_short_shows_its_calls_and_its_repeat(visit):
    calls = [CallEvidence(name="get_order", args='{"id":39}', output='{"days": 99}')]
    fields = {"tool_calls": calls, "text": "", "partial": True, "repeats": [1.0, None], "repeat": 1}
    page = visit(with_candidate(full_report(), "t39", **fields).to_html(), "#trace=t39")
    assert texts(page, ".heads span") == ["Recorded", "Control", "Candidate"]
    assert texts(page, ".call del, .call ins") == ["12", "99"]
    assert texts(page, ".call.absent") == ["stopped before this"] * 2
    assert texts(page, ".repeats")[2] == "2 repeats: 1.00, no score. Shown: the worst, with no score."


def test_crashes_are_in_the_chart_and_the_trend_joins_only_like_runs(visit):
    report = with_everything(full_report(fingerprints={"cases": "b"}))
    trend = [
        point.model_copy(update={"cases": c})
        for point, c in zip(report.history.trend, ["a", "a", None, None, "b"], strict=True)
    ]
    page = visit(
        report.model_copy(update={"history": report.history.model_copy(update={"trend": trend})}).to_html()
    )
    joined = page.locator(".trend line").evaluate_all("(all) => all.map((line) => line.getAttribute('x1'))")
    assert joined == ["0.0", "80.0"]
    assert page.locator(".histogram .error").bounding_box()["height"] > 0
    page.click(".legend a:text('with an error')")
    assert names(page) == ["t16"]


def test_odd_text_neither_reorders_nor_stalls_the_page(visit):
    args = '{"from": "חיפה", "אל": 40}'
    fields = {"text": "ب" * 20_000, "tool_calls": [CallEvidence(name="book", args=args, output="ok")]}
    page = visit(with_candidate(full_report(label="שפה"), "שפהt3", **fields).to_html(), "#trace=שפהt3")
    assert runs_left_to_right(page.locator(".call:has-text('book') .code").first, "from", "חיפה", "אל", "40")
    assert runs_left_to_right(page.locator(".forest .label:has-text('tag:שפה0')"), "tag", "שפה", "0", "20")
    assert longest_run(page) <= 200
    assert page.locator(".arm .words").nth(4).text_content() == fields["text"]


def test_paper_and_phones_get_everything(visit):
    page = visit(
        with_candidate(
            full_report(label="a-long-name-" * 3), "a-long-name-" * 3 + "t3", text="Line.\n" * 200
        ).to_html()
    )
    page.set_viewport_size(PHONE)
    page.locator(".opener code", has_text="-t3").first.click()
    assert (cut_off(page, ".opener"), cut_off(page, ".words")) == (0, 1)
    as_printed(page)
    assert (len(names(page)), cut_off(page, ".words")) == (40, 0)
    assert page.locator(".slices .row:visible").count() == page.locator(".slices .row").count() > 0
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert len(names(page)) == 25


def test_conversations_stand_side_by_side_from_where_they_part(visit):
    page = visit(talk().to_html(), "#trace=t0")
    assert texts(page, ".turn:visible > .number") == [
        "Turn 3",
        "Turn 4: here the candidate parts from the control",
        "Turn 5 (control had ended)",
    ]
    assert texts(page, ".parting .agent .words") == ["It is refunded.", "Is it broken?"]
    assert texts(page, ".heads span") == ["Recorded and control", "Candidate"]
    assert texts(page, ".parting .absent") == ["not called"]
    assert texts(page, ".simulated .words") == ["Yes, in two."]


def test_a_first_turn_in_the_table_of_failures_is_not_taken_for_the_worst_turn(visit):
    report = full_report(size=10)
    (crashed,) = (row for row in report.traces if row.trace_id == report.failures[0].trace_id)
    first = crashed.model_copy(update={"candidate": 1.0, "delta": 0.0})
    worst = crashed.model_copy(update={"turn": 3})
    page = visit(report.model_copy(update={"traces": [first, worst]}).to_html())
    page.click("#findings td a")
    assert "KeyError" in page.inner_text(".detail")
