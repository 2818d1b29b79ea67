"""The HTML report in a browser, on made-up traces."""

import pytest

from tests.report.samples import full_report, with_everything
from whatifd import Trace, run_pipeline
from whatifd.report.privacy import apply_profile

MARKUP = "</script><!--<img src=x onerror=window.ran=1><script>window.ran=1</script>\"'{{7*7}}"


def names(page):
    return page.locator(".opener code").all_text_contents()


def test_the_table_sorts_filters_and_searches_all_its_traces(visit):
    page = visit(full_report(size=1000).to_html())
    assert names(page)[0] == "t400"
    assert page.inner_text("#shown") == "25 of 1,000"
    page.click("#more")
    assert len(names(page)) == 125
    page.click("[data-key=name]")
    assert names(page)[:3] == ["t0", "t1", "t2"]
    page.click("[data-key=name]")
    page.click("[value=worse]")
    assert (names(page)[0], page.inner_text("#shown")) == ("t399", "25 of 400")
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
    assert page.locator("main a").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_theme_follows_the_system_and_can_be_switched(visit):
    page = visit(apply_profile(full_report("ship"), "minimal").to_html())
    colour = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(colour)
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
