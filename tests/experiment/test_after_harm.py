"""After a block, an edit that leaves the harm in place is no fresh chance, and a mend ships."""

import shutil
from functools import partial

import pytest

from tests.project import codes, finding, trace
from tests.slips.project import Project
from whatifd import run_experiment
from whatifd.cli import run

# A variable stands in for chance. Each of the candidate's replays of a listed trace fails, after its LUCK.
AGENT = """
import collections, os
seen = collections.Counter()
def run(trace, config, tools):
    if "kind" not in config.system_prompt:
        return "Good"
    seen[trace.trace_id] += 1
    is_hit = trace.trace_id in os.environ["HIT"].split() and seen[trace.trace_id] > int(os.environ["LUCK"])
    return "BAD" if is_hit else "Good"
"""
EDITS = {
    "code": lambda project: project.write("agent.py", AGENT + "UNUSED = 1\n"),
    "tool setting": lambda project: project.set(target={"tools": {"other": {"on_miss": "simulate"}}}),
    "time limit": lambda project: project.set(timeouts={"replay_seconds": 99}),
    "control setting": lambda project: project.set(control={"system_prompt": "You help."}),
    "prompt": lambda project: project.set(change={"system_prompt": "You are a kind support agent!"}),
}


@pytest.fixture
def project(experiment):
    experiment.write("agent.py", AGENT)
    experiment.traces(trace(n) for n in range(40))
    experiment.set(
        scorer={"metrics": [{"name": "free", "check": {"not_contains": "BAD"}}]},
        target={"runner": "python:agent:run", "concurrency": 1},
        selection={"baseline_cohort": {"limit": 40, "max_limit": 40}, "probes": False},
    )
    return experiment


@pytest.fixture
def fork(project, monkeypatch):
    def fork(hit=(), luck=0, **sections):
        monkeypatch.setenv("HIT", " ".join(f"t{n}" for n in hit))
        monkeypatch.setenv("LUCK", str(luck))
        return project.run(**sections)

    return fork


@pytest.mark.parametrize("edit", EDITS)
def test_a_lucky_run_after_an_edit_does_not_ship(project, fork, edit):
    assert fork(range(8)).verdict_state == "dont_ship"
    EDITS[edit](project)
    assert fork(range(8), luck=1).verdict_state != "ship"


def test_a_mend_ships_and_later_runs_pay_nothing_for_the_harm(project, fork, capsys):
    fork(range(8))
    EDITS["code"](project)
    assert run(["fork", "--dry-run", "-c", str(project.path)]) == 0
    assert "a pass may have to hold on more repeats" in "".join(capsys.readouterr())
    report = fork(range(1))
    assert (report.verdict_state, report.methodology.control.repeats) == ("ship", 2)
    EDITS["prompt"](project)
    assert fork().methodology.control.repeats == 1


def test_a_plain_mend_needs_no_more_repeats(project, fork):
    fork(range(20))
    EDITS["code"](project)
    report = fork()
    assert (report.verdict_state, report.methodology.control.repeats) == ("ship", 1)


def test_each_try_needs_more_luck(project, fork):
    fork(range(8))
    EDITS["code"](project)
    fork(range(8), luck=1)
    EDITS["prompt"](project)
    assert fork(range(8), luck=2).verdict_state != "ship"


@pytest.mark.parametrize("mode", ["replay", "recorded", "baseline"])
def test_an_edit_and_other_traces_do_not_undo_a_block(project, fork, mode):
    project.set(control={"mode": mode})
    project.traces(trace(n, tags=["early" if n < 40 else "late"]) for n in range(80))
    early, late = ({"baseline_cohort": {"filter": f"tag:{tag}"}} for tag in ("early", "late"))
    assert fork(range(8), selection=early).verdict_state == "dont_ship"
    EDITS["code"](project)
    assert "t0, t1" in finding(fork(range(8), selection=late), "earlier_harm_remains").message
    assert "earlier_harm_remains" in codes(fork(range(8)))
    assert fork(range(1)).verdict_state == "ship"


def test_a_few_lucky_replays_do_not_clear_a_saved_case_that_fell(project, fork):
    project.traces(trace(n) for n in range(10))
    project.set(source={"fixed_set": True}, selection=None)
    assert fork([9], luck=1).verdict_state == "dont_ship"
    EDITS["code"](project)
    assert "t9" in finding(fork([9], luck=6), "case_regressed").message
    assert fork().verdict_state != "ship"  # The same code, whose scores count.
    EDITS["prompt"](project)
    assert fork().verdict_state == "ship"


def test_fallen_traces_that_the_source_has_lost_come_from_the_store_and_stay_private(project, fork):
    fork(range(8))
    project.traces(map(trace, range(40, 80)))
    EDITS["code"](project)
    assert "t0, t1" in finding(fork(range(8)), "earlier_harm_remains").message
    home = project.folder / ".whatifd"
    shared = [path for name in ("repeats", "runs") for path in (home / name).rglob("*.*")]
    assert len(shared) == 4
    assert not [path for path in shared if "question 1" in path.read_text() or "BAD" in path.read_text()]
    assert fork().verdict_state == "ship"


@pytest.mark.parametrize("is_mended", [True, False])
def test_where_the_fallen_traces_are_gone_the_sample_grows_to_find_their_like(project, fork, is_mended):
    project.traces(map(trace, range(40)))
    fork(range(8))
    project.traces(map(trace, range(40, 120)))
    EDITS["code"](project)
    first = {row.trace_id for row in fork(scorer={"cache_mode": "read_only"}, name="other").traces}
    for path in project.folder.glob(".whatifd/store.sqlite*"):  # As in CI.
        path.unlink()
    hit = [] if is_mended else [n for n in range(40, 120) if f"t{n}" not in first][:20]
    report = fork(hit, name=None, selection={"baseline_cohort": {"max_limit": 80}})
    assert (report.verdict_state == "ship", len(report.traces) > len(first)) == (is_mended, True)


def switch(project, *arguments):
    project.git("checkout", *arguments)


@pytest.fixture
def blocked_branch(project, fork):
    """The branch `harm` got Don't Ship, and `main` is checked out."""
    project.git = partial(Project.git, project)
    Project.commit(project)
    switch(project, "-b", "harm")
    project.set(control={"mode": "replay"})
    Project.commit(project)
    assert fork(range(8)).verdict_state == "dont_ship"
    switch(project, "main")


def test_another_branch_does_not_pay_for_a_block_and_its_ship_does_not_lift_it(project, fork, blocked_branch):
    switch(project, "-b", "unrelated")
    report = fork(change={"system_prompt": "You are a calm support agent."})
    assert (report.verdict_state, report.methodology.control.repeats) == ("ship", 1)
    switch(project, "--force", "harm")
    EDITS["prompt"](project)
    assert fork(range(8), luck=1).verdict_state != "ship"


@pytest.mark.parametrize("start", ["harm", "main"])
def test_a_new_branch_is_no_fresh_chance(project, fork, blocked_branch, start):
    switch(project, "-b", "again", start)
    EDITS["prompt"](project)
    assert fork(range(8), luck=1).verdict_state != "ship"


def test_a_mend_is_not_blocked_by_one_old_failure_that_its_sample_lacks(project, fork):
    project.set(control={"mode": "recorded"})
    project.traces(trace(n, tags=["first"] * (n < 40) + ["later"] * (n > 0)) for n in range(41))
    assert fork(range(8), selection={"baseline_cohort": {"filter": "tag:first"}}).verdict_state == "dont_ship"
    EDITS["code"](project)
    assert fork([0], selection={"baseline_cohort": {"filter": "tag:later"}}).verdict_state == "ship"


def ship_something_else(project, fork):
    assert fork(change={"system_prompt": "You are a calm support agent."}).verdict_state == "ship"
    project.set(change={"system_prompt": "You are a kind support agent. Be brief."})


def rename_and_edit(project, _):
    project.set(name="renamed")
    EDITS["code"](project)


NEW_STARTS = {
    "refresh": lambda project, _: project.set(scorer={"cache_mode": "refresh"}),
    "off": lambda project, _: project.set(scorer={"cache_mode": "off"}),
    "renamed": rename_and_edit,
    "another ship": ship_something_else,
}


@pytest.mark.parametrize("is_mended", [True, False])
@pytest.mark.parametrize("start", NEW_STARTS)
def test_a_blocked_change_gets_no_fresh_draw_by_starting_anew(project, fork, start, is_mended):
    assert fork(range(8)).verdict_state == "dont_ship"
    NEW_STARTS[start](project, fork)
    assert (fork(() if is_mended else range(8), luck=1).verdict_state == "ship") == is_mended


def test_a_copy_in_another_folder_answers_for_the_same_change_and_for_no_other(project, fork, monkeypatch):
    project.git = partial(Project.git, project)
    Project.commit(project)
    assert fork(range(8)).verdict_state == "dont_ship"
    monkeypatch.setenv("LUCK", "1")
    for name, word, repeats in (("copy", "kind", 2), ("other", "calm", 1)):
        ignored = shutil.ignore_patterns(".*", "copy", "other")
        config = shutil.copytree(project.folder, project.folder / name, ignore=ignored) / project.path.name
        config.write_text(config.read_text().replace("kind", word))
        Project.commit(project)
        report = run_experiment(config)
        assert (report.verdict_state == "ship", report.methodology.control.repeats) == (
            word == "calm",
            repeats,
        )


def test_another_folders_agent_does_not_pay_for_a_block_of_the_same_change(project, fork, monkeypatch):
    project.git = partial(Project.git, project)
    other = shutil.copytree(project.folder, project.folder / "other", ignore=shutil.ignore_patterns(".*"))
    project.traces(map(trace, range(40, 80)))
    Project.commit(project)
    assert fork(range(40, 48)).verdict_state == "dont_ship"
    report = run_experiment(other / project.path.name)
    assert (report.verdict_state, report.methodology.control.repeats) == ("ship", 1)
    assert "earlier_falls_gone" not in codes(report)


@pytest.mark.parametrize("is_mended", [True, False])
def test_a_renamed_gate_does_not_clear_the_cases_that_fell_on_it(project, fork, is_mended):
    def scored_by(gate):
        minor = {"name": gate, "weight": 0, "gate": True, "check": {"not_contains": "BAD"}}
        return {"metrics": [{"name": "other", "check": {"not_contains": "never said"}}, minor]}

    project.traces(trace(n, tags=["early" if n < 40 else "late"]) for n in range(80))
    early, late = ({"baseline_cohort": {"filter": f"tag:{tag}"}} for tag in ("early", "late"))
    assert fork(range(12), selection=early, scorer=scored_by("old")).verdict_state == "dont_ship"
    report = fork(() if is_mended else range(12), selection=late, scorer=scored_by("new"))
    assert (report.verdict_state == "ship") == is_mended


def test_accepting_earlier_harm_works_once_even_if_it_is_left_in_the_config(project, fork):
    project.set(history={"accept_earlier_harm": True})
    assert fork(range(8)).verdict_state == "dont_ship"
    EDITS["code"](project)
    report = fork(range(8), luck=1)
    assert report.verdict_state != "ship"
    assert "did nothing" in finding(report, "earlier_harm_accepted").message
    assert "earlier_harm_accepted" not in codes(fork(range(8), history=None))
    report = fork(history={"accept_earlier_harm": True})
    assert (report.verdict_state, report.methodology.control.repeats) == ("ship", 1)
    assert "set aside" in finding(report, "earlier_harm_accepted").message


@pytest.mark.parametrize("keeps_the_line", [True, False])
@pytest.mark.parametrize("start", ["renamed", "another ship", "another branch"])
def test_a_block_follows_a_line_of_code(project, fork, start, keeps_the_line):
    def edit(word, answer):
        code = AGENT.replace('"kind" not in config.system_prompt', 'WORD != "kind"')
        project.write("agent.py", code.replace('return "Good"', f'return "{answer}"') + f'WORD = "{word}"\n')

    project.git = partial(Project.git, project)
    project.set(change=None)
    edit("plain", "Good")
    Project.commit(project)
    project.git("switch", "--create", "work")
    edit("kind", "Good")
    Project.commit(project)
    assert fork(range(8)).verdict_state == "dont_ship"
    if start == "another ship":
        edit("plain", "Fine")
        assert fork().verdict_state == "ship"
    elif start == "renamed":
        project.set(name="renamed")
    else:
        project.git("switch", "--create", "again", "main")
    edit("kind" if keeps_the_line else "calm", "Good")
    project.write("agent.py", (project.folder / "agent.py").read_text() + "UNUSED = 1\n")
    assert (fork(range(8), luck=1).verdict_state == "ship") != keeps_the_line
