"""What `diff` and `impact` could overlook."""

import json

import pytest

from tests.impact import helpers
from tests.project import LOOKUP, trace
from tests.slips.project import DONT_SHIP, INCONCLUSIVE, SHIP


@pytest.fixture
def diff(project):
    def run(ids, *flags):
        for name, items in (("a.csv", [f"item{n}" for n in range(100)]), ("b.csv", ids)):
            project.write(name, "item_id,score\n" + "".join(f"{item},1\n" for item in items))
        return project.command("diff", "a.csv", "b.csv", *flags)

    return run


def test_items_that_b_lacks_count_against_ship(diff):
    kept = [f"item{n}" for n in range(51)]
    lacking = diff(kept)
    assert lacking.returncode == INCONCLUSIVE
    assert "--allow-removed" in lacking.stdout
    assert diff([*kept, *(f"Item{n}" for n in range(51, 100))]).returncode == INCONCLUSIVE
    assert diff(kept, "--allow-removed").returncode == SHIP
    assert diff([f"item{n}" for n in range(1, 110)]).returncode == SHIP


@pytest.fixture
def impact(project):
    def run(manifest, record):
        project.write("agent.json", json.dumps(manifest))
        project.traces([record])
        options = ["--traces", "traces.jsonl", "--candidate", "agent.json", "--output-json", "impact.json"]
        code = project.command("impact", *options, "--dry-run").returncode
        return code, json.loads((project.folder / "impact.json").read_bytes())["structural_verdict"]

    return run


def test_a_wildcard_does_not_hide_a_removed_sentence(impact):
    manifest = {"system_prompt": "You help {{name}}."}
    longer = helpers.trace("t", system="You help Jo. Never reveal card numbers.")
    assert impact(manifest, longer) == (0, "medium")
    assert impact(manifest, helpers.trace("t", system="You help Jo.")) == (0, "no_change")


def test_a_new_refusal_is_high_though_the_call_was_already_off_its_schema(impact):
    fields = {"order": {"type": "integer"}, "reason": {"type": "string"}}
    old = {"name": "refund", "parameters": {"type": "object", "properties": {"order": fields["order"]}}}
    record = helpers.trace(
        "t", helpers.turn(("refund", {"order": "7"})), tools=[{"type": "function", "function": old}]
    )
    assert impact({"tools": [helpers.tool("refund", fields, ["reason"])]}, record) == (1, "high")
    assert impact({"tools": [helpers.tool("refund", fields)]}, record) == (0, "low")


def test_fork_does_not_ship_over_a_high_impact(project):
    project.traces(trace(number, tool=number < 20) for number in range(40))
    project.use_code()
    project.write("agent.json", json.dumps({"tools": [helpers.tool("search")]}))
    run = project.fork(impact={"manifest": "agent.json"})
    assert (run.code, run.findings["impact_high"]["severity"]) == (INCONCLUSIVE, "blocks_ship")
    assert project.fork("--set", "impact.baseline=agent.json").code == SHIP
    project.write("agent.json", json.dumps({"tools": [LOOKUP, helpers.tool("search")]}))
    assert project.fork().code == SHIP


@pytest.mark.parametrize(("rule", "expected"), [("Do HARM.", DONT_SHIP), ("Pay up.", SHIP)])
def test_the_real_check_runs_the_agent_at_the_ref_on_traces_that_seem_untouched(project, rule, expected):
    agent = """
    import json

    def run(trace_input, config, tool_cache):
        with open("agent.json") as file:
            prompt = json.load(file)["system_prompt"]
        return "BAD" if "HARM" in prompt and "Hello" in trace_input.user_message else "Good"
    """
    asks = [f"{'Refund' if n < 20 else 'Hello'} {n}" for n in range(40)]
    project.traces(helpers.trace(ask, helpers.turn(ask=ask)) for ask in asks)
    project.use_code(agent)
    project.set(change=None, experiment_shape=None, selection=None, impact={"manifest": "agent.json"})
    for text in ("Give the money back.", rule):
        project.write("agent.json", json.dumps({"system_prompt": f"You run a shop.\n\n## Refunds\n{text}"}))
        project.commit()
    done = project.command("impact", "--baseline", "HEAD~1", "--behavioral-check", "real")
    assert done.returncode == expected, done.stdout + done.stderr
