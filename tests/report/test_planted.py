"""Private text, planted everywhere that a real run meets it."""

import json
from pathlib import Path

from tests.standins.anthropic import KEY, Anthropic, grade

SECRETS = ("XYZZY", "jo.bloggs@mail.example", "sk-live-Zx81kQ0042")
PLANTED = " ".join(SECRETS)
AGENT = """
import os, sys

def run(trace_input, config, tool_cache):
    said = trace_input.user_message
    print(said)
    print(said, file=sys.stderr)
    if config.system_prompt == "new" and trace_input.trace_id == "t0":
        raise ValueError(said + os.environ["ANTHROPIC_API_KEY"])
    if trace_input.trace_id == "t1":
        tool_cache.lookup("find", {"who": said + " again"})
    return f"{config.system_prompt} {said}"
"""
CONFIG = """
experiment_shape: regression_check
source: {adapter: file, path: traces.jsonl}
target: {runner: "python:agent:run"}
change: {system_prompt: new}
control: {system_prompt: old}
decision: {slice_key: account}
impact: {manifest: manifest.yaml}
"""
MANIFEST = "tools: [{name: find, parameters: {type: object, properties: {who: {enum: [nobody]}}}}]"


def trace(number):
    call = {
        "id": "1",
        "type": "function",
        "function": {"name": "find", "arguments": json.dumps({"who": PLANTED})},
    }
    messages = [
        {"role": "user", "content": PLANTED},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": PLANTED},
        {"role": "assistant", "content": PLANTED},
    ]
    return {
        "trace_id": f"t{number}",
        "messages": messages,
        "metadata": {"account": f"{PLANTED} {number % 2}"},
    }


def test_the_default_profile_lets_none_of_it_out(tmp_path, whatifd):
    traces = "\n".join(json.dumps(trace(number)) for number in range(14))
    files = {
        "traces.jsonl": traces,
        "agent.py": AGENT,
        "whatifd.config.yaml": CONFIG,
        "manifest.yaml": MANIFEST,
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    flags = [f"--output-{kind}=out/{kind}" for kind in ("json", "md", "html", "junit", "csv")]
    with Anthropic(judge=lambda body: grade(1, f"I read {PLANTED}")) as judge:
        runs = [whatifd("fork", *flags, env=judge.env), whatifd("comment", "out/json")]

    report = json.loads((tmp_path / "out/json").read_bytes())
    assert {failure["code"] for failure in report["failures"]} == {"runner_exception", "tool_cache_miss"}
    assert report["impact"]["counts"]["high"] == 14 and len(report["cohort_results"][0]["slices"]) == 2
    shared = [*(tmp_path / "out").iterdir(), *(tmp_path / ".whatifd/runs").glob("*.json")]
    public = "".join(
        [*(path.read_text(encoding="utf-8") for path in shared), *(r.stdout + r.stderr for r in runs)]
    )
    assert [secret for secret in (*SECRETS, KEY) if secret in public.replace("\u2060", "")] == []

    shown = whatifd("show", "t0").stdout
    assert f"Judge: I read {PLANTED}" in shown and f"ValueError: {PLANTED}" in shown
    private = filter(Path.is_file, (tmp_path / ".whatifd").rglob("*"))
    assert [path.name for path in private if KEY.encode() in path.read_bytes()] == []
