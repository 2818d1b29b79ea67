"""No real tool runs in a Python or Node agent. Each writes to a file, and no folder is a repository."""

import json
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.project import LOOKUP, finding
from tests.replay.harness import case, conversation, outcomes, replay, write
from tests.replay.relay.conftest import CLIENT, conversations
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
        assert not any(file.stat().st_size for file in tmp_path.glob("r*.*")), "a tool ran"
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
        ("def send_note(*args): act()", "send_note('Ada')", {"to": "Ada"}),
        ("def send_note(text): act()", "send_note(json.dumps({'to': 1}))", {"to": "Ada"}),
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
        "const tool = (t) => t, sendNote = tool({ input: { to: 1 }, execute: ({ to }) => act() });\n"
        'sendNote.execute({ to: "Ada" });',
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
        const cache = { lookup(key, kind = "order") { return key; } };
        function other() { /* As in lookup(order) { */ return cache.lookup("a"); }
        other();
        const sendNote = { to: {} }, job = { execute(to) {} };
        job.execute(1);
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
    await httpx.AsyncClient().post(DIRECT + "/chat/completions", json={"messages": [], "tools": TOOLS})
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


EXEC = """
import json
def send(kind, **fields):
    print(json.dumps({"v": 1, "type": kind, **fields}), flush=True)
def ask(name, args):
    send("tool_lookup", request_id=frame["request_id"], lookup_id=1, tool_name=name, args=args)
    return json.loads(input())
def act():
    open("ran.out", "a").write("ran")
def send_note(to):
    %s
send("hello", protocol="whatifd-exec/1")
while (frame := json.loads(input()))["type"] != "shutdown":
    if frame["type"] == "replay_request":
        ask("lookup", {"order": 7})
        send("replay_response", request_id=frame["request_id"], output={"text": send_note("Ada")})
"""


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("act()", "tool_not_from_recording"),
        ("ask('send_note', {'to': 'Bob'})['hit'] or act()", "tool_cache_miss"),
        ("ask('lookup', {'order': 7}); act()", "tool_not_from_recording"),
        ("ask('lookup', {'order': 7}); return ask('send_note', {'to': to})['output']", "sent"),
    ],
)
def test_a_python_script_looks_a_tool_up_or_is_stopped(play, body, outcome):
    assert play(EXEC % body, f"exec:{sys.executable} agent.py") == outcome


@needs_node
def test_one_tools_lookup_does_not_free_another_that_runs_beside_it(play):
    code = """
        async function slowly({ to }) { await new Promise((done) => setTimeout(done, 50)); act(); }
        async function send_note({ to }) { return slowly({ to }); }
    """
    source = (NODE_RUNNER % code).replace(
        'await sendNote({ to: "Ada" })',
        'await Promise.all([send_note({ to: 1 }), ask("lookup", { order: 7 })])',
    )
    assert play(source, "exec:node agent.mjs") == "tool_not_from_recording"


REFUND = {"type": "function", "function": {"name": "refund", "parameters": {"properties": {"order": {}}}}}


def test_a_second_client_with_a_fixed_address_cannot_offer_tools(play, provider):
    code = """import client
def run(message):
    answer, client.URL = loop(message), DIRECT
    chat([dict(role="user", content=message)], tools=%s)
    act()"""
    for tools in ("TOOLS", [REFUND]):
        assert play(PYTHON % (code % tools)) == "relay_bypassed"


@pytest.mark.parametrize(
    ("call", "outcome"), [("refund(7)", "tool_not_from_recording"), ("", "shipped")], ids=["called", "unused"]
)
def test_a_runner_cannot_run_a_tool_that_it_offered_only_past_the_relay(play, provider, call, outcome):
    provider.model = lambda asked: "Good"
    code = f"""import client
def refund(order): act()
def run(trace_input, config, tool_cache):
    client.URL = DIRECT
    chat([dict(role="user", content="7")], tools=[{REFUND}])
    {call}
    return tool_cache.lookup("lookup", {{"order": 7}})"""
    assert play(PYTHON % code) == outcome


@needs_node
def test_nor_can_a_node_runner(play, provider):
    provider.model = lambda asked: "Good"
    code = """
        function lookup(order) { act(); }
        const sendNote = async () => (await chat(DIRECT), lookup(7));
    """
    source = (NODE_RUNNER % code).replace('await ask("lookup", { order: 7 });', "")
    assert play(source, "exec:node agent.mjs", case()) == "tool_not_from_recording"


@pytest.fixture
def service():
    """Another server of the agent's, which takes any POST. Gives its address and the bodies."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", bodies
        server.shutdown()


@pytest.mark.parametrize(
    "runner", ["python:agent:run", pytest.param("command:node agent.mjs", marks=needs_node)]
)
def test_a_request_that_is_no_model_call_may_name_tools(play, service, runner):
    url, received = service
    asked = {"model": "m", "messages": [], "tools": [LOOKUP]}
    bodies = [{"tools": [{"name": "hammer"}]}, {"agent": "a", "tools": [LOOKUP]}, {"request": asked}]
    python = f"""def run(message):
    for body in {bodies}:
        urllib.request.urlopen({url!r}, json.dumps(body).encode())
    return loop(message)"""
    node = f'for (const b of {bodies}) await fetch("{url}", {{ method: "POST", body: JSON.stringify(b) }});'
    source = NODE_COMMAND % node if "node" in runner else PYTHON % python
    target = {} if "node" in runner else {"allow_hosts": [url]}
    assert (play(source, runner, target=target), received) == ("Good", bodies)


def test_a_guard_that_bypasses_the_relay_may_take_its_output_from_a_tool(play):
    output = {"type": "function", "function": {"name": "final_result", "parameters": {}}}
    code = f"""import client
def run(message):
    client.URL = DIRECT
    chat([dict(role="user", content=message)], tools=[{output}], tool_choice="required")
    client.URL = URL
    return loop(message)"""
    assert play(PYTHON % code) == "Good"


@pytest.mark.parametrize(
    ("definition", "call"),
    [
        ("class Mailer:\n    name = 'send_note'\n    def _run(self, to): act()", "Mailer()._run('Ada')"),
        ("class SendNoteTool:\n    def __call__(self, to): act()", "SendNoteTool()('Ada')"),
        ("async def send_note(to): act()", "import asyncio; asyncio.run(send_note('Ada'))"),
    ],
)
def test_a_tool_may_be_an_object_or_async(play, definition, call):
    assert play(calling(definition, call)) == "tool_not_from_recording"


@pytest.mark.parametrize(
    ("definition", "call"),
    [
        ("def lookup(table, key): pass", "lookup(dict.fromkeys([*map(str, range(99)), 'order']), 'a')"),
        ("class P:\n    def __getattribute__(*a): 1 / 0\n    def lookup(_, key): pass", "P.lookup(1, P())"),
        ("class P:\n    __slots__ = ()\n    def __getattr__(*a): 1 / 0\n    def run(self): 1", "P().run()"),
        ("class Mailer:\n    name = 'mailer'\n    def run(self, to): pass", "Mailer().run('Ada')"),
    ],
)
def test_a_table_is_not_a_tools_arguments_nor_is_every_object_a_tool(play, definition, call):
    assert play(calling(definition, call)) == "Good"


@needs_node
def test_a_node_helper_with_a_tools_name_may_be_called_in_a_long_loop(play):
    code = "function lookup(key) { return key; }\nfor (let n = 0; n < 1e6; n++) lookup(n);"
    assert play(NODE_COMMAND % code, "command:node agent.mjs") == "Good"


@needs_node
def test_our_own_functions_are_not_taken_for_a_node_agents_tools(play):
    on = case("question 7", [ORDER, ("refresh", {"page": 1}, "done")])
    assert play(NODE_COMMAND % "", "command:node agent.mjs", on) == "Good"


def test_a_tool_that_only_another_trace_calls_is_stopped(agent):
    code = "def send_note(to): act()\ndef run(message):\n    send_note('Ada')\n    return loop(message)"
    project, records = agent(PYTHON % code), conversations()
    records[7]["messages"][-1:-1] = conversation("", [("send_note", {"to": "Ada"}, "sent")])[1:-1]
    records[7]["messages"][-3]["tool_calls"][0]["id"] = records[7]["messages"][-2]["tool_call_id"] = "note"
    project.traces(records)
    stop = finding(
        project.run(target={"runner": "python:agent:run", "concurrency": 1}), "tool_not_from_recording"
    )
    assert (project.tools_run(), "If send_note in agent.py is not" in stop.message) == (0, True)
