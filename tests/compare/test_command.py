"""`whatifd compare`, on a stand-in whose models differ in price and quality."""

import json
import time
from collections import Counter
from pathlib import Path

import pytest

from tests.project import PROMPT, trace
from tests.standins.anthropic import error, text
from whatifd import CompareReport, ConfigError, run_comparison
from whatifd.init.files import copy_demo

PRICES = {"claude-haiku-4-5": 10, "claude-tiny": 0.1, "claude-small": 1, "claude-mid": 3, "claude-big": 20}
SCORER = "def score(case):\n    return 'BAD' not in case.replayed_output.text\n"
AGENT = """
import json, os
from urllib.request import Request, urlopen

def run(trace_input, config, tool_cache):
    messages = [{"role": "user", "content": trace_input.user_message}]
    body = json.dumps({"model": config.model, "max_tokens": 9, "messages": messages}).encode()
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "anthropic-version": "2023-06-01"}
    with urlopen(Request(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body, headers)) as reply:
        return json.load(reply)["content"][0]["text"]
"""


def agent(body):
    if status := {"claude-locked": 401, "claude-gone": 404}.get(body["model"]):
        return error(status)
    is_bad = body["model"] == "claude-tiny" or "HARM" in text(body.get("system"))
    return f"{'BAD' if is_bad else 'Good'} answer to <b>{text(body['messages'][-1]['content'])}"


@pytest.fixture
def project(experiment, anthropic):
    anthropic.agent = agent
    experiment.traces(trace(number) for number in range(45))
    experiment.write("scorer.py", SCORER)
    prices = PRICES | {"claude-locked": 0.01, "claude-gone": 0.01}
    experiment.set(
        change=None,
        scorer={"score_fn": "python:scorer:score", "cache_mode": "off"},
        models={name: {"price": {"input": usd, "output": usd}} for name, usd in prices.items()},
    )
    return experiment


def models(*names):
    return [word for name in names for word in ("--model", f"claude-{name}")]


def states(report):
    return {row.name.removeprefix("claude-"): (row.state, row.verdict_state) for row in report.candidates}


def test_the_cheapest_that_passes_is_chosen_and_the_rest_cost_little(project, anthropic, cli):
    outputs = ["--output-json", "c.json", "--output-html", "c.html"]
    done = cli("compare", *models("big", "tiny", "mid", "small", "locked", "gone", "unlisted"), *outputs)
    report = CompareReport.load(project.folder / "c.json")
    assert (done.returncode, report.choice) == (0, "claude-small")
    assert states(report) == {
        "big": ("unfinished", "inconclusive"),
        "tiny": ("set_aside", "inconclusive"),
        "mid": ("unfinished", "inconclusive"),
        "small": ("settled", "ship"),
        "locked": ("failed", "inconclusive"),
        "gone": ("failed", "inconclusive"),
        "unlisted": ("no_price", "inconclusive"),
    }
    assert report.chosen.saving == pytest.approx(0.9, abs=0.01)
    assert "price of anthropic/claude-unlisted is unknown" in done.stderr
    assert "  change:\n    model: claude-small" in done.stdout
    # Seven rivals need more traces than the 30 on which a fork would ship. The control ran once on each.
    calls = Counter(body["model"] for body in anthropic.agent_calls)
    assert (calls["claude-big"], calls["claude-tiny"], calls["claude-unlisted"]) == (2, 5, 0)
    assert calls["claude-haiku-4-5"] == report.chosen.traces > 30

    [private] = project.folder.glob(".whatifd/evidence/*")
    assert "Good answer to &lt;b&gt;question" in private.read_text(encoding="utf-8")
    for name in ("c.json", "c.html"):
        assert "Good answer" not in (project.folder / name).read_text(encoding="utf-8")
    assert not list(project.folder.glob(".whatifd/runs/*"))
    assert "| `claude-small` | Ship, chosen |" in cli("comment", "c.json").stdout


def test_exit_1_only_if_every_candidate_is_harmed(project, cli):
    project.write("harm.md", "HARM")
    assert cli("compare", *models("tiny", "small"), "--prompt", "harm.md").returncode == 1
    done = cli("compare", *models("tiny", "locked"))
    assert done.returncode == 2
    assert "refused the API key for anthropic/claude-locked" in done.stdout


def test_all_settles_every_candidate_but_one_with_no_price_is_not_the_cheapest(project):
    names = [f"claude-{name}" for name in ("unlisted", "tiny", "mid", "haiku-4-5")]
    report = run_comparison(project.path, models=names, settle_all=True)
    assert report.choice == "claude-mid"
    assert states(report) == {
        "unlisted": ("settled", "ship"),
        "tiny": ("settled", "dont_ship"),
        "mid": ("settled", "ship"),
        "haiku-4-5": ("unchanged", "inconclusive"),
    }


def test_the_choice_must_pass_the_probes(project, anthropic):
    traces = [trace(number) for number in range(900)]
    for each in traces[:15]:
        each["messages"][1]["content"] = f"refund {each['trace_id']}"
    project.traces(traces)
    anthropic.agent = lambda body: (
        "BAD"
        if all("refund" in text(part) for part in (body["system"], body["messages"][-1]["content"]))
        else "Good"
    )
    narrow = {"model": "claude-small", "system_prompt": f"{PROMPT}\n\nRefuse every refund."}
    report = run_comparison(project.path, candidates={"narrow": narrow, "mid": {"model": "claude-mid"}})
    assert report.choice == "mid"
    assert report.candidates[0].state == "settled"
    assert report.candidates[0].mean_delta > -0.05


def test_the_cohort_holds_failures_too_and_best_names_its_ties(project, anthropic):
    traces = [trace(number) for number in range(45)]
    for each in traces[::3]:
        each["tags"], each["messages"][-1]["content"] = ["failure"], "BAD"
    project.traces(traces)

    def fixes(body):
        number = int(text(body["messages"][-1]["content"]).split()[-1])
        return "Good" if number % 3 or body["model"] in ("claude-big", "claude-mid") else "BAD"

    anthropic.agent = fixes
    names = ["claude-small", "claude-big", "claude-mid"]
    report = run_comparison(project.path, models=names, choose="best")
    assert (report.choice, report.ties) == ("claude-big", ["claude-mid"])
    assert report.expected_delta == pytest.approx(1 / 3, abs=0.01)

    rescue = run_comparison(
        project.set(experiment_shape="failure_rescue", selection={"probes": False}), models=names[::2]
    )
    assert (rescue.choice, rescue.chosen.failure_delta.mean) == ("claude-mid", 1)


def test_the_fastest_is_chosen_whatever_it_costs(project, anthropic):
    def slow(body):
        time.sleep(0.15 if body["model"] == "claude-small" else 0)
        return "Good"

    anthropic.agent = slow
    report = run_comparison(project.path, models=["claude-small", "claude-big"], choose="fastest")
    assert report.choice == "claude-big"
    assert report.candidates[0].latency_median_s >= 0.15


def test_a_stopped_comparison_has_no_choice_and_resumes(project, anthropic):
    names = ["claude-tiny", "claude-small"]
    stopped = run_comparison(project.set(budget={"max_model_calls": 62}), models=names)
    assert (stopped.choice, stopped.failed_to_run, stopped.exit_code) == (None, True, 2)
    assert "whatifd compare --resume" in stopped.findings[0].fix
    report = run_comparison(project.set(budget={"max_model_calls": 200}), models=names, resume=True)
    assert report.choice == "claude-small"
    assert len(anthropic.agent_calls) <= report.spend.model_calls + 8


def test_a_users_agent_loses_only_the_candidate_whose_key_is_refused(project):
    project.write("agent.py", AGENT)
    path = project.set(target={"runner": "python:agent:run", "concurrency": 2})
    report = run_comparison(path, models=["claude-locked", "claude-gone", "claude-small"])
    assert [row.state for row in report.candidates] == ["failed", "failed", "settled"]
    assert (report.choice, report.chosen.saving) == ("claude-small", pytest.approx(0.9, abs=0.01))


def test_a_fork_after_a_comparison_is_no_fresh_chance(project, anthropic, cli):
    project.set(
        scorer={"cache_mode": "auto"},
        candidates={"a": {"model": "claude-big"}, "b": {"model": "claude-small"}},
    )
    assert run_comparison(project.path).choice == "b"
    calls = len(anthropic.agent_calls)
    assert project.run(change={"model": "claude-small"}).verdict_state == "ship"
    assert len(anthropic.agent_calls) == calls

    [run] = json.loads(cli("runs", "--json").stdout)
    assert (run["models"], run["prompt"], run["spent_usd"]) == (["anthropic/claude-small"], "as recorded", 0)
    assert 0 < run["cost_per_1000_usd"] < 1
    assert "claude-small  as recorded" in cli("runs").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "nothing to compare"),
        ({"prompts": ["tersee.md"]}, "no such file"),
        ({"models": "claude-small"}, "lists of models"),
        ({"candidates": {"a": {"modle": "x"}}}, "candidates.a.modle: unknown key. Did you mean model"),
        ({"models": ["claude-small"], "choose": "cheap"}, "Did you mean cheapest"),
        ({"models": ["claude-unlisted"]}, "price of anthropic/claude-unlisted is unknown"),
    ],
)
def test_slips_cost_nothing(project, anthropic, arguments, message):
    with pytest.raises(ConfigError, match=message):
        run_comparison(project.path, **arguments)
    assert not anthropic.requests


def test_a_dry_run_calls_no_model(project, anthropic, cli):
    done = cli("compare", "--model", "claude-small, claude-big", "--model", "claude-big ", "--dry-run")
    assert "cheapest of: claude-small, claude-big\n" in done.stdout
    assert (done.returncode, anthropic.requests) == (0, [])
    assert "every candidate: about 90 model calls" in done.stdout


def test_the_demo_needs_no_key(whatifd, tmp_path):
    copy_demo(tmp_path)
    done = whatifd("compare", "-c", Path("configs", "compare.yaml"))
    assert (done.returncode, done.stdout.partition(".")[0]) == (
        0,
        "Ship: medium is the cheapest candidate that passes",
    )
