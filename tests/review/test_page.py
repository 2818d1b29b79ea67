"""The review page, and the labels in the report's, on the real airline conversations."""

import json

import pytest

from tests.browsers import PHONE, as_printed
from tests.report import airline
from tests.review.people import reviewing
from whatifd import Report
from whatifd.report.data import ArmEvidence, CallEvidence
from whatifd.report.kept import write_kept
from whatifd.review.kept_run import open_run
from whatifd.review.store import load_labels

SLIP = "Anyway, that is your problem."


class Curt(airline.Agent):
    """Also ends each answer rudely under the change."""

    def __call__(self, asked):
        answer = super().__call__(asked)
        is_changed = airline.EDIT["replace"] in asked.system
        return f"{answer} {SLIP}" if is_changed and isinstance(answer, str) else answer


@pytest.fixture(scope="module")
def project(tmp_path_factory, shared_data):
    folder = tmp_path_factory.mktemp("airline")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(airline, "Agent", Curt)
        tasks = (0, 1, 11, 12, 14, 18, 19, 20, 21, 22, 24, 26)
        report = airline.run(folder, shared_data, tasks=tasks, slips=["miss"], source={"turns": "all"})
    assert any(failure.code == "tool_cache_miss" for failure in report.failures)
    return folder


def press(page, key, done):
    page.keyboard.press(key)
    page.locator("#count", has_text=f"{done} of").wait_for()


def test_a_sitting_by_keyboard_reaches_the_report(tab, project):
    with reviewing(project, "-n", "14") as (process, url):
        tab.goto(url)
        for done in range(1, 14):
            assert not {"control", "candidate"} & set(tab.inner_text("body").lower().split())
            first, second = (SLIP in side.inner_text() for side in tab.locator(".side").all())
            assert first != second
            press(tab, ("b", "ArrowRight")[done % 2] if first else ("a", "ArrowLeft")[done % 2], done)
        asked = tab.inner_text(".asked")
        press(tab, "s", 14)
        assert "last pair" in tab.inner_text("#end")
        press(tab, "u", 13)
        tab.reload()
        assert tab.inner_text(".asked") == asked
        assert [label.answer for label in load_labels(project)[-1].labels] == ["worse"] * 13

        for said in ("Saved to cases.jsonl", "already in cases.jsonl"):
            tab.keyboard.press("c")
            tab.locator("#note", has_text=said).wait_for()
        (case,) = map(json.loads, (project / "cases.jsonl").read_text(encoding="utf-8").splitlines())
        assert (
            asked.split()[:5]
            == [m for m in case["messages"] if m["role"] == "user"][-1]["content"].split()[:5]
        )

        tab.keyboard.press("q")
        tab.locator("#end", has_text="Finished").wait_for()
        assert "13 worse and 0 better" in process.stdout.read()
        assert process.wait() == 1

    page = project / "page.html"
    page.write_text(
        open_run(project / "whatifd.config.yaml", None, Report).report.to_html(), encoding="utf-8"
    )
    tab.goto(page.as_uri())
    assert all(text in tab.inner_text("#labels") for text in ("Corrected", "13 labels", "13 worse"))
    tab.locator("#labels details").evaluate("fold => fold.open = true")
    tab.locator("#labels a").first.click()
    tab.locator("#traces", has_text=SLIP).wait_for()


def test_on_a_phone_the_answers_are_in_reach_and_on_paper_the_outputs_are_whole(tab, project):
    with reviewing(project, "--worse") as (_, url):
        tab.set_viewport_size(PHONE)
        tab.goto(url)
        tab.keyboard.press("h")
        assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        box = tab.get_by_role("button", name="B is better").bounding_box()
        assert box["y"] + box["height"] <= PHONE["height"]
        tab.get_by_role("button", name="The same").click()
        tab.locator("#count", has_text="1 of").wait_for()
        assert load_labels(project)[-1].picked
        as_printed(tab)
        assert tab.locator("#keys").is_hidden()
        assert tab.evaluate(
            "[...document.querySelectorAll('.side .words')].every(w => w.scrollHeight <= w.clientHeight + 1)"
        )


def test_trace_text_stays_text_and_a_held_key_answers_nothing(tab, kept):
    markup = "</script><img src=x onerror=alert(1)><b id=planted>{{ 1 }}"
    output = ArmEvidence(text=markup, tool_calls=[CallEvidence(name=markup, args=markup, output=markup)])
    planted = {"input": markup, "history": [(markup, markup)], "candidate": output}
    rows = [
        row.model_copy(update={"evidence": row.evidence.model_copy(update=planted)})
        for row in kept.report.traces
    ]
    write_kept(kept.path, kept.report.model_copy(update={"traces": rows}))
    with reviewing(kept.project) as (_, url):
        tab.goto(url)
        tab.evaluate("dispatchEvent(new KeyboardEvent('keydown', {key: 'a', repeat: true}))")
        press(tab, "s", 1)
        assert (tab.inner_text(".asked"), tab.locator("img, #planted").count()) == (markup, 0)
    assert [label.answer for label in load_labels(kept.project)[0].labels] == ["same"]
