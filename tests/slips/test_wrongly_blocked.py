"""Ordinary set-ups that must get the verdict which the change deserves."""

import json

import pytest

from tests.project import PROMPT, trace
from tests.slips.project import DONT_SHIP, INCONCLUSIVE, SHIP
from tests.standins.anthropic import obedient_agent, text
from whatifd import ConfigError, Trace
from whatifd.config.target import PromptEdit
from whatifd.models.routes import Routes
from whatifd.replay.cases import cases_of
from whatifd.replay.request import request_for
from whatifd.replay.variant import Edits, Variant, side_by_side

RULE = "Never refund sale items."


def with_context(number, context=None):
    record = trace(number)
    record["messages"].insert(1, {"role": "system", "content": context or f"Customer {number}"})
    return record


def test_a_new_prompt_keeps_the_later_system_messages(project, anthropic):
    anthropic.agent = lambda body: obedient_agent(body) if "Customer" in text(body["system"]) else "BAD"
    project.traces(map(with_context, range(40)))
    run = project.fork()
    assert run.code == SHIP
    assert "different system prompts" not in run.output
    assert project.fork(change={"system_prompt": "HARM"}).code == DONT_SHIP


def test_system_messages_keep_their_places_and_a_runner_gets_the_first():
    messages = [*with_context(1)["messages"], {"role": "system", "content": RULE}, *trace(2)["messages"][1:]]
    [case] = cases_of(Trace(trace_id="t", model="gpt-4o", messages=messages), turns="last")

    def sent(variant):
        return [message["content"] for message in request_for(case, variant, Routes({})).body["messages"]]

    rest = ["Customer 1", "question 1", "Recorded answer 1", RULE, "question 2"]
    old, new = side_by_side([Variant("old"), Variant("new", edits=Edits(system_prompt="New"))])
    assert (sent(old), sent(new)) == ([PROMPT, *rest], ["New", *rest])
    assert [variant.settings(case).system_prompt for variant in (old, new)] == [PROMPT, "New"]
    assert case.system_prompt == f"{PROMPT}\n\nCustomer 1\n\n{RULE}"
    edited = Variant("edited", edits=Edits(prompt_edits=[PromptEdit(find="Never", replace="Do")]))
    assert [sent(variant)[4] for variant in (old, edited)] == [RULE, "Do refund sale items."]


def test_a_prompt_that_copies_a_later_message_is_refused(experiment, anthropic):
    rules = f"{RULE}\nAsk for the order's number first.\nAnswer in the customer's language."
    experiment.traces(with_context(number, rules) for number in range(20))
    with pytest.raises(ConfigError, match="replaces only the first"):
        experiment.run(change={"system_prompt": f"{PROMPT}\n\n{rules.replace(RULE, '')}"})
    assert not anthropic.requests


def test_wiping_each_traces_own_text_is_told_first(project):
    records = [trace(number) for number in range(40)]
    for number, record in enumerate(records):
        record["messages"][0]["content"] += f" Customer {number}"
    project.traces(records)
    project.use_code()
    assert "40 different system prompts" in project.fork("--dry-run").output


def test_target_model_verifies_the_control_of_a_model_swap(project, anthropic):
    anthropic.agent = lambda body: "BAD" if "sonnet" in body["model"] else "Good"
    records = [trace(number, model=None) for number in range(40)]
    for record in records[:38]:  # Against these recordings alone, the harm would not show.
        record["messages"][-1]["content"] = "BAD"
    project.traces(records)
    project.set(target={"model": "claude-haiku-4-5"}, change={"system_prompt": None})
    run = project.fork(change={"model": "claude-sonnet-4-5"})
    assert (run.code, run.report["methodology"]["control"]["verified"]) == (DONT_SHIP, True)
    assert project.fork(change={"model": "claude-opus-4-5"}).code == SHIP


def test_an_override_is_sent_or_else_stops_the_run(project, anthropic):
    run = project.fork(change={"overrides": {"temprature": 0.2}})
    assert (run.code, anthropic.requests) == (INCONCLUSIVE, [])
    assert "change.overrides.temprature" in run.output
    project.fork(change={"overrides": {"temprature": None, "temperature": 0.2}})
    assert {body.get("temperature") for body in anthropic.agent_calls if "kind" in str(body["system"])} == {
        0.2
    }
    project.set(control={"overrides": {"max_tokens": 900}})
    assert project.fork(change={"overrides": {"temperature": None, "max_tokens": 500}}).code == SHIP


def test_an_early_stop_removes_no_cases(project):
    project.traces(trace(number) for number in range(100))
    project.use_code()
    first = project.fork(selection={"baseline_cohort": {"limit": 95}})
    second = project.fork(
        selection={"baseline_cohort": {"limit": 30, "max_limit": 100}}, control={"mode": "baseline"}
    )
    assert (first.code, second.code, second.baseline["selected"]) == (SHIP, SHIP, 30)
    assert second.report["history"]["comparison"]["removed_cases"] == []
    assert not {"cases_changed", "cases_edited"} & set(second.findings)
    ids = [run.report["runtime"]["run_id"] for run in (first, second)]
    assert project.command("diff", *ids, "--output-json", "diff.json").returncode == SHIP
    assert (
        json.loads((project.folder / "diff.json").read_bytes())["history"]["comparison"]["removed_cases"]
        == []
    )


def test_a_rescues_headline_agrees_with_its_table(project):
    """The control falls below ten recordings, so the change beats it more often than it beats them."""
    project.traces(trace(number, tags=["failure"] if number < 67 else []) for number in range(97))
    agent = """
    def run(trace_input, config, tool_cache):
        number, is_new = int(trace_input.user_message.split()[-1]), "kind" in config.system_prompt
        old, new = ([(0.2, 0.5)] * 10 + [(0.5, 0.9)] + [(0.5, 0.2)] * 4 + [(0.5, 0.5)] * 82)[number]
        return f"Scores {new if is_new else old}"
    """
    scorer = """
    def score(case):
        text = case.replayed_output.text
        return float(text.split()[-1]) if text.startswith("Scores") else 0.5
    """
    project.use_code(agent, scorer)
    cohorts = {"failure_cohort": {"limit": 67, "filter": "tag:failure"}, "baseline_cohort": {"limit": 30}}
    run = project.fork(experiment_shape="failure_rescue", selection=cohorts)
    failures = run.report["cohort_results"][0]
    assert (failures["improved_count"], failures["regressed_count"]) == (11, 4)
    assert "11 of 67 failures and lost on 4" in run.report["summary"]
