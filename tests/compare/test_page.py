"""The comparison's page, in a browser."""

from itertools import combinations
from pathlib import Path

import pytest

from tests.browsers import PHONE, as_printed, browser, tab, visit  # noqa: F401
from tests.compare.test_command import models, project  # noqa: F401
from tests.report.reading import cut_off, scrolls_sideways, texts
from tests.report.samples import full_report
from whatifd.cli import run
from whatifd.report.publish import keep_report


@pytest.fixture
def compared(project, cli):  # noqa: F811
    done = cli("compare", *models("tiny", "small", "mid"), "--output-json", "c.json")
    assert done.returncode == 0, done.stderr
    return project.folder


def overlaps(page, selector):
    def meet(a, b, start, size):
        return a[start] < b[start] + b[size] and b[start] < a[start] + a[size]

    boxes = [each.bounding_box() for each in page.locator(selector).all()]
    return sum(meet(a, b, "x", "width") and meet(a, b, "y", "height") for a, b in combinations(boxes, 2))


def test_view_opens_the_frontier_and_each_traces_outputs_as_text(compared, visit, capsys):  # noqa: F811
    def viewed(*arguments):
        assert run(["view", "--no-open", *arguments]) == 0
        return Path(capsys.readouterr().out.strip())

    [private] = compared.glob(".whatifd/evidence/*")
    for arguments in ([], ["c.json"], [private.stem[-6:]], ["-c", "whatifd.config.yaml"]):
        assert viewed(*arguments) == private.resolve()
    later = keep_report(compared, full_report(run_id="later"))
    assert viewed().stem == "later"
    later.unlink()
    assert viewed() == private.resolve()

    page = visit(private.read_text(encoding="utf-8"))
    assert page.locator(".plot").get_attribute("aria-label").endswith("frontier: claude-tiny, claude-small")
    assert sorted(texts(page, ".tag")) == ["claude-small", "claude-tiny", "today"]
    # The cheapest was set aside after a few traces, which show why.
    outputs = texts(page, "details[open] .arm")
    assert len(outputs) == 3 and outputs[1].startswith("claude-tiny 0.00 BAD answer to <b>question")
    assert "BAD answer" not in (compared / "c.json").read_text(encoding="utf-8")
    for size in (page.viewport_size, PHONE):
        page.set_viewport_size(size)
        assert (overlaps(page, ".tag"), overlaps(page, ".listed > li > *")) == (0, 0)
        assert (cut_off(page, "#traces > div, .name code"), scrolls_sideways(page)) == (0, False)
    as_printed(page)
    assert page.locator("details:not([open])").count() == 0

    private.unlink()
    assert "This page holds no outputs" in viewed("c.json").read_text(encoding="utf-8")
