"""A fixed set as a required check: what its file may go through, and what a pull request may do."""

import json
import re
import shutil

import pytest

from tests.project import PROMPT, codes, trace
from tests.slips.project import Project
from tests.standins.anthropic import text
from whatifd import WhatifdError
from whatifd.cli import run

LINES = [json.dumps(trace(number)) for number in range(10)]


@pytest.fixture
def project(experiment):
    made = Project(experiment.folder, None)
    check = {"metrics": [{"name": "fine", "check": {"not_contains": ["BAD"]}}]}
    made.set(source={"fixed_set": True}, scorer=check, selection=None)
    return made


def fails_the_last(anthropic, when):
    anthropic.agent = lambda body: (
        "BAD"
        if text(body["messages"][-1]["content"]) == "question 9" and when(text(body.get("system") or ""))
        else "Good"
    )


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ([LINES[9][:-20]], "not valid JSON"),
        (["<<<<<<< HEAD", LINES[9], "=======", ">>>>>>> other"], "not valid JSON"),
        ([json.dumps(trace(9, trace_id="t1"))], "also on a different trace"),
        (['{"trace_id": "t9", "mesages": []}'], "case_not_replayable"),
        ([LINES[9], LINES[9]], "case_regressed"),
        ([json.dumps(trace(9, tags=["failure"], scores={"ok": 0}))], "case_regressed"),
        ([json.dumps(trace(9, timestamp="2019-01-01T00:00:00Z"))], "case_regressed"),
    ],
    ids=["cut", "conflict", "same id", "misspelt", "twice", "failure", "old"],
)
def test_the_harmed_case_is_never_lost_from_the_file(project, anthropic, ending, expected):
    fails_the_last(anthropic, lambda prompt: "kind" in prompt)
    project.write("traces.jsonl", "\n".join([*LINES[:9], *ending]) + "\n")
    if expected.startswith("case_"):
        report = project.run()
        assert (report.verdict_state != "ship", expected in codes(report)) == (True, True)
    else:
        with pytest.raises(WhatifdError, match=expected):
            project.run()


@pytest.mark.parametrize("place", ["file", "config"])
def test_taking_a_fix_back_is_not_skipped_for_matching_the_recording(project, anthropic, place):
    def use(prompt):
        project.write("prompt.md", prompt if place == "file" else "")
        given = {"system_prompt": None, "system_prompt_file": "prompt.md"}
        project.set(change=given if place == "file" else {"system_prompt": prompt})

    fails_the_last(anthropic, lambda prompt: "FIX" not in prompt)
    project.traces([*map(trace, range(9)), trace(9, tags=["must-pass"])])
    use(PROMPT)
    project.commit()
    assert (run(["fork", "--if-changed"]), anthropic.requests) == (0, [])
    use(f"{PROMPT} FIX")
    assert run(["fork", "--if-changed"]) == 0
    project.commit()
    project.git("checkout", "-b", "revert")
    use(PROMPT)
    assert run(["fork", "--if-changed"]) == 2


@pytest.mark.parametrize(("is_broken", "verdict"), [(True, "inconclusive"), (False, "ship")])
def test_a_new_case_with_no_recording_must_pass_though_the_baseline_run_lacks_it(
    project, anthropic, is_broken, verdict
):
    fails_the_last(anthropic, lambda prompt: is_broken)
    cases = [{"trace_id": f"t{n}", "input": f"question {n}", "tags": ["must-pass"]} for n in range(48, 8, -1)]
    project.set(control={"mode": "baseline"}, change={"model": "claude-haiku-4-5"})
    project.traces(cases[:-1])
    with pytest.raises(WhatifdError, match=r"set target\.model"):
        project.run()
    assert project.run(target={"model": "claude-haiku-4-5"}).verdict_state == "ship"
    project.traces(cases)
    report = project.run()
    assert (report.verdict_state, "t9" in report.summary) == (verdict, is_broken)


def test_the_estimate_covers_the_most_that_a_case_can_take(project, anthropic, capsys):
    project.traces(map(trace, range(10)))
    assert run(["fork", "--dry-run"]) == 0
    assert re.search(rf"At most: \D*{10 * 80 * 2:,} model calls", capsys.readouterr().out)


def verdict(project, prompt):
    report = project.run(change={"system_prompt": f"{PROMPT} {prompt}"})
    return report.verdict_state, "t9" in report.summary


@pytest.mark.parametrize("flags", [[], ["--trace", "t9"], ["--trace", "t9", "--turn", "0"]])
def test_a_case_that_the_run_fixed_guards_its_fix_however_it_is_saved(project, anthropic, flags):
    fails_the_last(anthropic, lambda prompt: "FIX" not in prompt)
    project.traces([*map(trace, range(9)), failure(9)])
    assert verdict(project, "FIX")[0] == "ship"
    assert run(["cases", "add", "cases.jsonl", *flags]) == 0
    project.set(source={"path": "cases.jsonl"})
    assert verdict(project, "FIX. Be brief.")[0] == "ship"
    assert verdict(project, "Be brief.") == ("inconclusive", True)


def failure(number):
    record = trace(number)
    record["messages"][-1]["content"] = "BAD"
    return record


@pytest.mark.parametrize("place", ["file", "config"])
def test_a_failure_saved_before_its_fix_guards_it_once_that_is_merged(project, anthropic, place):
    def verdict_on(prompt):
        project.write("prompt.md", f"{PROMPT} {prompt}")
        if place == "config":
            return verdict(project, prompt)
        report = project.run(change={"system_prompt": None, "system_prompt_file": "prompt.md"})
        return report.verdict_state, "t9" in report.summary

    fails_the_last(anthropic, lambda prompt: "FIX" not in prompt)
    project.traces([*map(trace, range(9)), failure(9)])
    assert verdict_on("Be calm.")[0] == "ship"
    project.commit()
    assert verdict_on("Be brief.")[0] == "ship"  # It is not fixed yet.
    assert verdict_on("FIX")[0] == "ship"
    project.commit()
    project.git("checkout", "-b", "later")
    shutil.rmtree(project.folder / ".whatifd")  # As in CI.
    assert verdict_on("Be brief.") == ("inconclusive", True)
    assert verdict_on("FIX. Be brief.")[0] == "ship"
