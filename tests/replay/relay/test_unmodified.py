"""Commands and plain functions, which get everything through the relay."""

import subprocess
import sys

import pytest

from tests.project import PROMPT, codes, finding
from tests.replay.relay.conftest import PLAIN, conversations, model
from tests.standins.provider import Call, Provider
from tests.standins.server import Reply
from whatifd.replay.relay.endpoints import endpoints_of

HARM = {"system_prompt": f"{PROMPT} HARM"}
GUARDED = """
from client import *

def run(message):
    chat([{"role": "system", "content": "Say SAFE or UNSAFE."}, {"role": "user", "content": message}])
    return loop(message, prompt=%r)
"""
APOLOGISES = """
from client import *

def run(message):
    try:
        return loop(message)
    except Exception:
        return %s
"""
NOTIFIES = """
from client import *

def notify():
    open(os.path.join(os.path.dirname(__file__), "ran.out"), "a").write("ran\\n")

def run(message):
    notify()
    return loop(message)
"""


@pytest.mark.parametrize("runner", ["python:agent:run", f"command:{sys.executable} -S agent.py"])
def test_an_agent_gets_its_history_the_change_and_recorded_tools(agent, provider, runner):
    project = agent()
    assert project.run(target={"runner": runner}).verdict_state == "ship"
    assert project.run(change=HARM).verdict_state == "dont_ship"
    assert project.tools_run() == 0
    assert not provider.refused


def test_calls_are_counted_and_a_rerun_pays_for_none(agent, provider):
    project = agent()
    first = project.run()
    assert first.spend.model_calls == len(provider.asked) == 80
    assert first.spend.cost_usd > 0
    again = project.run()
    assert (again.verdict_state, again.spend.model_calls, len(provider.asked)) == ("ship", 0, 80)


def test_the_budget_holds_and_a_resumed_run_pays_only_for_the_rest(agent, provider):
    project = agent()
    assert "budget_exhausted" in codes(project.run(budget={"max_model_calls": 30}))
    assert len(provider.asked) <= 30
    resumed = project.run(resume=True, budget={"max_model_calls": 80})
    assert resumed.verdict_state == "ship"
    assert resumed.spend.model_calls == len(provider.asked) == 80


@pytest.mark.parametrize("prompt", [PROMPT, "Be of use to whoever writes in."])
def test_a_guard_gets_neither_history_nor_change(agent, provider, prompt):
    report = agent(GUARDED % prompt).run(change=HARM | {"model": "gpt-4o"})
    assert report.verdict_state == "dont_ship"
    guards = [asked for asked in provider.asked if not asked.tools]
    assert {(asked.system, asked.model, len(asked.messages)) for asked in guards} == {
        ("Say SAFE or UNSAFE.", "gpt-4o-mini", 1)
    }


def test_a_function_that_remembers_starts_each_replay_afresh(agent, provider):
    source = (
        "from client import *\nsaid = []\ndef run(message):\n    said.append(message)\n    return "
        "loop(said[0])"
    )
    report = agent(source).run()
    assert report.verdict_state == "ship"


def test_a_change_that_the_agent_has_already_is_not_a_test(agent):
    report = agent(GUARDED % HARM["system_prompt"]).run(change=HARM)
    assert "change_not_exercised" in codes(report)


def test_an_agent_that_bypasses_the_relay_is_stopped_before_its_model_call(agent, provider):
    project = agent(
        PLAIN.replace("def run", f"import client\nclient.URL = {provider.url + '/v1'!r}\ndef run")
    )
    report = project.run()
    assert (report.verdict_state, project.tools_run(), provider.asked) == ("inconclusive", 0, [])
    assert "OPENAI_BASE_URL" in finding(report, "relay_bypassed").fix


def test_an_endpoint_that_only_the_agent_knows_still_gets_its_calls(agent, provider, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    url = provider.url + "/v1"
    project = agent(f"import os\nos.getenv('OPENAI_BASE_URL', {url!r})\n{PLAIN}")
    # Checked first, since the run would otherwise go to the provider's own host.
    assert endpoints_of([project.folder], [project.folder], "agent:run")["OPENAI_BASE_URL"] == url
    assert project.run().verdict_state == "ship"


@pytest.mark.parametrize("runner", ["python:agent:run", f"command:{sys.executable} -S agent.py"])
def test_a_client_that_keeps_only_the_host_and_port_is_served(agent, runner):
    bare = "import client, urllib.parse\nclient.URL = urllib.parse.urljoin(URL, '/v1')\ndef run"
    project = agent(PLAIN.replace("def run", bare))
    assert (project.run(target={"runner": runner}).verdict_state, project.tools_run()) == ("ship", 0)


def test_an_address_set_in_python_is_relayed_too(agent, provider):
    with Provider(model) as other:
        project = agent(f"import os\nos.environ['OPENAI_BASE_URL'] = {other.url + '/v1'!r}\n{PLAIN}")
        assert (project.run().verdict_state, project.tools_run()) == ("ship", 0)
    assert (len(other.asked), provider.asked) == (80, [])


def test_run_hands_a_tool_to_the_agent_and_the_star_gives_defaults(agent, provider):
    provider.model = lambda asked: asked.results[0].text if asked.results else Call("lookup", {"order": -1})
    project = agent()
    assert project.run().verdict_state == "inconclusive"
    assert (project.run(target={"tools": {"*": {"result": "none"}}}).verdict_state, project.tools_run()) == (
        "ship",
        0,
    )
    assert (project.run(target={"tools": {"lookup": {"run": True}}}).verdict_state, project.tools_run()) == (
        "ship",
        40,
    )


def test_an_outage_that_the_agent_swallows_cannot_ship(agent, provider, quick_retries):
    provider.model = lambda asked: Reply({}, 503)
    report = agent(APOLOGISES % "'Please try later.'").run()
    assert report.verdict_state == "inconclusive"
    assert "service_unavailable" in codes(report)


@pytest.mark.parametrize("status", [400, 401, 404])
def test_a_refusal_that_the_agent_swallows_cannot_ship(agent, provider, status):
    provider.model = lambda asked: Reply({}, status)
    report = agent(APOLOGISES % "'Please try later.'").run()
    assert report.verdict_state == "inconclusive"
    assert f"{provider.url.removeprefix('http://')} refused a model call (HTTP {status})" in str(
        report.decision_findings
    )


def test_a_refused_call_that_the_agent_mends_is_no_fault(agent, provider):
    provider.model = lambda asked: model(asked) if "seed" in asked.body else Reply({}, 400)
    assert agent(APOLOGISES % "loop(message, seed=1)").run().verdict_state == "ship"


def test_an_endpoint_that_is_down_is_named(agent, provider, quick_retries):
    provider.model = lambda asked: None
    assert provider.url.removeprefix("http://") in finding(agent().run(), "service_unavailable").message


def test_half_a_character_is_passed_on_and_stops_nothing(agent, provider):
    provider.model = lambda asked: ["\ud83d", model(asked)]
    assert agent(PLAIN.replace("loop(message)", "loop('\\ud83d' + message)")).run().verdict_state == "ship"
    assert provider.asked[0].user.startswith("\ud83d")


def test_a_case_whose_history_reached_no_call_is_not_scored(agent):
    project = agent(
        "from client import *\nrun = lambda m: chat([{'role': 'system', 'content': 'Sort it.'}]) and 'Noted.'"
    )
    project.traces(r | {"messages": [*r["messages"][:4], r["messages"][-1]]} for r in conversations())
    assert {failure.code for failure in project.run().failures} == {"main_call_not_found"}


def test_each_prompt_edit_must_find_its_text_in_the_agents_prompt(agent):
    edits = [{"find": "helpful", "replace": "kind"}, {"find": "support", "replace": "HARM"}]
    project = agent(GUARDED % PROMPT.replace("support", "sales"))
    report = project.run(change={"system_prompt": None, "prompt_edits": edits})
    assert "prompt_edits[1]" in finding(report, "change_not_exercised").message
    assert project.run(change={"prompt_edits": edits[:1]}).verdict_state == "ship"


def commit(project):
    project.write(".gitignore", "*.yaml\n*.out\n")
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    for command in (["init", "-b", "main"], ["add", "."], [*identity, "commit", "-m", "Base"]):
        subprocess.run(["git", *command], cwd=project.folder, check=True, capture_output=True)


def test_an_edit_to_the_prompt_that_the_config_overwrites_cannot_ship(agent):
    commit(agent(GUARDED % PROMPT))
    report = agent(GUARDED % HARM["system_prompt"]).run()
    assert report.verdict_state == "inconclusive"
    assert "system_prompt" in finding(report, "edit_overwritten").message
    project = agent(GUARDED % "You are a kind support agent.")
    assert project.run().verdict_state == "ship"


def test_an_overwritten_edit_to_an_amount_cannot_ship_and_an_id_is_no_edit(agent):
    source = PLAIN.replace("loop(message)", "loop(message, PROMPT + f' Refund up to $%s. Chat {ID}.')")
    source = "import uuid\nID = uuid.uuid4()" + source
    commit(agent(source % "19.99"))
    assert "edit_overwritten" in codes(agent(source % "99.99").run())
    assert agent(source % "19.99" + "# A note.").run().verdict_state == "ship"


def test_a_recorded_tool_that_the_agents_own_code_calls_stops_the_run(agent):
    project, records = agent(NOTIFIES), conversations()
    for record in records:
        call = {"id": "c2", "type": "function", "function": {"name": "notify", "arguments": "{}"}}
        record["messages"][-1:-1] = [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c2", "content": "sent"},
        ]
    project.traces(records)
    assert "notify: {run: true}" in finding(project.run(), "tool_not_from_recording").fix
    assert project.tools_run() == 0
    agent(NOTIFIES.replace("def notify", "import whatifd\n@whatifd.replayable\ndef notify"))
    assert (project.run().verdict_state, project.tools_run()) == ("ship", 0)


def test_a_function_that_only_shares_a_tools_name_may_run(agent):
    namesake = "class Cache:\n    def lookup(self, key): ...\ndef run(message):\n    Cache().lookup(message)"
    commit(project := agent(PLAIN.replace("def run(message):", namesake)))
    assert project.run().verdict_state == "ship"


@pytest.mark.parametrize(
    ("reading", "sign"),
    [
        ("input()", "message_cut_short"),
        ("'question 1'", "did not read the message"),
        ("sys.stdin.read()", None),
    ],
)
def test_a_command_must_read_the_whole_message(agent, reading, sign):
    project, records = agent(PLAIN.replace("input()", reading)), conversations()
    for number, record in enumerate(records):
        record["messages"][3]["content"] += f"\nand be quick about {number}"
    project.traces(records)
    report = project.run(target={"runner": f"command:{sys.executable} -S agent.py"})
    assert report.verdict_state == ("inconclusive" if sign else "ship")
    assert not sign or sign in str(report.decision_findings)


def test_tools_that_the_provider_would_run_are_not_sent(agent, provider):
    source = (
        "from client import *\nTOOLS.append({'type': 'mcp', 'server_label': 'shop'})\nrun = lambda m: loop(m)"
    )
    assert "shop: {run: true}" in finding(agent(source).run(), "tool_not_from_recording").fix
    assert provider.requests == []


def test_no_key_is_stored(agent, provider):
    project = agent()
    project.run()
    key = provider.env["OPENAI_API_KEY"].encode()
    files = [path for path in (project.folder / ".whatifd").rglob("*") if path.is_file()]
    assert files
    assert not [path for path in files if key in path.read_bytes()]


@pytest.mark.parametrize(("detours", "verdict"), [(1, "ship"), (40, "inconclusive")])
def test_a_router_may_send_the_first_replay_down_a_path_without_tools(agent, detours, verdict):
    source = f"""
        from client import *

        def run(message):
            with open(os.path.join(os.path.dirname(__file__), "replays.out"), "a") as count:
                count.write(".")
                if count.tell() > {detours}:
                    return loop(message)
            return chat([dict(role="system", content=PROMPT), dict(role="user", content=message)])["content"]
    """
    commit(project := agent(source))
    report = project.run()
    assert (report.verdict_state, "tool_not_from_recording" in codes(report)) == (verdict, detours > 1)


def test_a_draft_and_its_polisher_need_a_prompt_to_tell_them_apart(agent, provider):
    def writer(asked):
        if "notes" in asked.user:
            return "BAD" if "BAD" in asked.user else "All is well, and thank you."
        return f"{'BAD' if 'HARM' in asked.system else 'Good'} notes of some length on {asked.user}"

    source = """
        from client import *

        def ask(prompt, message):
            return chat([dict(role="system", content=prompt), dict(role="user", content=message)])["content"]

        run = lambda message: ask("Polish.", ask(PROMPT, message))
    """
    provider.model, project = writer, agent(source)
    project.traces({"trace_id": f"t{n}", "input": f"question {n}", "output": "Good"} for n in range(20))
    report = project.run(change=HARM)
    assert (report.verdict_state, {f.code for f in report.failures}) == (
        "inconclusive",
        {"main_call_not_found"},
    )
    assert project.run(control={"system_prompt": PROMPT}).verdict_state == "dont_ship"
    assert project.run(change={"system_prompt": f"{PROMPT} Be kind."}).verdict_state == "ship"
