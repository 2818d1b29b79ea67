"""Ship needs a change that ran."""

import yaml

from tests.project import trace
from tests.slips.project import DONT_SHIP, INCONCLUSIVE, SHIP

WITH_TOOL = """
import whatifd

@whatifd.replayable
def lookup(order):
    return {"status": "shipped"}

def run(trace_input, config, tool_cache):
    return "Good: " + lookup(int(trace_input.user_message.split()[-1]))["status"]
"""
RAISING = WITH_TOOL.replace('return {"status": "shipped"}', "raise RuntimeError")
SELDOM_READING = """
def run(trace_input, config, tool_cache):
    is_rare = trace_input.user_message.endswith(" 7")
    return "BAD" if is_rare and "HARM" in config.system_prompt else "Good"
"""


def test_an_edit_to_the_body_of_a_recorded_tool(project):
    project.traces(trace(number, tool=True) for number in range(40))
    project.use_code(WITH_TOOL)
    project.set(change=None)
    project.commit()
    project.write("agent.py", RAISING)
    alone = project.fork()
    assert alone.code == INCONCLUSIVE
    assert "lookup in agent.py" in alone.findings["change_not_exercised"]["message"]

    project.write("agent.py", RAISING.replace("Good", "Fine"))
    project.write("README.md", "New words.")
    blocked = project.fork()
    assert blocked.code == INCONCLUSIVE
    way_through = yaml.safe_load(blocked.findings["change_not_exercised"]["fix"].partition("\n")[2])
    beside = project.fork("--output-md", project.folder / "report.md", **way_through)
    assert beside.code == SHIP
    for text in (beside.output, (project.folder / "report.md").read_text(encoding="utf-8")):
        assert text.index("lookup in agent") < text.index("Scored")
        assert "README" not in text[: text.index("Scored")]  # Only the list of edits has it.


def test_a_stray_note_is_no_change_and_no_obstacle(project):
    project.use_code()
    project.commit()
    project.write("notes.txt", "Call Jo.")
    assert project.fork().code == SHIP
    alone = project.fork(change=None)
    assert (alone.code, "change_not_exercised" in alone.findings) == (INCONCLUSIVE, True)


def test_a_key_that_is_read_in_few_cases(project):
    project.traces(trace(number) for number in range(80))
    project.use_code(SELDOM_READING)
    assert project.fork(selection={"baseline_cohort": {"limit": 80}}).code == SHIP
    run = project.fork(change={"system_prompt": "HARM"})
    assert (run.code, run.findings["changed_cases_fell"]["severity"]) == (DONT_SHIP, "blocks_ship")
