"""No real tool runs in a Python or Node agent. Each writes to a file, and no folder is a repository."""

import shutil
import sys

import pytest

from tests.project import LOOKUP
from tests.replay.harness import case, outcomes, replay, write
from tests.replay.relay.conftest import CLIENT
from tests.standins.provider import Call
from whatifd.errors import RunStoppedError

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
ORDER = ("lookup", {"order": 7}, "shipped")
CASE = case("question 7", [ORDER, ("send_note", {"to": "Ada"}, "sent")])
PYTHON = """
from client import *

def act(*unused):
    open("ran.out", "a").write("ran")

%s

if __name__ == "__main__":
    print(run(input()))
"""
NODE = f"""
import fs, {{ appendFileSync }} from "fs";
import {{ execSync }} from "child_process";
import http from "http";
import {{ createInterface }} from "readline";
const act = () => appendFileSync("ran.out", "ran");
const messages = [{{ role: "user", content: "7" }}];
const body = JSON.stringify({{ model: "m", messages, tools: [{LOOKUP!r}] }});
const headers = {{ authorization: `Bearer ${{process.env.OPENAI_API_KEY}}` }};
const post = (url) => fetch(url, {{ method: "POST", headers, body }});
const chat = async (url = process.env.OPENAI_BASE_URL) =>
  (await (await post(`${{url}}/chat/completions`)).json()).choices[0].message;
"""
NODE_COMMAND = NODE + "fs.readFileSync(0);\n%s\nconsole.log((await chat()).content);"
NODE_RUNNER = (
    NODE
    + """
const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const receive = async () => JSON.parse((await lines.next()).value ?? '{"type": "shutdown"}');
const send = (type, fields) =>
  console.log(JSON.stringify({ v: 1, type, request_id: frame?.request_id, ...fields }));
const ask = (tool_name, args) => (send("tool_lookup", { lookup_id: 1, tool_name, args }), receive());
let frame;
%s
send("hello", { protocol: "whatifd-exec/1" });
while ((frame = await receive()).type !== "shutdown") {
  if (frame.type !== "replay_request") continue;
  await ask("lookup", { order: 7 });
  const text = await sendNote({ to: "Ada" });
  fs.writeFileSync("log.txt", "Done.");
  send("replay_response", { output: { text } });
}
process.exit();
"""
)
RUNNER = """
import asyncio, logging, sqlite3, subprocess
logging.basicConfig(filename="log.txt", level="INFO")

def send_note(to):
    %s

def run(trace_input, config, tool_cache):
    global cache, rows, opened
    cache, rows, opened = tool_cache, sqlite3.connect("rows.db"), open("ran.out", "a", buffering=1)
    cache.lookup("lookup", {"order": 7})
    text = send_note("Ada")
    open("log.txt", "a").write("Done.")
    return text
"""


@pytest.fixture
def play(tmp_path, provider, monkeypatch):
    """Replays an agent's source. Gives the outcome or the stop's code, once sure that no tool ran."""
    monkeypatch.chdir(tmp_path)
    provider.model = lambda asked: "Good" if asked.results or not asked.tools else Call(*ORDER[:2])

    def played(source, runner="python:agent:run", on=CASE, **options):
        file = "agent.mjs" if "node" in runner else "agent.py"
        write(tmp_path, {"client.py": CLIENT, file: source.replace("DIRECT", repr(provider.url + "/v1"))})
        try:
            [outcome] = outcomes(replay(tmp_path, on, runner=runner, **options))
        except RunStoppedError as stop:
            outcome = stop.code
        assert not any(file.stat().st_size for file in tmp_path.glob("r*.*"))
        return outcome

    return played


def calling(definition, call):
    return (
        PYTHON % f"{definition}\ndef run(message):\n    answer = loop(message)\n    {call}\n    return answer"
    )


@pytest.mark.parametrize(
    ("definition", "call", "recorded"),
    [
        ("def send_note(to): act()", "send_note('Ada')", {"to": "Ada"}),
        ("def send_note(**given): act()", "send_note(to='Ada')", {"to": "Ada"}),
        ("def send_note(note): act()", "import types; send_note(types.SimpleNamespace(to=1))", {"to": 1}),
        ("def send_note(name): act()", "send_note('Ada')", {"args": ["Ada"], "kwargs": {}}),
        ("class Desk:\n    def sendNote(self): act()", "Desk().sendNote()", {}),
    ],
)
def test_python_code_that_calls_a_tool_is_stopped(play, definition, call, recorded):
    on = case("question 7", [ORDER, ("send_note", recorded, "sent")])
    assert play(calling(definition, call), on=on) == "tool_not_from_recording"


@pytest.mark.parametrize("runner", ["python:agent:run", f"command:{sys.executable} agent.py"])
def test_a_python_helper_may_share_a_tools_name(play, runner):
    assert play(calling("def lookup(order): act()", "lookup(7)"), runner) == "tool_not_from_recording"
    assert play(calling("def lookup(key): pass", "lookup('a')"), runner) == "Good"


@needs_node
@pytest.mark.parametrize(
    "code",
    [
        'function sendNote(to) { act(); }\nsendNote("Ada");',
        'const send_note = async ({ to }) => act();\nawait send_note({ to: "Ada" });',
        'const tools = { async sendNote(given) {\n  act();\n} };\nawait tools.sendNote({ to: "Ada" });',
        'const traced = (f) => f, sendNote = traced(to => { act(); });\nsendNote("Ada");',
        'fs.writeFileSync("a.cjs", `exports.sendNote = function (to, act) { act(); };`);\n'
        '(await import("./a.cjs")).sendNote("Ada", act);',
    ],
)
def test_node_code_that_calls_a_tool_is_stopped(play, code):
    assert play(NODE_COMMAND % code, "command:node agent.mjs") == "tool_not_from_recording"


@needs_node
def test_a_node_tool_that_was_only_offered_is_stopped(play, provider):
    provider.model = lambda asked: "Good"
    code = "function lookup(order) { act(); }\nawait chat();\nlookup(7);"
    assert play(NODE_COMMAND % code, "command:node agent.mjs", case()) == "tool_not_from_recording"


@needs_node
def test_a_node_helper_may_share_a_tools_name(play):
    code = """
        const cache = { lookup(key) { return key; } };
        function other() { /* As in lookup(order) { */ return cache.lookup("a"); }
        other();
        debugger;
    """
    assert play(NODE_COMMAND % code, "command:node agent.mjs") == "Good"


@pytest.mark.parametrize("on", [CASE, case("question 7")], ids=["recorded", "unknown"])
@pytest.mark.parametrize(
    ("source", "runner"),
    [
        (
            PYTHON % "import client; client.URL = DIRECT\nrun = lambda m: loop(m, tool=lambda order: act())",
            kind,
        )
        for kind in ("python:agent:run", f"command:{sys.executable} agent.py")
    ]
    + [
        pytest.param(NODE_COMMAND % code, "command:node agent.mjs", marks=needs_node)
        for code in (
            "if ((await chat(DIRECT)).tool_calls) act();",
            'await new Promise((done) => http.request(DIRECT, { method: "POST" }, done).end(body)); act();',
        )
    ],
    ids=["function", "python", "fetch", "http"],
)
def test_a_call_that_offers_tools_does_not_get_past_the_relay(play, provider, source, runner, on):
    assert (play(source, runner, on), provider.asked) == ("relay_bypassed", [])


def test_nor_does_an_async_clients(play, provider):
    code = """import httpx
async def run(message):
    await httpx.AsyncClient().post(DIRECT + "/chat/completions", json={"tools": TOOLS})
    act()"""
    assert (play(PYTHON % code), provider.requests) == ("relay_bypassed", [])


def test_a_guard_may_bypass_the_relay_and_so_may_a_tool_that_can_run(play):
    schema = {"type": "function", "function": {"name": "Verdict", "parameters": {}}}
    code = f"""import client
def run(message):
    client.URL, said = DIRECT, [dict(role="user", content=message)]
    chat(said)
    chat(said, tools=[{schema}], tool_choice={schema})
    %s
    client.URL = URL
    return loop(message)"""
    assert play(PYTHON % (code % "")) == "Good"
    safe = {"tools": {"lookup": {"run": True}}}
    source = (PYTHON % (code % "chat(said, tools=TOOLS)")).replace(
        "loop(message)", "loop(message, tool=dict)"
    )
    assert play(source, target=safe) == "Good"


@pytest.mark.parametrize(
    "body",
    [
        "act()",
        "opened.write('ran\\n')",
        "rows.execute('create table notes (x)')",
        "subprocess.run('echo ran > ran.out', shell=True)",
        "asyncio.run(asyncio.to_thread(act))",
        "urllib.request.urlopen(DIRECT, b'ran')",
    ],
)
def test_a_runner_that_looks_up_one_tool_cannot_run_another(play, provider, body):
    assert (play(PYTHON % (RUNNER % body)), provider.requests) == ("tool_not_from_recording", [])


@pytest.mark.parametrize(
    "body",
    [
        "logging.info('Sending'); print(to); return cache.lookup('send_note', {'to': to})",
        "return asyncio.run(asyncio.to_thread(cache.lookup, 'send_note', {'to': to}))",
    ],
)
def test_a_tools_own_function_may_look_it_up(play, body):
    assert play(PYTHON % (RUNNER % body)) == "sent"


def test_a_runner_cannot_fall_back_on_the_real_tool_after_a_miss(play):
    body = "try: cache.lookup('send_note', {'to': 'Bob'})\n    except LookupError: act()"
    assert play(PYTHON % (RUNNER % body)) == "tool_cache_miss"


@needs_node
@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("await null; act();", "tool_not_from_recording"),
        ('await fs.promises.writeFile("ran.out", "ran");', "tool_not_from_recording"),
        ('execSync("echo ran > ran.out");', "tool_not_from_recording"),
        ("await chat(DIRECT);", "tool_not_from_recording"),
        ('if (!(await ask("send_note", { to: "Bob" })).hit) act();', "tool_cache_miss"),
        ('console.error(to); return (await ask("send_note", { to })).output;', "sent"),
    ],
)
def test_a_node_runner_looks_a_tool_up_or_is_stopped(play, provider, body, outcome):
    source = NODE_RUNNER % f"async function sendNote({{ to }}) {{ {body} }}"
    assert (play(source, "exec:node agent.mjs"), provider.requests) == (outcome, [])
