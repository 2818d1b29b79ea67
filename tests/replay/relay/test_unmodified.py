"""Commands and plain functions, which get everything through the relay."""

import sys

import pytest

from tests.project import PROMPT, codes, finding
from tests.replay.relay.conftest import PLAIN, model
from tests.standins.provider import Call, Provider
from tests.standins.server import Reply

HARM = {"system_prompt": f"{PROMPT} HARM"}
GUARDED = """
from client import *

def run(message):
    chat([{"role": "system", "content": "Say SAFE or UNSAFE."}, {"role": "user", "content": message}])
    return loop(message, prompt=%r)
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


def test_an_agent_that_bypasses_the_relay_is_stopped_after_one_replay(agent, provider):
    project = agent(
        PLAIN.replace("def run", f"import client\nclient.URL = {provider.url + '/v1'!r}\ndef run")
    )
    report = project.run()
    assert (report.verdict_state, project.tools_run()) == ("inconclusive", 1)
    assert "OPENAI_BASE_URL" in finding(report, "relay_bypassed").fix


@pytest.mark.parametrize("place", [".env", "code"])
def test_an_endpoint_that_only_the_agent_knows_still_gets_its_calls(agent, provider, monkeypatch, place):
    monkeypatch.delenv("OPENAI_BASE_URL")
    project, url = agent(), provider.url + "/v1"
    if place == ".env":
        project.write(".env", f'\ufeffexport OPENAI_BASE_URL="{url}"  # the gateway\r\n')
    else:
        project.write("settings.py", f"import os\nURL = os.getenv('OPENAI_BASE_URL', {url!r})\n")
    from whatifd.replay.relay.sources import endpoints_of

    # Checked first, since the run would otherwise go to the provider's own host.
    assert endpoints_of([project.folder], [project.folder])["OPENAI_BASE_URL"] == url
    assert project.run().verdict_state == "ship"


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
    source = "from client import *\ndef run(message):\n    try:\n        return loop(message)\n"
    report = agent(source + "    except Exception:\n        return 'Please try later.'").run()
    assert report.verdict_state == "inconclusive"
    assert "service_unavailable" in codes(report)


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
