"""Secrets and trace content stay in the store, whichever way they came in."""

import json
import sys

import pytest

from tests.project import trace
from tests.slips.project import DONT_SHIP, SHIP

SECRET = "hunter2"
EXEC_AGENT = """
import json, sys

def send(kind, **fields):
    print(json.dumps({"v": 1, "type": kind, **fields}), flush=True)

send("hello", protocol="whatifd-exec/1")
for frame in map(json.loads, sys.stdin):
    if frame["type"] == "shutdown":
        break
    if frame["type"] != "replay_request":
        continue
    asked, request = frame["trace_input"], {"request_id": frame["request_id"]}
    number, customer = int(asked["user_message"].split()[-1]), asked["metadata"]["customer"]
    prompt = frame["replay_config"]["system_prompt"] or ""
    is_harmed = "HARM" in prompt
    if is_harmed and number < 3:
        tool = ["refund_" + customer, "pay_" + customer, "delete_account"][number]
        send("tool_lookup", lookup_id=1, tool_name=tool, **request)
        sys.stdin.readline()
    if is_harmed and number in (3, 4):
        send("replay_error", code="no_such_order" if number == 3 else customer, **request)
    elif "only the word" in prompt:
        send("replay_response", output={"text": prompt.split()[-1]}, **request)
    else:
        send("replay_response", output={"text": "BAD" if is_harmed else f"Good {number}"}, **request)
"""
LOUD_SCORER = """
import os, subprocess, sys

def score(case):
    customer = case.input.metadata["customer"]
    subprocess.run(["sh", "-c", "echo child $0; echo child $0 >&2", customer])
    os.write(2, customer.encode())
    print(customer, file=sys.__stdout__)
    return bool(case.replayed_output.text) and "BAD" not in case.replayed_output.text
"""


@pytest.fixture
def secretive(project):
    project.use_code(scorer=LOUD_SCORER)
    project.write("agent.py", EXEC_AGENT)
    url = "https://jo:{0}@tracer.example/traces?traceId=t{1}&token={0}#key={0}"
    project.traces(
        trace(n, url=url.format(SECRET, n), metadata={"customer": f"{SECRET}_{n % 2}"}) for n in range(40)
    )
    project.set(
        target={"runner": f"exec:env DB_PASS={SECRET} {sys.executable} agent.py --api-key {SECRET}"},
        decision={"slice_key": "metadata.customer"},
    )
    return project


def published(project, *arguments, **sections):
    """A run, and all that it gives out: the terminal, each report, the run records and the comment."""
    formats = [f"--output-{kind}=out/report.{kind}" for kind in ("md", "html", "junit", "csv")]
    run = project.fork(*formats, *arguments, **sections)
    files = [*project.folder.glob("out/*"), *project.folder.glob(".whatifd/runs/*.json")]
    assert len(files) == 5, run.output
    comment = project.command("comment", "report.json").stdout
    assert "Ship" in comment
    texts = [run.output, json.dumps(run.report), comment, *(f.read_text(encoding="utf-8") for f in files)]
    return run, "\n".join(texts)


def test_a_command_a_link_and_a_scorers_children_leak_nothing(secretive):
    run, everything = published(secretive)
    assert run.code == SHIP
    assert SECRET not in everything
    assert run.report["runtime"]["runner"] == "exec:env ... agent.py ..."
    assert "https://tracer.example/traces?traceId=t7" in [row["url"] for row in run.report["traces"]]
    assert f"child {SECRET}" in (secretive.folder / ".whatifd/logs/scorer.log").read_text(encoding="utf-8")


def test_made_up_tools_and_error_codes_are_numbered_and_the_agents_own_are_named(secretive):
    run, everything = published(secretive, change={"system_prompt": "HARM"})
    assert run.code == DONT_SHIP
    assert SECRET not in everything
    assert {failure["trace_id"]: failure["summary"] for failure in run.report["failures"]} == {
        "t0": "(unknown tool 3)",
        "t1": "(unknown tool 2)",
        "t2": "delete_account",
        "t3": "no_such_order",
        "t4": "(unknown code 1)",
    }
    assert f"refund_{SECRET}_0" in secretive.command("show", "t0").stdout


def test_a_scorers_thread_that_outlives_the_scoring_prints_nothing(project):
    project.use_code(
        scorer=f"""
        import threading, time

        def chatter():
            while True:
                print("{SECRET}")
                time.sleep(0.001)

        def score(case):
            if case.input.user_message == "question 0":
                threading.Thread(target=chatter, daemon=True).start()
            return "BAD" not in case.replayed_output.text
        """
    )
    run = project.fork()
    assert run.code == SHIP and SECRET not in run.output


def test_judge_check_keeps_a_scorers_output_private(secretive):
    secretive.set()
    done = secretive.command("judge-check", "--cases=5", "--repeats=2")
    assert "Planted damage" in done.stdout
    assert SECRET not in done.stdout + done.stderr


@pytest.mark.parametrize("row", [f"Where is it,{SECRET},late", f"{SECRET},Where is it,{SECRET}"])
def test_no_cell_of_a_table_without_a_header_is_quoted(project, row):
    project.write("cases.csv", f"{row}\n{row}?\n")
    run = project.fork(source={"path": "cases.csv"})
    assert run.code == 2 and "cases.csv:" in run.output and " row " in run.output
    assert SECRET not in run.output


@pytest.mark.parametrize(
    ("sections", "complaint"),
    [
        ({"target": {"runner": f"node agent.js --key {SECRET}"}}, "is not a runner"),
        ({"target": f"exec:agent --key {SECRET}"}, "needs keys of its own"),
        ({"target": {"runner": f"exec:DB_PASS={SECRET} agent"}}, "there is no program"),
        ({"source": f"https://jo:{SECRET}@tracer.example"}, "needs keys of its own"),
        ({"source": {"path": f"https://files.example/t.jsonl?sig={SECRET}"}}, "no trace files"),
    ],
)
def test_an_error_about_a_command_or_an_address_quotes_no_secret(project, sections, complaint):
    project.use_code()
    run = project.fork(**sections)
    assert run.code == 2 and complaint in run.output
    assert SECRET not in run.output
