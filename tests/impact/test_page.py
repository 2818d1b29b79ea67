"""The impact page, on the 200 real airline conversations."""

from pathlib import Path

import pytest

from tests.browsers import PHONE, as_printed
from tests.impact.helpers import write
from tests.impact.test_transcripts import callers, without

MARKUP = "</script><img src=x>"


@pytest.fixture
def pages(airline, cli, tmp_path):
    """What `--output-html` writes and what `view` does, for a new model and a tool less."""
    manifest, traces = airline
    write(tmp_path / "traces.jsonl", [*traces[:-1], traces[-1] | {"trace_id": MARKUP}])
    write(tmp_path / "old.json", manifest)
    write(tmp_path / "new.json", without(manifest, "cancel_reservation") | {"model": "gpt-4o-mini"})
    sources = ("--traces", "traces.jsonl", "--candidate", "new.json", "--baseline", "old.json")
    assert cli("impact", *sources, "--behavioral-check", "off", "--output-html", "out.html").returncode == 1
    paths = tmp_path / "out.html", Path(cli("view", "--no-open").stdout.strip())
    return [path.read_text(encoding="utf-8") for path in paths]


def test_every_affected_trace_can_be_found_linked_to_and_printed(airline, pages, visit):
    shared, own = pages
    page = visit(shared)
    assert (page.inner_text("h1"), page.inner_text("#found")) == ("Impact: high", "200 of 200")
    page.keyboard.press("/")
    page.keyboard.type("cancel_reservation")
    assert set(page.locator("#rows b").all_inner_texts()) == callers(airline[1], "cancel_reservation")
    page.reload()
    assert page.locator(".segments button").all_inner_texts() == ["All 46", "High 46", "Medium 0", "Low 0"]
    page.fill("#search", "<img")
    assert (page.inner_text("#rows b"), page.locator("img").count()) == (MARKUP, 0)
    page.fill("#search", "seattle")
    assert page.inner_text("#found") == "0 of 200"

    page = visit(own, "#q=seattle")
    assert "Seattle" in page.inner_text("#rows")
    page.set_viewport_size(PHONE)
    page.fill("#search", "")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.get_by_role("button", name="medium").click()
    assert page.locator("#rows > li").count() == 50
    as_printed(page)
    assert page.locator("#rows > li").count() == 154
