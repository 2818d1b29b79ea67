import subprocess

import pytest

from tests.impact.helpers import assess, severities, tool, trace, turn, write
from whatifd.cli import run

OLD = {"model": "m", "system_prompt": "Be kind.", "tools": [tool("refund"), tool("find")]}
BROKEN = OLD | {"tools": [tool("find")]}
CALL = [trace("t", turn(("refund", {})))]
ARGUMENTS = ("--traces", "traces.jsonl", "--candidate", "agent.json", "--behavioral-check", "off")


@pytest.fixture
def check(tmp_path, impact):
    def verdict(manifest, *arguments, traces=CALL):
        write(tmp_path / "agent.json", manifest)
        write(tmp_path / "traces.jsonl", traces)
        _, report, printed = impact(*ARGUMENTS, *arguments)
        return (report["structural_verdict"], report["baseline"]["source"]) if report else printed

    return verdict


@pytest.fixture
def git(tmp_path):
    def command(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        subprocess.run(["git", *identity, *arguments], cwd=tmp_path, check=True, capture_output=True)

    command("init", "-b", "main")
    return command


def commit(git):
    git("add", ".")
    git("commit", "-m", "Change")


def test_a_first_run_is_recorded_and_then_compared_with(check, tmp_path):
    assert check(OLD, "--dry-run") == ("first_run", "none")
    assert not (tmp_path / ".whatifd").exists()
    assert check(OLD) == ("first_run", "none")
    assert check(OLD) == ("no_change", "recorded")
    for _ in range(2):
        assert check(BROKEN) == ("high", "recorded")
        assert check(OLD | {"model": "other"}) == ("medium", "recorded")


def test_a_breaking_first_run_fails_every_time(check):
    assert [check(BROKEN), check(BROKEN)] == [("high", "none")] * 2


def test_a_manifest_recorded_in_a_quiet_window_excuses_nothing(check):
    assert check(BROKEN, traces=[trace("quiet")]) == ("first_run", "none")
    assert check(BROKEN) == ("high", "recorded")


def test_recording_the_deployed_manifest_accepts_the_break(check):
    assert check(BROKEN) == ("high", "none")
    assert run(["manifest", "agent.json", "--record"]) == 0
    assert check(BROKEN) == ("no_change", "recorded")


def test_a_call_that_failed_in_production_breaks_nothing(check):
    assert check(OLD, traces=[trace("t", turn(("invented", {}), is_error=True))]) == ("first_run", "none")


def test_a_damaged_record_is_an_error(check, tmp_path):
    check(OLD)
    next((tmp_path / ".whatifd/manifests").iterdir()).write_text("{", encoding="utf-8")
    assert "damaged" in check(OLD)


def test_each_trace_is_compared_with_what_it_recorded(tmp_path):
    traces = [trace("new", model="m", system="Be kind."), trace("old", model="earlier", system="Be kind.")]
    report = assess(tmp_path, OLD, None, traces)
    assert severities(report) == {"old": "medium"}
    assert report.unknown == ["tools: no baseline records it"]


def test_what_a_baseline_does_not_record_is_unknown_and_not_unchanged(tmp_path):
    report = assess(tmp_path, OLD, {"model": "m", "tools": OLD["tools"]}, CALL)
    assert (report.structural_verdict, report.unknown) == ("low", ["system_prompt: no baseline records it"])


def test_what_the_candidate_does_not_state_is_not_taken_as_removed(tmp_path):
    report = assess(tmp_path, {"model": "m"}, None, [CALL[0] | {"model": "m", "tools": OLD["tools"]}])
    assert report.traces == []
    assert "tools: the manifest does not state it" in report.unknown


def test_the_base_commit_is_the_baseline_with_the_files_that_it_names(check, git, tmp_path):
    agent = {"tools": OLD["tools"], "system_prompt_file": "prompt.md"}
    write(tmp_path / "prompt.md", "Be kind.")
    check(agent, "--dry-run")
    commit(git)
    git("tag", "v1")
    git("checkout", "-b", "feature")
    write(tmp_path / "prompt.md", "Be rude.")
    assert check(agent) == ("medium", "base")
    commit(git)
    assert check(agent) == ("medium", "base")
    assert check(agent, "--baseline", "v1") == ("medium", "ref")
    assert check(agent, "--baseline", "HEAD") == ("no_change", "ref")
    assert "neither a file nor a git ref" in check(agent, "--baseline", "v9")
    assert "no manifest 'lost.yaml'" in check(agent, "--baseline", "lost.yaml")


def test_committing_a_break_to_the_default_branch_does_not_hide_it(check, git):
    check(BROKEN)
    commit(git)
    assert check(BROKEN) == ("high", "none")


def test_a_manifest_that_the_base_lacks_falls_to_the_traces(check, git, tmp_path):
    write(tmp_path / "README", "An agent.")
    commit(git)
    assert check(BROKEN, traces=[CALL[0] | {"tools": OLD["tools"]}]) == ("high", "traces")


FACTORY = "from shop.tools import TOOLS\ndef build():\n    return {'tools': TOOLS}\n"


def test_a_factory_at_the_base_runs_that_commits_code(git, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "src"))
    write(tmp_path / "factory.py", FACTORY)
    write(tmp_path / "src/shop/tools.py", "TOOLS = ['refund']")
    commit(git)
    write(tmp_path / "src/shop/tools.py", "TOOLS = []")
    report = assess(tmp_path, "python:factory:build", None, CALL)
    assert (report.baseline.source, report.changes[0].kind, report.counts.high) == ("base", "removed", 1)


def test_a_factory_that_imports_by_a_fixed_path_gets_that_commits_code(git, tmp_path):
    write(tmp_path / "factory.py", f"import sys\nsys.path.insert(0, {str(tmp_path / 'lib')!r})\n{FACTORY}")
    write(tmp_path / "lib/shop/tools.py", "TOOLS = ['refund']")
    commit(git)
    git("checkout", "-b", "feature")
    write(tmp_path / "lib/shop/tools.py", "TOOLS = []")
    commit(git)
    report = assess(tmp_path, "python:factory:build", None, CALL)
    assert (report.baseline.source, report.changes[0].kind, report.counts.high) == ("base", "removed", 1)


@pytest.mark.parametrize(
    "tools", ["json.load(open({file!r}))", "runpy.run_path({file!r} + '.py')['TOOLS']"], ids=["data", "code"]
)
def test_a_factory_that_reads_todays_files_leaves_the_base_unknown(git, tmp_path, tools):
    def offer(names):
        write(tmp_path / "tools", str(names).replace("'", '"'))
        write(tmp_path / "tools.py", f"TOOLS = {names}")
        commit(git)

    tools = tools.format(file=str(tmp_path / "tools"))
    write(tmp_path / "factory.py", f"import json, runpy\ndef build(): return dict(tools={tools})")
    offer(["refund"])
    git("checkout", "-b", "feature")
    offer([])
    report = assess(tmp_path, "python:factory:build", None, CALL)
    assert (report.baseline.source, report.structural_verdict) == ("none", "high")
    assert "from the working tree" in report.notes[0]
