"""A fixed set as a required check: what its file may go through, and what a pull request may do."""

import json
import re
import shutil
from itertools import cycle, repeat

import pytest

from tests.project import PROMPT, codes, trace
from tests.slips.project import Project
from tests.standins.anthropic import error, text
from whatifd import WhatifdError
from whatifd.cli import run
from whatifd.config import load_config
from whatifd.git import head_commit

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
    assert re.search(rf"At most: \D*{10 * 96 * 2:,} model calls", capsys.readouterr().out)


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
    assert verdict_on("Be brief.") == ("dont_ship", True)
    assert verdict_on("FIX. Be brief.")[0] == "ship"


def test_without_git_the_last_ship_guards_its_fix_until_it_is_withdrawn(project, anthropic):
    fails_the_last(anthropic, lambda prompt: "FIX" not in prompt)
    project.traces([*map(trace, range(9)), failure(9)])
    assert [verdict(project, each)[0] for each in ("Be calm.", "Be brief.", "FIX")] == ["ship"] * 3
    assert verdict(project, "Be brief.") == ("inconclusive", True)
    assert verdict(project, "FIX. Be brief.")[0] == "ship"
    fix = project.run(change={"system_prompt": f"{PROMPT} Be brief."}).decision_findings[0].fix
    kept = project.folder / re.search(r"delete (\S+json)", fix)[1]
    kept.write_text("{")
    with pytest.raises(WhatifdError, match="damaged"):
        project.run()
    kept.unlink()
    assert verdict(project, "Be brief.")[0] == "ship"


@pytest.mark.parametrize("command", [["explain"], ["cases", "add", "cases.jsonl", "--worse"]], ids=str)
def test_the_commands_that_follow_a_block_name_the_undone_fix(project, anthropic, capsys, command):
    fails_the_last(anthropic, lambda prompt: "FIX" not in prompt)
    project.traces([*map(trace, range(9)), failure(9)])
    assert [verdict(project, each)[0] for each in ("FIX", "Be brief.")] == ["ship", "inconclusive"]
    capsys.readouterr()
    assert run(command) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert re.search(r"undoes an earlier fix.*t9.*Put the fix back", said)
    assert "got worse" not in said


def test_a_fix_that_another_config_shipped_is_guarded_from_the_first_run(project, anthropic):
    fails_the_last(anthropic, lambda prompt: "FIX" not in prompt)
    project.traces([*map(trace, range(9)), failure(9)])
    project.set(name="rescue")
    assert verdict(project, "FIX")[0] == "ship"
    project.set(name="saved")
    assert verdict(project, "Be brief.") == ("inconclusive", True)


def test_a_fix_that_was_tried_and_never_merged_holds_nothing(project, anthropic):
    fails_the_last(anthropic, lambda prompt: "FIX" not in prompt)
    project.traces([*map(trace, range(9)), failure(9)])
    project.commit()
    assert [verdict(project, each)[0] for each in ("FIX", "Be brief.")] == ["ship"] * 2


GRADER = """
def score(case):
    return {"BAD": 0, "Fair": 0.6}.get(case.replayed_output.text, 1)
"""


@pytest.mark.parametrize("part", ["at times", "in grade", "on a gate"])
def test_a_merged_fix_that_is_partly_undone_blocks(project, anthropic, part):
    halves = {"at times": cycle(["Good", "BAD", "Good"])}.get(part, repeat("Fair"))

    def agent(body):
        prompt = text(body.get("system") or "")
        if text(body["messages"][-1]["content"]) != "question 9" or "FIX" in prompt:
            return "Good"
        return next(halves) if "HALF" in prompt else "BAD"

    anthropic.agent = agent
    if part == "in grade":
        project.write("grader.py", GRADER)
        project.set(scorer={"metrics": [{"name": "fine", "score_fn": "python:grader:score"}]})
    elif part == "on a gate":
        gate = {"name": "whole", "check": {"not_contains": ["Fair", "BAD"]}, "weight": 0, "gate": True}
        project.set(scorer={"metrics": [*project.config["scorer"]["metrics"], gate]})
    project.traces([*map(trace, range(9)), failure(9) | {"tags": ["must-pass"] * (part != "at times")}])
    project.set(change={"system_prompt": f"{PROMPT} FIX"})
    project.commit()
    assert verdict(project, "FIX. Be brief.")[0] == "ship"
    assert verdict(project, "HALF") == ("dont_ship", True)


@pytest.mark.parametrize("status", [404, 500])
def test_a_fix_that_cannot_be_replayed_is_not_taken_to_hold(project, anthropic, status):
    fails_the_last(anthropic, lambda prompt: True)
    answer = anthropic.agent
    anthropic.agent = lambda body: error(status) if "FIX" in text(body["system"]) else answer(body)
    project.traces([*map(trace, range(9)), failure(9)])
    project.set(change={"system_prompt": f"{PROMPT} FIX"})
    project.commit()
    report = project.run(change={"system_prompt": f"{PROMPT} Be brief."})
    assert (report.verdict_state, "the base commit's change" in report.summary) == ("inconclusive", True)


def test_a_fix_in_the_change_of_a_users_runner_is_guarded_too(project):
    project.use_code(
        """
        def run(trace_input, config, tool_cache):
            is_fixed = "FIX" in config.system_prompt
            return "Good" if is_fixed or trace_input.user_message != "question 9" else "BAD"
        """
    )
    project.traces([*map(trace, range(9)), failure(9)])
    project.set(change={"system_prompt": f"{PROMPT} FIX"}, scorer={"metrics": None})
    project.commit()
    assert verdict(project, "FIX. Be brief.")[0] == "ship"
    assert verdict(project, "Be brief.") == ("dont_ship", True)


def test_a_fixed_set_has_a_larger_budget_unless_one_is_given():
    def calls(fixed, **budget):
        config = {"source": {"path": "cases.jsonl", "fixed_set": fixed}, "budget": budget}
        return load_config(config).budget.max_model_calls

    assert (calls(False), calls(True, max_usd=5), calls(True, max_model_calls=2000)) == (2000, 4000, 2000)


@pytest.fixture
def merged(project, anthropic):
    """Its last case failed when recorded, has no tag, and is fixed by the change on `main`."""
    fails_the_last(anthropic, lambda prompt: "FIX" not in prompt)
    project.traces([*map(trace, range(9)), failure(9)])
    project.set(change={"system_prompt": f"{PROMPT} FIX"})
    project.commit()
    return project


@pytest.mark.parametrize(("prompt", "expected"), [("Be brief.", "dont_ship"), ("FIX. Be brief.", "ship")])
@pytest.mark.parametrize("is_pushed", [False, True])
def test_a_commit_to_the_default_branch_is_held_to_the_one_before(
    merged, monkeypatch, is_pushed, prompt, expected
):
    before = head_commit(merged.folder)
    merged.set(change={"system_prompt": f"{PROMPT} {prompt}"})
    merged.commit()
    merged.set(budget={"max_usd": 9})  # A later commit that leaves `change` alone.
    merged.commit()
    if is_pushed:
        monkeypatch.setenv("CI_COMMIT_BEFORE_SHA", before)
    assert merged.run().verdict_state == expected


@pytest.mark.parametrize(("prompt", "expected"), [("Be brief.", 1), ("FIX. Be brief.", 0)])
def test_renaming_the_config_keeps_the_guard(merged, prompt, expected):
    merged.set(change={"system_prompt": f"{PROMPT} {prompt}"})
    (merged.folder / "whatifd.config.yaml").rename(merged.folder / "saved.yaml")
    assert run(["fork", "--config", "saved.yaml"]) == expected


@pytest.mark.parametrize(("prompt", "expected"), [("Be brief.", 1), ("FIX. Be brief.", 0)])
def test_a_prompt_file_that_only_the_command_names_is_read_at_the_base(merged, prompt, expected):
    merged.write("prompt.md", f"{PROMPT} FIX")
    merged.set(change=None)
    merged.commit()
    merged.write("prompt.md", f"{PROMPT} {prompt}")
    assert run(["fork", "--set", "change.system_prompt_file=prompt.md"]) == expected


def test_a_base_that_is_not_found_holds_only_a_set_with_a_failing_case(merged, monkeypatch):
    monkeypatch.setenv("GITHUB_BASE_REF", "gone")
    report = merged.run(change={"system_prompt": f"{PROMPT} Be brief."})
    finding = report.decision_findings[0]
    assert (report.verdict_state, finding.code) == ("inconclusive", "earlier_fix_not_checked")
    assert "fetch-depth: 0" in finding.fix
    assert verdict(merged, "FIX. Be brief.")[0] == "ship"


@pytest.mark.parametrize(("prompt", "expected"), [("Be brief.", 1), ("FIX. Be brief.", 0)])
def test_a_shallow_clone_fetches_the_commit_before(merged, tmp_path_factory, monkeypatch, prompt, expected):
    merged.set(change={"system_prompt": f"{PROMPT} {prompt}"})
    merged.commit()
    clone = tmp_path_factory.mktemp("clone")
    merged.git("clone", "--depth=1", merged.folder.as_uri(), str(clone))
    monkeypatch.chdir(clone)
    assert run(["fork"]) == expected


def test_a_renamed_config_that_takes_the_fix_back_is_not_skipped(merged):
    def code_as(name):
        merged.set(change={"system_prompt": PROMPT}).rename(merged.folder / name)
        return run(["fork", "--if-changed", "--config", name])

    assert code_as("saved.yaml") == 2
    merged.commit()
    (merged.folder / "saved.yaml").unlink()
    assert code_as("cases.yaml") == 0


@pytest.mark.parametrize("is_fixed_set", [True, False])
def test_a_ship_on_other_cases_does_not_end_the_guard(project, anthropic, is_fixed_set):
    fails_the_last(anthropic, lambda prompt: "FIX" not in prompt)
    project.traces([*map(trace, range(9)), failure(9)])
    project.write("other.jsonl", "\n".join(json.dumps(trace(n)) for n in (0, 1, *range(10, 40))))
    assert verdict(project, "FIX")[0] == "ship"
    project.set(source={"path": "other.jsonl", "fixed_set": is_fixed_set})
    assert verdict(project, "Be brief.")[0] == "ship"
    project.set(source={"path": "traces.jsonl", "fixed_set": True})
    assert verdict(project, "Be brief.") == ("inconclusive", True)
    assert verdict(project, "FIX. Be brief.")[0] == "ship"


def test_a_set_that_grows_keeps_one_last_ship(project, anthropic):
    fails_the_last(anthropic, lambda prompt: False)
    for size in (6, 7):
        project.traces(map(trace, range(size)))
        assert verdict(project, "Be brief.")[0] == "ship"
    assert len(list(project.folder.glob(".whatifd/shipped/*.json"))) == 1


@pytest.mark.parametrize(
    ("prompt", "expected"), [("FIX", "ship"), ("HALF", "dont_ship"), ("Be brief.", "inconclusive")]
)
def test_a_fix_is_held_after_its_model_is_retired(merged, anthropic, prompt, expected):
    grades = {"FIX": "Fine", "HALF": "Fair"}

    def agent(body):
        if "opus" in body["model"]:
            return error(404)
        if text(body["messages"][-1]["content"]) != "question 9":
            return "Good"
        return grades.get(text(body["system"]).split()[-1], "BAD")

    anthropic.agent = agent
    merged.write("grader.py", GRADER.replace('"Fair": 0.6', '"Fair": 0.55, "Fine": 0.8'))
    merged.set(scorer={"metrics": [{"name": "fine", "score_fn": "python:grader:score"}]})
    merged.set(change={"model": "claude-opus-4-1"})
    merged.commit()
    merged.set(change={"model": "claude-sonnet-4-5"})
    assert verdict(merged, prompt) == (expected, expected != "ship")


@pytest.mark.parametrize("is_known", [True, False])
def test_a_set_of_nothing_but_known_failures_ships_its_fix_and_guards_it(project, anthropic, is_known):
    anthropic.agent = lambda body: "Good" if "FIX" in text(body["system"]) else "BAD"
    project.traces(failure(n) | {"tags": ["failure"] * is_known} for n in range(6))
    report = project.run(change={"system_prompt": f"{PROMPT} FIX"})
    if is_known:
        assert report.verdict_state == "ship"
        assert verdict(project, "Be brief.")[0] == "inconclusive"
    else:  # As a scorer for which lower is better would look.
        assert (report.verdict_state, "must-pass" in report.decision_findings[0].fix) == (
            "inconclusive",
            True,
        )
