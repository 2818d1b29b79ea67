"""What is seen of a Node agent."""

import shutil

import pytest

from tests.project import LOOKUP, PROMPT, finding, trace
from tests.replay.relay.conftest import conversations
from tests.replay.relay.test_unmodified import commit

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
READS_A_PROMPT = """
import { readFileSync } from "fs";
import { createInterface } from "readline";
readFileSync(new URL("prompt.txt", import.meta.url));  // It might read old.txt too.
console.log(JSON.stringify({ v: 1, type: "hello", protocol: "whatifd-exec/1" }));
for await (const line of createInterface({ input: process.stdin })) {
  const { type, request_id } = JSON.parse(line);
  const reply = { v: 1, type: "replay_response", request_id, output: { text: "Good" } };
  if (type === "replay_request") console.log(JSON.stringify(reply));
}
"""
AGENT = """
import fs from "fs";
function sendNote() { fs.appendFileSync("ran.out", "ran\\n"); }
const messages = [{ role: "system", content: %r }, { role: "user", content: fs.readFileSync(0, "utf8") }];
const body = JSON.stringify({ model: "gpt-4o-mini", messages, tools: [%r] });
const reply = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, { method: "POST", body });
sendNote();
console.log((await reply.json()).choices[0].message.content);
"""


def test_the_run_stops_before_the_tools_function_runs(agent):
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
    assert project.tools_run() == 0


def test_without_the_relay_only_an_edit_to_a_file_that_it_read_can_ship(agent):
    project = agent()
    project.traces(trace(number) for number in range(20))
    for name, text in {"agent.mjs": READS_A_PROMPT, "prompt.txt": "Help.", "old.txt": "Help."}.items():
        project.write(name, text)
    commit(project)
    project.set(change=None, target={"runner": "exec:node agent.mjs", "concurrency": 1})
    project.write("prompt.txt", "Be kind.")
    assert project.run().verdict_state == "ship"
    project.write("old.txt", "Be kind.")
    assert finding(project.run(), "change_not_exercised").message.endswith(": old.txt.")
