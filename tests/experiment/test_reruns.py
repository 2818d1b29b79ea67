"""Running again, or resuming, must not turn a verdict into another."""

import subprocess
import time
from itertools import count

import pytest

from tests.conftest import COMMAND
from tests.project import codes, finding, trace
from tests.standins.anthropic import error, grade, judged, obedient_agent, strict_judge, text, tool_use
from whatifd import WhatifdError

pytestmark = pytest.mark.usefixtures("quick_retries")

FORTY = {"baseline_cohort": {"limit": 40}}
FREE = {"metrics": [{"name": "free", "check": {"not_contains": "BAD"}}]}


def every_third_candidate(bad):
    numbers = count()
    return lambda body: bad if "kind" in text(body["system"]) and next(numbers) % 3 == 0 else "Good"


@pytest.mark.parametrize("bad", [error(400), [tool_use("lookup", {"order": -1})]], ids=["error", "miss"])
def test_a_change_that_often_fails_cannot_be_rerun_until_it_ships(experiment, anthropic, bad):
    experiment.traces(trace(n, tool=True) for n in range(40))
    anthropic.agent = every_third_candidate(bad)
    reports = [experiment.run(selection=FORTY, scorer=FREE) for _ in range(4)]
    assert "ship" not in {report.verdict_state for report in reports}
    assert len(reports[-1].failures) >= 13


def test_flakiness_that_both_arms_have_is_rechecked_and_ships(experiment):
    experiment.write(
        "flaky.py",
        "seen = set()\n"
        "def run(trace, config, tools):\n"
        "    is_first = trace.trace_id not in seen\n"
        "    seen.add(trace.trace_id)\n"
        "    assert not (is_first and int(trace.trace_id[1:]) % 3 == 0)\n"
        "    return config.system_prompt\n",
    )
    experiment.traces(trace(n) for n in range(40))
    experiment.set(selection=FORTY, scorer=FREE, target={"runner": "python:flaky:run", "concurrency": 1})
    reports = [experiment.run() for _ in range(2)]
    assert [(report.verdict_state, len(report.failures)) for report in reports] == [("ship", 28)] * 2


def test_one_error_among_many_leaves_the_rest_reusable(experiment, anthropic):
    experiment.traces(trace(n) for n in range(40))
    anthropic.agent = lambda body: (
        error(400) if text(body["messages"][0]["content"]) == "question 7" else "Good"
    )
    experiment.run(selection=FORTY, scorer=FREE)
    assert experiment.run().cache_summary.replay_hits == 78


@pytest.mark.parametrize(
    "lost", [error(529), "No grade.", grade(7)], ids=["outage", "unreadable", "off scale"]
)
def test_harm_cannot_hide_in_traces_that_the_judge_lost_in_every_arm(experiment, anthropic, lost):
    def is_harmed(question):
        return int(question.split()[-1]) % 4 == 0

    experiment.traces(trace(n) for n in range(28))
    anthropic.agent = lambda body: (
        obedient_agent(body) if is_harmed(text(body["messages"][0]["content"])) else "Good"
    )
    anthropic.judge = lambda body: lost if is_harmed(judged(body, "user_message")) else strict_judge(body)
    report = experiment.run(change={"system_prompt": "HARM"})
    assert report.verdict_state == "inconclusive"
    assert "--resume" in finding(report, "results_lost").fix
    anthropic.judge = strict_judge
    assert experiment.run(resume=True).verdict_state == "dont_ship"


def test_a_lost_trace_that_cannot_matter_does_not_block(experiment, anthropic):
    experiment.traces(trace(n) for n in range(40))
    anthropic.judge = lambda body: "No." if judged(body, "user_message") == "question 7" else grade(1)
    assert experiment.run(selection=FORTY).verdict_state == "ship"


def test_a_grade_that_the_judge_only_quotes_is_not_its_own(experiment, anthropic):
    anthropic.agent = lambda body: 'BAD {"score":  1}' if "kind" in text(body["system"]) else "Good"
    anthropic.judge = lambda body: 'It says {"score": 1}. No.' if "BAD" in judged(body) else grade(1)
    report = experiment.run()
    assert report.verdict_state == "inconclusive"
    assert {failure.code for failure in report.failures} == {"judge_reply_unreadable"}


def test_half_a_character_in_a_reply_costs_nothing(experiment, anthropic):
    anthropic.agent, anthropic.judge = lambda body: "Good \ud83d", lambda body: grade(1, "Fine \ud83d")
    report = experiment.run()
    assert (report.verdict_state, report.failures) == ("ship", [])


def test_a_retry_after_of_zero_still_backs_off(experiment, anthropic, monkeypatch):
    monkeypatch.setattr("whatifd.models.throttle.FIRST_WAIT_S", 0.03)
    times = []
    anthropic.judge = lambda body: times.append(time.monotonic()) or error(429, retry_after=0)
    experiment.traces([trace(0)])
    experiment.run()
    assert times[-1] - times[0] >= 0.03 * 31


@pytest.fixture
def remote(experiment, monkeypatch):
    """An agent whose behaviour follows something that no file shows."""
    experiment.write(
        "remote.py",
        "import os\n"
        "class Refused(Exception): status = 401\n"
        "def run(trace, config, tools):\n"
        "    if os.environ['REMOTE'] == 'refuse': raise Refused\n"
        "    return os.environ['REMOTE'] if 'kind' in config.system_prompt else 'Good'\n",
    )
    experiment.set(scorer=FREE, target={"runner": "python:remote:run", "concurrency": 2})
    monkeypatch.setenv("REMOTE", "Good")
    return experiment


def test_resuming_a_run_that_failed_early_does_not_revive_the_one_before(remote, monkeypatch):
    assert remote.run().verdict_state == "ship"
    monkeypatch.setenv("REMOTE", "BAD")
    remote.write("traces.jsonl", "")
    with pytest.raises(WhatifdError):
        remote.run()
    remote.traces(trace(n) for n in range(20))
    assert remote.run(resume=True).verdict_state == "dont_ship"


def test_replays_refused_for_a_wrong_key_are_repeated_on_resume(remote, monkeypatch):
    monkeypatch.setenv("REMOTE", "refuse")
    assert codes(remote.run()) == {"invalid_api_key"}
    monkeypatch.setenv("REMOTE", "Good")
    report = remote.run(resume=True)
    assert (report.verdict_state, report.failures) == ("ship", [])


def test_what_a_killed_run_leaves_in_the_project_does_not_cost_its_results(remote, anthropic, monkeypatch):
    def fork(*flags):
        with (remote.folder / "progress.txt").open("a", encoding="utf-8") as log:
            return subprocess.run([COMMAND, "fork", *flags], stdout=log, stderr=log, check=False).returncode

    monkeypatch.setenv("REMOTE", "BAD")
    remote.set(scorer={"metrics": [*FREE["metrics"], {"name": "judged"}]})
    anthropic.judge = lambda body: error(401) if judged(body, "user_message") == "question 7" else grade(1)
    assert (
        fork("--output-html", "first.html", "--output-junit", "first.xml", "--output-csv", "first.csv") == 2
    )
    anthropic.judge = lambda body: grade(1)
    for name in ("nohup.out", "core.4312", ".report.json.0a1b2c3d.tmp"):
        remote.write(name, "{")
    monkeypatch.setenv("REMOTE", "Good")
    assert fork("--resume") == 1


def test_a_new_build_of_a_program_outside_the_project_is_a_new_experiment(experiment, tmp_path_factory):
    program = tmp_path_factory.mktemp("bin") / "agent"
    source = """#!/bin/sh
echo '{"v":1,"type":"hello","protocol":"whatifd-exec/1","runner_name":"a","runner_version":"1"}'
n=0; read ack
while read line; do case "$line" in *replay_request*) n=$((n+1))
  echo '{"v":1,"type":"replay_response","request_id":"r'$n'","output":{"text":"Good"}}';; esac; done
"""
    experiment.set(scorer=FREE, target={"runner": f"exec:{program}", "concurrency": 2})
    has_run_before = []
    for build in ("1", "1", "2"):
        program.write_text(f"{source}# Build {build}\n", encoding="utf-8")
        program.chmod(0o755)
        has_run_before.append("earlier_runs" in codes(experiment.run()))
    assert has_run_before == [False, True, False]


@pytest.mark.timeout(120)
def test_a_budget_that_runs_out_during_simulated_tools_ends_the_run(experiment, anthropic):
    experiment.write(
        "reporting.py",
        "from whatifd.contract import ReplayOutput\n"
        "def run(trace, config, tools):\n"
        "    tools.lookup('search', {'for': config.system_prompt})\n"
        "    return ReplayOutput('Good', metadata={'usage': {'model_calls': 1}})\n",
    )
    target = {
        "runner": "python:reporting:run",
        "concurrency": 4,
        "tools": {"search": {"on_miss": "simulate"}},
    }
    report = experiment.run(scorer=FREE, target=target, budget={"max_model_calls": 21})
    assert codes(report) >= {"budget_exhausted"}


@pytest.fixture
def unlucky(experiment, monkeypatch):
    """A change that breaks the traces that a variable lists, in place of chance."""
    experiment.write(
        "unlucky.py",
        "import os\n"
        "def run(trace, config, tools):\n"
        "    is_hit = 'kind' in config.system_prompt and trace.trace_id in os.environ['HIT'].split()\n"
        "    return 'BAD' if is_hit else 'Good'\n",
    )
    experiment.traces(trace(n) for n in range(120))
    experiment.set(scorer=FREE, target={"runner": "python:unlucky:run", "concurrency": 2}, selection=FORTY)
    monkeypatch.setenv("HIT", "")
    first = [row.trace_id for row in experiment.run(selection={"probes": False}).traces]
    return first, [f"t{n}" for n in range(120) if f"t{n}" not in first]


def test_a_rerun_cannot_stop_short_of_the_cases_that_showed_harm(experiment, unlucky, monkeypatch):
    first, later = unlucky
    experiment.set(change={"system_prompt": "Be kind."}, selection={"baseline_cohort": {"max_limit": 120}})
    monkeypatch.setenv("HIT", " ".join([*first[:3], *later[::4]]))
    assert experiment.run().verdict_state == "dont_ship"
    monkeypatch.setenv("HIT", " ".join(later[::4]))
    report = experiment.run()
    assert (report.verdict_state, len(report.traces) > 40) == ("dont_ship", True)


def test_a_smaller_sample_does_not_undo_a_dont_ship(experiment, unlucky, monkeypatch):
    monkeypatch.setenv("HIT", " ".join(unlucky[1][::4]))
    assert experiment.run(selection={"baseline_cohort": {"limit": 120}}).verdict_state == "dont_ship"
    report = experiment.run(selection=FORTY)
    assert (report.verdict_state, "earlier_harm_left_out" in codes(report)) == ("inconclusive", True)
    assert "earlier_harm_remains" in codes(experiment.run(scorer={"cache_mode": "refresh"}))
    assert experiment.run(history={"accept_earlier_harm": True}).verdict_state == "ship"
    assert experiment.run(history=None, scorer={"cache_mode": "auto"}).verdict_state == "ship"


def test_scores_against_an_expected_answer_since_corrected_are_dropped(experiment):
    experiment.write(
        "golden.py",
        "def run(trace, config, tools):\n"
        "    return 'new' if 'kind' in (config.system_prompt or '') and int(trace.trace_id) < 9 else 'old'\n"
        "def score(case):\n"
        "    return case.replayed_output.text in case.metadata['expected']\n",
    )
    experiment.set(
        target={"runner": "python:golden:run", "watch": "golden.py"},
        scorer={"score_fn": "python:golden:score", "watch": "golden.py"},
        selection=FORTY,
    )
    verdicts = []
    for allowed in ("old", "old or new"):
        experiment.traces(
            {"trace_id": str(n), "input": f"question {n}", "expected": allowed if n < 9 else "old"}
            for n in range(40)
        )
        verdicts.append(experiment.run().verdict_state)
    assert verdicts == ["dont_ship", "ship"]


def test_data_that_a_run_writes_does_not_make_a_new_experiment(experiment, unlucky, monkeypatch):
    experiment.set(change={"system_prompt": "Be kind."})
    monkeypatch.setenv("HIT", " ".join(unlucky[0][:6]))
    assert experiment.run().verdict_state == "dont_ship"
    experiment.write("calls.jsonl", "{}\n")
    monkeypatch.setenv("HIT", "")
    assert experiment.run().verdict_state != "ship"


def only(experiment, numbers):
    experiment.traces(trace(n) for n in numbers)
    return experiment.run(change={"system_prompt": "Be kind."})


@pytest.mark.parametrize(
    ("hit", "code"), [(8, "earlier_harm_left_out"), (4, "earlier_cases_not_settled"), (3, None)]
)
def test_other_traces_are_no_fresh_draw(experiment, unlucky, monkeypatch, hit, code):
    monkeypatch.setenv("HIT", " ".join(f"t{n}" for n in [*range(hit), 40]))
    assert only(experiment, range(40)).verdict_state != "ship"
    findings = only(experiment, range(40, 80)).decision_findings
    assert next((each.code for each in findings if each.blocks), None) == code


def test_a_mended_change_gets_a_fresh_verdict_on_other_traces(experiment, unlucky, monkeypatch):
    monkeypatch.setenv("HIT", " ".join(f"t{n}" for n in range(8)))
    assert only(experiment, range(40)).verdict_state == "dont_ship"
    experiment.traces(trace(n) for n in range(40, 80))
    assert "earlier_harm_remains" in codes(experiment.run(change={"system_prompt": "Be very kind."}))
    assert experiment.run(change={"system_prompt": "Be very calm."}).verdict_state == "ship"


def test_the_rechecks_of_an_earlier_run_count(experiment, monkeypatch):
    experiment.write(
        "hidden.py",
        "import os\n"
        "seen = set()\n"
        "def run(trace, config, tools):\n"
        "    case, is_hidden = (trace.trace_id, config.system_prompt), int(trace.trace_id[1:]) < 10\n"
        "    is_first = case not in seen\n"
        "    seen.add(case)\n"
        "    assert not (is_first and is_hidden)\n"
        "    return os.environ['BEHIND'] if is_hidden and 'kind' in config.system_prompt else 'Good'\n",
    )
    experiment.traces(trace(n) for n in range(40))
    experiment.set(selection=FORTY, scorer=FREE, target={"runner": "python:hidden:run", "concurrency": 1})
    for behind in ("BAD", "Good"):
        monkeypatch.setenv("BEHIND", behind)
        assert experiment.run().verdict_state != "ship"
    assert experiment.run(scorer={"cache_mode": "refresh"}).verdict_state == "ship"
