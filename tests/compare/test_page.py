"""The comparison's page, in a browser."""

from tests.browsers import PHONE, browser, tab, visit  # noqa: F401
from tests.compare.test_command import project  # noqa: F401
from whatifd import run_comparison


def test_the_page_has_the_frontier_and_each_traces_outputs_as_text(project, visit):  # noqa: F811
    names = [f"claude-{name}" for name in ("tiny", "small", "big")]
    page = visit(run_comparison(project.path, models=names, settle_all=True, profile="review").to_html())
    assert page.locator(".plot .dot").count() == 4
    assert page.locator(".plot").get_attribute("aria-label").endswith("frontier: claude-tiny, claude-small")
    outputs = page.locator("details[open] .arm")
    assert outputs.count() == 4
    assert "BAD answer to <b>question" in outputs.nth(1).inner_text()
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
