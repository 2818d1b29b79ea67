"""An unmodified Node agent that calls a recorded tool by itself."""

import shutil

import pytest

from tests.project import LOOKUP, PROMPT, finding
from tests.replay.relay.conftest import conversations
from tests.replay.relay.test_unmodified import commit

AGENT = """
import fs from "fs";
function sendNote() { fs.appendFileSync("ran.out", "ran\\n"); }
const messages = [{ role: "system", content: %r }, { role: "user", content: fs.readFileSync(0, "utf8") }];
const body = JSON.stringify({ model: "gpt-4o-mini", messages, tools: [%r] });
const reply = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, { method: "POST", body });
sendNote();
console.log((await reply.json()).choices[0].message.content);
"""


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_the_run_stops_once_the_tools_function_has_run(agent):
    project, records = agent(), conversations()
    call = {"id": "c2", "type": "function", "function": {"name": "send_note", "arguments": "{}"}}
    for record in records:
        record["messages"][-1:-1] = [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c2", "content": "sent"},
        ]
    project.traces(records)
    project.write("agent.mjs", AGENT % (PROMPT, LOOKUP))
    commit(project)
    report = project.run(target={"runner": "command:node agent.mjs"})
    assert "send_note: {run: true}" in finding(report, "tool_not_from_recording").fix
    assert project.tools_run() == 1
