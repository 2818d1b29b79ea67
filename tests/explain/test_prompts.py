"""Explaining changes to a prompt, tools and settings, with the builtin runner."""

import json
from pathlib import Path

import pytest

from tests.project import LOOKUP, PROMPT, trace
from tests.standins.anthropic import grade, judged, text
from whatifd import Report, WhatifdError, explain_run
from whatifd.report.comment import for_report

RULES = ["Greet the customer.", "Skip billing questions.", "Use short words.", "Skip rare questions."]
SCORER = {"metrics": [{"name": "answers", "check": {"not_contains": "BAD"}}]}


def number_of(body):
    return int(text(body["messages"][0]["content"]).split()[-1])


def agent(body):
    prompt, number = text(body.get("system", "")), number_of(body)
    is_bad = ("Skip billing" in prompt and number % 2) or ("Skip rare" in prompt and number >= 100)
    return f"{'BAD' if is_bad else 'Good'} answer {number}"


@pytest.fixture
def shop(experiment, anthropic):
    anthropic.agent = agent
    experiment.traces(trace(n, tags=["billing" if n % 2 else "cards"]) for n in range(44))
    experiment.write("prompt.md", "\n\n".join([PROMPT, *RULES[:3]]) + "\n")
    experiment.set(
        change={"system_prompt": None, "system_prompt_file": "prompt.md"},
        selection={"baseline_cohort": {"limit": 24}, "probes": False},
        scorer=SCORER,
    )
    return experiment


def roles(explanation):
    return [edit.role for edit in explanation.edits]


def test_the_culprit_leads_the_comment_and_the_rest_ships_on_other_traces(shop, cli, anthropic):
    before = Path("prompt.md").read_bytes()
    assert (
        cli("fork", "--explain", "--output-json", "report.json", "--output-html", "page.html").returncode == 1
    )
    report = Report.load("report.json")
    found, offer = report.explanation, report.explanation.offer
    assert [edit.place for edit in report.change.edits] == ["prompt.md:3", "prompt.md:5", "prompt.md:7"]
    assert (roles(found), offer.verdict_state) == (["cleared", "culprit", "cleared"], "ship")
    assert Path(offer.prompt_file).read_bytes() == before.replace(b"Skip billing questions.\n\n", b"")
    assert Path("prompt.md").read_bytes() == before
    assert found.culprits[0].proof.trace_id not in {
        row.trace_id for row in Report.load(offer.report_file).traces
    }
    lead = "\n".join(for_report(report, "report.json").blocks[:2])
    assert "**Culprit:** `prompt.md:5`" in lead and "`tag:billing`" in lead
    assert (
        'id="explanation"' in (page := Path("page.html").read_text(encoding="utf-8"))
        and 'id="change"' in page
    )
    assert not any(words in page + report.to_json() for words in ("Skip billing", "question 1"))

    assert cli("explain", "report.json", "--output-json", "report.json").returncode == 2
    assert Report.load("report.json") == report

    calls = len(anthropic.requests)
    assert cli("explain", "--profile", "review", "--output-json", "why.json").returncode == 0
    again = json.loads(Path("why.json").read_bytes())
    assert [(e["role"], e["text"]) for e in again["edits"]][1] == ("culprit", RULES[1])
    assert len(anthropic.requests) == calls


def test_the_search_goes_on_when_the_offer_is_blocked_too(shop):
    shop.write("prompt.md", "\n\n".join([PROMPT, *RULES]))
    shop.run(selection={"baseline_cohort": {"filter": "tag:billing"}})
    # The run's own sample held none of the rare requests.
    shop.traces(trace(n, tags=["billing"]) for n in (*range(44), *range(100, 130, 2)))
    found = explain_run(shop.path)
    assert roles(found) == ["cleared", "culprit", "cleared", "culprit"]
    (first,) = found.blocked_offers
    assert (first.without, found.offer.without, found.offer.verdict_state) == ([1], [1, 3], "ship")
    assert 0.95 < first.confidence < found.offer.confidence


def test_harm_that_a_probe_found_is_explained(shop):
    rare = [trace(n) for n in range(100, 112)]
    for record in rare:
        record["messages"][1]["content"] = f"a rare thing {record['trace_id'][1:]}"
    shop.traces([*(trace(n) for n in range(-400, 0)), *rare])
    shop.write("prompt.md", "\n\n".join([PROMPT, RULES[0], RULES[3]]))
    report = shop.run(selection={"probes": True, "baseline_cohort": {"limit": 45}})
    assert "probe_harmed" in {finding.code for finding in report.decision_findings}
    found = explain_run(shop.path)
    assert (roles(found), found.offer.verdict_state) == (["cleared", "culprit"], "ship")


def test_a_tool_and_a_setting_that_harm_only_together(shop, anthropic):
    def picky(body):
        has_both = body.get("temperature") == 0.9 and "Slowly" in json.dumps(body["tools"])
        return "BAD" if has_both else "Good"

    anthropic.agent = picky
    shop.traces(trace(n) | {"tools": [LOOKUP]} for n in range(44))
    tools = [
        {"name": name, "description": words, "input_schema": {"type": "object"}}
        for name, words in (("lookup", "Slowly."), ("refund", "Pay."))
    ]
    shop.write("tools.json", json.dumps(tools, indent=1))
    shop.run(
        change={"system_prompt_file": None, "tools_file": "tools.json", "overrides": {"temperature": 0.9}}
    )
    found = explain_run(shop.path)
    assert [(e.place, e.together_with) for e in found.culprits] == [
        ("tools.json:3, tool lookup", [2]),
        ("change.overrides.temperature", [0]),
    ]
    offered = json.loads(Path(found.offer.tools_file).read_bytes())
    assert [tool["function"]["description"] for tool in offered] == ["Find an order.", "Pay."]
    assert (found.offer.unset, found.offer.holds_trace_content) == (["change.overrides.temperature"], True)


def test_nothing_is_offered_when_nothing_is_left(shop):
    shop.write("prompt.md", f"{PROMPT}\n\n{RULES[1]}")
    shop.run()
    found = explain_run(shop.path)
    assert (roles(found), found.offer) == (["culprit"], None)
    assert "Nothing is left" in found.notes[0]


def test_one_customers_details_are_not_offered_as_everyones_prompt(shop, anthropic):
    anthropic.agent = lambda body: "Good" if "Customer" in text(body["system"]) else "BAD"
    records = [trace(n) for n in range(44)]
    for record in records:
        record["messages"][0]["content"] += f"\n\nCustomer {record['trace_id']} is a member."
    shop.traces(records)
    shop.run()
    found = explain_run(shop.path)
    assert [edit.place for edit in found.culprits] == ["prompt.md, where the traces differ"]
    assert found.offer is None and "change.prompt_edits" in found.notes[0]


def test_a_rescue_also_names_the_edit_that_did_the_good(shop, anthropic):
    anthropic.agent = lambda body: (
        "BAD" if number_of(body) >= 100 and "short" not in text(body["system"]) else agent(body)
    )
    failures = [trace(n, tags=["failure"]) for n in range(100, 124, 2)]
    for record in failures:
        record["messages"][-1]["content"] = "BAD"
    shop.traces([*(trace(n, tags=["fine"]) for n in range(44)), *failures])
    cohorts = {"failure_cohort": {"filter": "tag:failure"}, "baseline_cohort": {"filter": "tag:fine"}}
    shop.run(experiment_shape="failure_rescue", selection=cohorts)
    found = explain_run(shop.path)
    assert [(edit.role, edit.helps) for edit in found.edits] == [
        ("cleared", False),
        ("culprit", False),
        ("cleared", True),
    ]
    assert found.offer.verdict_state == "ship"


def test_the_judge_says_what_broke_and_that_is_trace_content(shop, anthropic):
    asked = []

    def model(body):
        if "Sort them" not in text(body["messages"][0]["content"]):
            return agent(body)
        asked.append(text(body["messages"][0]["content"]))
        return json.dumps({"groups": [{"description": "It skips bills.", "cases": [1, 2, 3, 99]}]})

    anthropic.agent = model
    anthropic.judge = lambda body: grade(0, "It dodges.") if "BAD" in judged(body) else grade(1)
    shop.write("prompt.md", f"{PROMPT}\n\n{RULES[1]}")
    shop.run(scorer={"metrics": None})
    first, rest = explain_run(shop.path, profile="review").groups
    assert (first.description, first.count, first.name, rest.name) == (
        "It skips bills.",
        3,
        "tag:billing",
        "other requests",
    )
    hidden = explain_run(shop.path).groups[0]
    assert (hidden.description, hidden.examples[0].input) == (None, None)
    assert len(asked) == 1 and "It dodges." in asked[0]


def test_the_budget_stops_it_and_resume_goes_on(shop, cli, anthropic):
    shop.set(scorer={"cache_mode": "off"})
    done = cli("fork", "--explain", "--set", "budget.max_model_calls=60")
    assert done.returncode == 1 and "whatifd explain --resume" in done.stdout
    assert len(anthropic.requests) == 60
    assert "Estimate: about" in cli("explain", "--dry-run").stdout and len(anthropic.requests) == 60
    assert cli("explain", "--resume", "--output-json", "why.json").returncode == 0
    found = json.loads(Path("why.json").read_bytes())
    assert found["offer"]["verdict_state"] == "ship"
    assert len(anthropic.requests) == 48 + found["spend"]["model_calls"]


def test_a_run_of_another_change_or_scorer_is_refused(shop):
    shop.run()
    shop.set(scorer={"metrics": [{"name": "answers", "check": {"contains": "Good"}}]})
    with pytest.raises(WhatifdError, match="differs in the scorer"):
        explain_run(shop.path)
    shop.set(scorer=SCORER)
    shop.write("prompt.md", f"{PROMPT}\n\n{RULES[0]}")
    with pytest.raises(WhatifdError, match="differs in the config's change"):
        explain_run(shop.path)


@pytest.mark.parametrize(
    ("setting", "name"),
    [
        ("decision.max_mean_drop=0", "decision"),
        ("selection.baseline_cohort.filter=tag:billing", "selection"),
        ("source.turns=all", "source"),
        ("target.fork=step", "target"),
        ("control.mode=recorded", "control"),
    ],
)
def test_an_offer_is_not_judged_by_other_rules_than_the_run_was(shop, cli, setting, name):
    assert cli("fork", "--set", setting, "--set", "selection.baseline_cohort.limit=6").returncode
    refused = cli("explain", "--dry-run")
    assert refused.returncode == 2 and f"differs in the config's {name}." in refused.stderr
    assert cli("explain", "--dry-run", "--set", setting, "--set", "budget.max_usd=9").returncode == 0


def test_a_prompt_file_that_is_all_at_fault_is_offered_as_it_was(shop):
    shop.write("prompt.md", f"{PROMPT}\n\n{RULES[1]}")
    shop.run(change={"overrides": {"temperature": 0.9}})
    offer = explain_run(shop.path).offer
    assert (offer.verdict_state, offer.unset) == ("ship", [])
    assert Path(offer.prompt_file).read_text(encoding="utf-8") == PROMPT


def test_an_offer_can_ship_against_a_baseline_run(shop):
    shop.write("prompt.md", PROMPT)
    assert shop.run(control={"mode": "baseline"}).verdict_state == "ship"
    shop.write("prompt.md", "\n\n".join([PROMPT, *RULES[:3]]))
    shop.run()
    offer = explain_run(shop.path).offer
    assert (offer.without, offer.verdict_state) == ([1], "ship")
