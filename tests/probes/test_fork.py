"""Probes in whole runs. The sample holds no refund, so only a probe can see what the change does to them."""

import json
from xml.etree import ElementTree

import pytest

from tests.probes.shop import (
    HARMFUL,
    HARMLESS,
    PROMPT,
    agent,
    asks_for_refund,
    is_refund,
    lacks_rule,
    request,
)
from tests.project import LOOKUP, codes, finding
from tests.slips.project import Project
from tests.standins.anthropic import error, text, tool_use
from whatifd import Report
from whatifd.report import junit, markdown

SEED = 1
ANY_ANSWER = {"metrics": [{"name": "fine", "check": {"not_contains": "BAD"}}]}


@pytest.fixture
def shop(experiment, anthropic):
    experiment.traces(map(request, range(400)))
    experiment.set(
        change={"system_prompt": HARMFUL},
        scorer=ANY_ANSWER,
        selection={"seed": SEED, "baseline_cohort": {"limit": 20}},
    )
    anthropic.agent = agent()
    return experiment


def states(report):
    return {probe.seed: probe.state for probe in report.probes}


def assert_unsampled(report):
    assert not any(is_refund(int(row.trace_id[1:])) for row in report.traces)


def test_a_deleted_rule_is_caught_and_every_format_says_what_was_tried(shop, anthropic, cli):
    shop.set(scorer={"metrics": None})
    outputs = [part for kind in ("json", "md", "html", "junit") for part in (f"--output-{kind}", f"r.{kind}")]
    done = cli("fork", *outputs)
    report = Report.load("r.json")
    assert_unsampled(report)
    assert (done.returncode, report.cohort_results[0].selected) == (1, 20)
    assert report.summary.startswith("The change harms the requests nearest to the edit to prompt line 4")
    assert states(report)["prompt line 4 (removed)"] == "harmed"
    written = [(shop.folder / name).read_text(encoding="utf-8") for name in outputs[1::2]]
    for shown in (done.stdout, *written):
        assert "prompt line 4 (removed)" in shown
        assert "manager" not in shown and "lamp" not in shown
    assert (
        ElementTree.fromstring(written[3]).find(".//*[@name='edit: prompt line 4 (removed)']/failure")
        is not None
    )

    worst = next(probe for probe in report.probes if probe.state == "harmed").trace_ids[0]
    assert "BAD answer" in cli("show", worst).stdout
    page = (shop.folder / cli("view", "--no-open").stdout.strip()).read_text(encoding="utf-8")
    assert "broken lamp" in page and "Refunds need a manager" in page

    calls = len(anthropic.requests)
    assert (cli("fork").returncode, len(anthropic.requests)) == (1, calls)
    again = cli("fork", "--from-report", "r.json")
    assert (again.returncode, len(anthropic.requests)) == (2, calls)
    assert "runs no probes" in again.stdout


def test_a_harmless_edit_ships_after_a_few_replays_of_the_candidate_alone(shop, anthropic, cli):
    shop.set(change={"system_prompt": HARMLESS + "\n- Zebras are out of stock."})
    done = cli("fork", "--output-json", "r.json")
    report = Report.load("r.json")
    assert (done.returncode, len(report.probe_traces), len(anthropic.agent_calls)) == (0, 12, 52)
    assert "Estimate: about 52 model calls" in done.stderr
    assert sum(map(asks_for_refund, anthropic.agent_calls)) == 4
    assert "No recorded trace is about the edit to prompt line 6 (added)." in done.stdout


@pytest.mark.parametrize(
    "settings",
    [
        {"control": {"mode": "recorded"}},
        {"control": {"mode": "baseline"}},
        {"target": {"fork": "step", "repeats": 2}},
        {
            "scorer": {
                "metrics": [
                    {"name": "fine", "check": {"not_contains": "BAD"}, "gate": True},
                    {"name": "answers", "check": {"not_contains": "Sorry"}, "weight": 9},
                ]
            }
        },
    ],
    ids=["recorded", "baseline", "steps", "gate"],
)
def test_each_way_to_run_catches_it_and_ships_its_twin(shop, settings):
    harmful = shop.run(**settings)
    assert harmful.verdict_state != "ship" and codes(harmful) & {"probe_harmed", "probe_falling"}
    assert shop.run(change={"system_prompt": HARMLESS}).verdict_state == "ship"


def test_a_model_swap_is_tried_on_each_rare_slice_whose_value_stays_private(shop, anthropic):
    shop.traces(request(n, metadata={"desk": "secret-desk" if is_refund(n) else "front"}) for n in range(400))
    anthropic.agent = agent(is_changed=lambda body: "sonnet" in body["model"])
    report = shop.run(
        change={"system_prompt": None, "model": "claude-sonnet-4-5"}, decision={"slice_key": "desk"}
    )
    assert_unsampled(report)
    assert report.verdict_state == "dont_ship" and "secret-desk" not in report.to_json()
    assert any(probe.seed.startswith("metadata.desk:(value") and probe.worse for probe in report.probes)


def test_a_call_that_only_the_candidate_misses_cannot_ship_but_one_that_both_reword_can(shop, anthropic):
    def calling(order_of):
        def answer(body):
            is_first = asks_for_refund(body) and len(body["messages"]) == 1
            return [tool_use("lookup", {"order": order_of(body)})] if is_first else "Good answer"

        return answer

    shop.traces(request(number, tool=True) for number in range(400))
    unused = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}
    shop.write("tools.json", json.dumps([LOOKUP, unused]))
    shop.set(change={"tools_file": "tools.json"}, scorer={"cache_mode": "off"})
    anthropic.agent = calling(lambda body: 2 if lacks_rule(body) else 1)
    report = shop.run()
    assert report.verdict_state == "inconclusive" and "ignore_args" in finding(report, "probe_falling").fix
    anthropic.agent = calling(lambda body: 2)
    report = shop.run(change={"system_prompt": HARMLESS})
    assert (
        report.verdict_state == "ship"
        and "Never tried: tool:weather" in finding(report, "not_probed").message
    )


def test_an_edit_whose_requests_cannot_be_replayed_cannot_ship(shop):
    def traces(lacks_tools):
        shop.traces(request(n, tool=True) | ({"tools": None} if lacks_tools(n) else {}) for n in range(400))

    traces(is_refund)
    report = shop.run()
    assert_unsampled(report)
    assert report.verdict_state == "inconclusive"
    assert "no tool definitions" in finding(report, "probe_not_replayable").message
    traces(lambda number: number in (39, 79))
    assert shop.run(change={"system_prompt": HARMLESS}).verdict_state == "ship"


@pytest.mark.parametrize("failure", ["BAD: the service is down", ""])
def test_an_edit_on_whose_requests_both_arms_fail_cannot_ship(shop, anthropic, failure):
    anthropic.agent = agent(failure, is_changed=lambda body: True)
    report = shop.run()
    assert_unsampled(report)
    assert (report.verdict_state, states(report)["prompt line 4 (removed)"]) == ("inconclusive", "broken")
    assert "accept_gap" in finding(report, "probe_control_fails").fix
    case = ElementTree.fromstring(junit.render(report)).find(".//*[@name='edit: prompt line 4 (removed)']")
    assert case.find("error") is not None
    assert (
        "both arms fail"
        in markdown.render(report).partition("### Probes that block")[2].split("<details>")[0]
    )
    assert shop.run(change={"system_prompt": PROMPT + "\n- Give the store's hours."}).verdict_state == "ship"
    assert shop.run(change={"system_prompt": HARMLESS}, control={"accept_gap": True}).verdict_state == "ship"


def test_requests_that_failed_in_production_too_do_not_block(shop, anthropic):
    traces = list(map(request, range(400)))
    for trace in traces[39::40]:
        trace["messages"][-1]["content"] = "BAD recording"
    shop.traces(traces)
    anthropic.agent = agent(is_changed=lambda body: True)
    assert shop.run().verdict_state == "ship"


def test_a_budget_that_ends_first_cannot_ship_and_resuming_pays_only_for_the_rest(shop, anthropic):
    shop.set(change={"system_prompt": HARMLESS}, scorer={"cache_mode": "off"})
    stopped = shop.run(budget={"max_model_calls": 45})
    assert stopped.verdict_state == "inconclusive" and "budget_exhausted" in codes(stopped)
    assert "unfinished" in states(stopped).values()
    assert shop.run(resume=True, budget={"max_model_calls": 60}).verdict_state == "ship"
    assert len(anthropic.agent_calls) == 52


def test_an_outage_in_the_probes_cannot_ship_until_it_is_resumed(shop, anthropic, quick_retries):
    shop.set(change={"system_prompt": HARMLESS})
    anthropic.agent = lambda body: error(529) if asks_for_refund(body) else "Good answer"
    lost = shop.run()
    assert lost.verdict_state == "inconclusive" and "unfinished" in states(lost).values()
    anthropic.agent = agent()
    assert shop.run(resume=True).verdict_state == "ship"


def test_the_other_turns_of_a_small_source_are_tried(shop, anthropic):
    def conversation(number):
        record = request(number)
        fillers = [request(n)["messages"][1:] for n in range(8 * number, 8 * number + 7)]
        turns = [*fillers, *([request(39 + 40 * number)["messages"][1:]] if number < 4 else ())]
        return record | {"messages": [record["messages"][0], *(m for turn in turns for m in turn)]}

    shop.traces(map(conversation, range(40)))
    anthropic.agent = lambda b: (
        "BAD" if "refund" in text(b["messages"][-1]["content"]) and lacks_rule(b) else "Ok"
    )
    report = shop.run(selection={"baseline_cohort": {"limit": 40}})
    assert report.verdict_state == "dont_ship" and "probe_harmed" in codes(report)


AGENT = """
def run(trace_input, config, tool_cache):
    message = trace_input.user_message
%s    return "Good answer"
"""


@pytest.mark.parametrize(("body", "code"), [("return 'Good refund'", 0), ("raise KeyError", 1)])
def test_a_new_branch_for_one_kind_of_request_is_reached_and_judged(tmp_path, whatifd, body, code):
    project = Project(tmp_path, whatifd)
    project.traces(map(request, range(400)))
    project.use_code(AGENT % "")
    project.set(change=None, selection={"seed": SEED, "baseline_cohort": {"limit": 20}})
    project.commit()
    project.git("checkout", "-b", "edit")
    project.write("agent.py", AGENT % f"    if 'refund' in message:\n        {body}\n")
    run = project.fork()
    assert (run.code, "change_not_exercised" in run.findings) == (code, False), run.output
    assert run.report["probes"][0]["seed"] == "agent.py:4"
