"""Programs that are compiled or bundled, and so may be older than their source."""

import shutil
import sys

import pytest

from tests.project import PROMPT, finding, trace
from tests.replay.harness import commit

SOURCE = f"""
import sys
from client import chat
messages = [{{"role": "system", "content": {PROMPT!r}}}, {{"role": "user", "content": sys.stdin.read()}}]
print(chat(messages)["content"])
"""
HARMLESS = SOURCE.replace('["content"])', '["content"].strip())')
HARMFUL = SOURCE.replace('["content"])', '["content"].replace("SAFE", "BAD"))')
SCRIPT = f"""
const message = require("fs").readFileSync(0, "utf8");
const messages = [{{ role: "system", content: {PROMPT!r} }}, {{ role: "user", content: message }}];
const body = JSON.stringify({{ model: "gpt-4o-mini", messages }});
const url = `${{process.env.OPENAI_BASE_URL}}/chat/completions`;
const headers = {{ authorization: `Bearer ${{process.env.OPENAI_API_KEY}}` }};
fetch(url, {{ method: "POST", headers, body }}).then(async (reply) => {{
  console.log((await reply.json()).choices[0].message.content);
}});
"""
RUN = f"exec {sys.executable} -S built"


@pytest.fixture
def project(agent):
    project = agent()
    project.traces(trace(number, model="gpt-4o-mini") for number in range(20))
    project.set(change=None, target={"runner": "command:sh run.sh", "concurrency": 1})
    return project


@pytest.mark.parametrize(
    ("command", "ignored", "source", "verdict"),
    [
        (RUN, "", HARMFUL, "inconclusive"),
        (f"test -f built || cp agent.src built; {RUN}", "built", HARMFUL, "inconclusive"),
        (f"cp agent.src built; {RUN}", "built", HARMFUL, "dont_ship"),
        (f"cp agent.src built; {RUN}", "built", HARMLESS, "ship"),
    ],
    ids=["committed build", "built only if missing", "harm that is built", "harmless and built"],
)
def test_an_edit_counts_only_if_the_command_builds_it(project, command, ignored, source, verdict):
    files = {"run.sh": command, "agent.src": SOURCE, "built": SOURCE, ".gitignore": f"{ignored}\n*.pyc"}
    commit(project.folder, files)
    project.write("agent.src", source)
    report = project.run()
    assert report.verdict_state == verdict
    assert (project.folder / "agent.src").read_text(encoding="utf-8") == source
    if verdict == "inconclusive":
        assert "build what it runs" in finding(report, "change_not_exercised").fix


def test_an_edit_that_shows_does_not_vouch_for_an_old_build(project):
    old = SOURCE.replace(repr(PROMPT), "open('prompt.txt').read()")
    commit(project.folder, {"run.sh": RUN, "agent.src": old, "built": old, "prompt.txt": PROMPT})
    project.write("prompt.txt", f"{PROMPT} Be kind.")
    project.write("agent.src", f"{old}print('BAD')\n")
    assert finding(project.run(), "change_not_exercised").message.endswith("build: agent.src.")


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
@pytest.mark.parametrize(("script", "verdict"), [("dist/index.js", "inconclusive"), ("index.js", "ship")])
def test_a_script_that_did_not_run_blocks_only_beside_a_bundle(project, script, verdict):
    project.set(target={"runner": f"command:node {script}"})
    commit(project.folder, {script: SCRIPT, "src/main.js": SCRIPT, "Dockerfile": "FROM a"})
    project.write(script, SCRIPT.replace("agent.", "agent. Be kind."))
    project.write("src/main.js", SCRIPT.replace("console.log", "console.error"))
    project.write("Dockerfile", "FROM b")
    report = project.run()
    assert report.verdict_state == verdict
    assert verdict == "ship" or finding(report, "change_not_exercised").message.endswith("of src/main.js.")
