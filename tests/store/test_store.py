"""Never paying twice, and never a stale hit."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.project import LOOKUP, codes, trace
from tests.standins.anthropic import KEY, Anthropic, error, grade, judged, strict_judge, text
from whatifd import ConfigError, WhatifdError

FEW = {"baseline_cohort": {"limit": 2}}


@pytest.fixture
def experiment(experiment):
    """The recordings' scores are stored like any others, so these tests have them all judged."""
    experiment.set(scorer={"judge_recordings": "always"})
    return experiment


def calls(anthropic):
    """Agent and judge calls since the last look."""
    counts = len(anthropic.agent_calls), len(anthropic.judge_calls)
    anthropic.requests.clear()
    return counts


def sql(experiment, statement):
    with closing(sqlite3.connect(experiment.folder / ".whatifd/store.sqlite")) as store, store:
        return store.execute(statement).fetchall()


def test_call_counts_cold_unchanged_and_for_a_second_candidate(experiment, anthropic):
    anthropic.agent = lambda body: f"Good, as told by {text(body['system'])}"
    first = experiment.run()
    assert calls(anthropic) == (40, 60)
    again = experiment.run()
    assert calls(anthropic) == (0, 0)
    assert again.traces == first.traces
    counted = ("replay_hits", "replay_misses", "score_hits", "score_misses", "writes")
    assert [getattr(first.cache_summary, name) for name in counted] == [0, 40, 0, 60, 100]
    assert [getattr(again.cache_summary, name) for name in counted] == [40, 0, 60, 0, 0]
    experiment.run(change={"system_prompt": "Be brief."})
    assert calls(anthropic) == (20, 20)


def test_identical_outputs_are_judged_once_but_repeats_are_all_replayed(experiment, anthropic):
    experiment.run(target={"repeats": 3})
    assert calls(anthropic) == (120, 40)
    experiment.run(target={"repeats": 4})
    assert calls(anthropic) == (40, 0)


def edit_traces(old, new):
    return lambda e: e.write("traces.jsonl", (e.folder / "traces.jsonl").read_text().replace(old, new))


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (edit_traces("question", "query"), (4, 4)),
        (edit_traces("helpful", "useful"), (2, 4)),
        (edit_traces("shipped", "lost"), (4, 2)),
        (edit_traces("Find an order", "Get an order"), (4, 0)),
        (edit_traces("haiku-4-5", "sonnet-4-6"), (4, 0)),
        (edit_traces("Recorded answer", "Other answer"), (0, 2)),
        (edit_traces('"model"', '"expected": "Soon", "model"'), (0, 4)),
        (edit_traces('"model"', '"model_parameters": {"max_tokens": 9}, "model"'), (4, 0)),
        (lambda e: e.set(change={"system_prompt": "HARM"}), (2, 2)),
        (lambda e: e.set(change={"overrides": {"max_tokens": 9}}), (2, 0)),
        (lambda e: e.set(control={"system_prompt": "Other"}), (2, 0)),
        (lambda e: e.set(target={"max_steps": 2}), (4, 0)),
        (lambda e: e.set(target={"tools": {"lookup": {"result": 1}}}), (4, 0)),
        (lambda e: e.set(timeouts={"replay_seconds": 50}), (4, 0)),
        (lambda e: e.set(scorer={"rubric_text": "Is it short?"}), (0, 4)),
        (lambda e: e.set(scorer={"judge_model_id": "claude-sonnet-4-6"}), (0, 4)),
        (lambda e: e.set(scorer={"show_original": True}), (0, 4)),
        (lambda e: e.set(scorer={"range": [0, 10]}), (0, 4)),
        (lambda e: e.set(decision={"confidence": 0.9}, scorer={"concurrency": 3}), (0, 0)),
        (lambda e: e.write("unrelated.py", "x = 1"), (0, 0)),
    ],
)
def test_each_input_of_the_builtin_keys(experiment, anthropic, edit, expected):
    experiment.traces(trace(n, tool=True, tools=[LOOKUP]) for n in range(2))
    experiment.run()
    calls(anthropic)
    edit(experiment)
    experiment.run()
    assert calls(anthropic) == expected


def test_another_endpoint_is_a_miss(experiment, anthropic, monkeypatch):
    experiment.run(selection=FEW)
    with Anthropic() as other:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", other.url)
        experiment.run()
        assert calls(other) == (4, 4)


@pytest.fixture
def own_code(experiment):
    experiment.write(
        "my_agent.py", "import helper\ndef run(trace, config, tools): return config.system_prompt[:3]"
    )
    experiment.write("my_scorers.py", "def score(case): return 1")
    experiment.write("helper.py", "")
    experiment.write("new_prompt.md", "You are new.")
    experiment.set(
        selection=FEW,
        target={"runner": "python:my_agent:run"},
        scorer={"score_fn": "python:my_scorers:score"},
        change={"system_prompt": None, "system_prompt_file": "new_prompt.md"},
    )
    return experiment


def install(experiment):
    experiment.write("some_package-2.0.dist-info/.DS_Store", "")


@pytest.mark.parametrize(
    ("edit", "is_the_same"),
    [
        (lambda e: None, True),
        (lambda e: e.write("helper.py", "x = 1"), False),
        (lambda e: e.write("prompts/other.j2", "Be rude."), False),
        (lambda e: e.write("README.md", "No code names this."), True),
        (lambda e: e.write("new_prompt.md", "You are newer."), False),
        (lambda e: e.write("old-report.json", e.run().to_json()), True),
        (lambda e: e.write("second.yaml", e.path.read_text()), True),
        (install, False),
    ],
)
def test_user_code_runs_anew_and_an_edit_makes_a_new_experiment(own_code, monkeypatch, edit, is_the_same):
    monkeypatch.syspath_prepend(own_code.folder)
    own_code.run()
    edit(own_code)
    report = own_code.run()
    assert (report.cache_summary.replay_hits, report.cache_summary.score_hits) == (0, 0)
    assert ("earlier_runs" in codes(report)) == is_the_same


@pytest.mark.parametrize(
    ("edit", "hits"),
    [
        (lambda e: e.write("notes.txt", "Unwatched."), (4, 4)),
        (lambda e: e.write("helper.py", "x = 1"), (0, 4)),
        (lambda e: e.write("my_scorers.py", "def score(case): return 1  # Edited."), (4, 0)),
        (install, (0, 0)),
    ],
)
def test_each_input_of_the_keys_for_watched_code(own_code, monkeypatch, edit, hits):
    monkeypatch.syspath_prepend(own_code.folder)
    own_code.set(target={"watch": ["my_agent.py", "help*.py"]}, scorer={"watch": "my_scorers.py"})
    own_code.run()
    edit(own_code)
    summary = own_code.run().cache_summary
    assert (summary.replay_hits, summary.score_hits) == hits


def test_an_edit_to_code_outside_the_project_makes_a_new_experiment(own_code, monkeypatch, tmp_path_factory):
    library = tmp_path_factory.mktemp("library")
    monkeypatch.setenv("PYTHONPATH", str(library))
    monkeypatch.syspath_prepend(library)
    (library / "shared.py").write_text("def run(trace, config, tools):\n    return 'Good'\n")
    own_code.write("importer.py", "from shared import run\n")
    own_code.run(target={"runner": "python:importer:run"})
    (library / "unused.py").write_text("x = 1")
    assert "earlier_runs" in codes(own_code.run())
    (library / "shared.py").write_text("def run(trace, config, tools):\n    return 'Better'\n")
    assert "earlier_runs" not in codes(own_code.run())


def test_a_watch_that_matches_nothing_is_an_error(own_code):
    with pytest.raises(ConfigError, match=r"target\.watch: 'src/\*\*' matches no file"):
        own_code.run(target={"watch": "src/**"})


@pytest.mark.parametrize(
    ("mode", "second", "third"), [("on", 0, 0), ("off", 4, 2), ("read_only", 2, 2), ("refresh", 4, 0)]
)
def test_cache_modes(experiment, anthropic, mode, second, third):
    experiment.run(selection=FEW)
    calls(anthropic)
    experiment.run(scorer={"cache_mode": mode}, change={} if mode == "on" else {"system_prompt": "Other"})
    assert calls(anthropic)[0] == second
    experiment.run(scorer={"cache_mode": "auto"})
    assert calls(anthropic)[0] == third


def test_entries_warn_when_old_and_then_expire(experiment, anthropic):
    experiment.run()
    sql(experiment, "UPDATE entries SET created = created - 40 * 86400")
    stale = experiment.run()
    assert (stale.verdict_state, "cache_stale" in codes(stale), stale.cache_summary.stale_hits) == (
        "ship",
        True,
        80,
    )
    sql(experiment, "UPDATE entries SET created = created - 60 * 86400")
    expired = experiment.run(scorer={"cache_mode": "read_only"})
    assert (expired.verdict_state, expired.cache_summary.expired_hits) == ("inconclusive", 80)
    calls(anthropic)
    assert experiment.run(scorer={"cache_mode": "auto"}).verdict_state == "ship"
    assert calls(anthropic) == (40, 40)


def test_errors_are_not_cached(experiment, anthropic):
    anthropic.agent = lambda body: error(400) if "kind" in text(body["system"]) else "Good"
    assert experiment.run().verdict_state == "dont_ship"
    anthropic.agent = lambda body: "Good"
    calls(anthropic)
    assert experiment.run().verdict_state == "ship"
    assert calls(anthropic) == (20, 0)


def test_resume_keeps_the_sample_and_bad_scores_and_repeats_only_outside_failures(experiment, anthropic):
    def agent(body):
        return error(400) if text(body["messages"][0]["content"]) == "question 5" else "Good"

    anthropic.agent = agent
    anthropic.judge = lambda body: error(400) if judged(body) == "Recorded answer 3" else grade(0.6)
    experiment.traces(trace(n) for n in range(12))
    first = experiment.run(scorer={"cache_mode": "off"})
    experiment.traces(trace(n) for n in range(50, 62))
    anthropic.agent, anthropic.judge = lambda body: "Good", strict_judge
    calls(anthropic)
    resumed = experiment.run(resume=True, selection={"baseline_cohort": {"limit": 12}})
    assert calls(anthropic) == (0, 1)
    assert [(row.trace_id, row.candidate) for row in resumed.traces] == [
        (row.trace_id, row.candidate) for row in first.traces
    ]


def test_a_score_fn_runs_anew_and_pays_for_no_judge_call_twice(experiment, anthropic):
    experiment.write(
        "panel.py",
        "import os\n"
        "async def score(case, judge):\n"
        "    return min([await judge.grade(case) for _ in range(2)]) * float(os.environ['SCALE'])\n",
    )
    experiment.set(selection=FEW, scorer={"score_fn": "python:panel:score"})
    for scale, judge_calls in ((1, 8), (0.5, 0)):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SCALE", str(scale))
            report = experiment.run()
        assert (report.cohort_results[0].recorded_mean, calls(anthropic)[1]) == (scale, judge_calls)


@pytest.mark.parametrize("damage", ["file", "entry"])
def test_a_damaged_store_is_set_aside(experiment, anthropic, damage):
    experiment.run(change={"system_prompt": "HARM"})
    if damage == "file":
        (experiment.folder / ".whatifd/store.sqlite").write_bytes(b"not a database" * 500)
    else:
        sql(
            experiment,
            "UPDATE entries SET value = CAST(replace(value, '0.0', '1.0') AS BLOB) WHERE kind = 'score'",
        )
    assert experiment.run().verdict_state == "dont_ship"
    assert list(experiment.folder.glob(".whatifd/store.sqlite.aside-*"))


def test_a_later_format_is_left_alone(experiment, anthropic):
    experiment.run(selection=FEW)
    sql(experiment, "PRAGMA user_version = 99")
    with pytest.raises(WhatifdError, match="Upgrade whatifd"):
        experiment.run()
    assert sql(experiment, "SELECT count(*) FROM entries") == [(8,)]


def test_no_credential_is_stored(experiment, anthropic):
    anthropic.agent = lambda body: f"My key is {KEY}"
    experiment.run(selection=FEW)
    files = [path for path in (experiment.folder / ".whatifd").rglob("*") if path.is_file()]
    assert any(b"My key is" in path.read_bytes() for path in files)
    assert not any(KEY.encode() in path.read_bytes() for path in files)


def test_the_cache_commands_leave_history_alone(experiment, anthropic, whatifd):
    experiment.run(selection=FEW)
    assert [line.split()[:2] for line in whatifd("cache", "stats").stdout.splitlines()[2:]] == [
        ["replay", "4"],
        ["score", "4"],
    ]
    assert "All 8 entries" in whatifd("cache", "verify").stdout
    sql(experiment, "UPDATE entries SET value = x'00' WHERE rowid = 3")
    damaged = whatifd("cache", "verify")
    assert (damaged.returncode, "cache rebuild" in damaged.stderr) == (2, True)
    assert "Kept 7 entries" in whatifd("cache", "rebuild").stdout
    assert "Deleted 0 entries" in whatifd("cache", "prune").stdout
    assert "Deleted 7 entries" in whatifd("cache", "prune", "--older-than-days", 0).stdout
    (record,) = experiment.folder.glob(".whatifd/runs/**/*.json")
    assert json.loads(record.read_text())["case_count"] == 2


def test_a_check_against_a_baseline_sees_the_providers_drift(experiment, anthropic):
    nightly = {"control": {"mode": "baseline"}, "change": {"system_prompt": None}}
    assert experiment.run(**nightly, scorer={"cache_mode": "on"}).verdict_state == "ship"
    anthropic.agent = lambda body: "BAD"
    assert experiment.run().verdict_state == "ship"
    assert experiment.run(scorer={"cache_mode": "auto"}).verdict_state == "dont_ship"


def test_a_new_judge_rates_the_baselines_outputs_again(experiment, anthropic):
    experiment.run(control={"mode": "baseline"})
    anthropic.judge = lambda body: grade(0.6)
    report = experiment.run(scorer={"rubric_text": "Be harsh."})
    assert (report.verdict_state, {row.control for row in report.traces}) == ("ship", {0.6})


def test_the_judges_fingerprint_follows_the_scorer_and_not_the_agent_beside_it(experiment):
    from whatifd.config import load_config
    from whatifd.scoring.identity import scorer_fingerprints

    def fingerprint(prompt, limit, comment=""):
        source = (
            f"PROMPT = {prompt!r}\ndef run(*_): return PROMPT\nLIMIT = {limit}\ndef helper(): return LIMIT\n"
        )
        experiment.write("both.py", source + f"def score(case): return helper() {comment}")
        return scorer_fingerprints(
            load_config(experiment.set(scorer={"score_fn": "python:both:score"}))
        ).judge

    assert fingerprint("old", 1) == fingerprint("new", 1, "# A note.") != fingerprint("old", 0)
