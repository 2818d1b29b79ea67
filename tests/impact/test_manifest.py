import json

import pytest

from tests.impact.helpers import assess, trace, write
from whatifd.cli import run

SCHEMA = {
    "type": "object",
    "properties": {"title": {"type": "string"}, "b": {"enum": [1, 2]}},
    "required": ["title", "b"],
}
AGENT = {
    "model": "openai/gpt-4o",
    "parameters": {"temperature": 1},
    "system_prompt": "Hi.\n\n# Rules\nBe kind. \U0001f600",
    "tools": [
        {"type": "function", "function": {"name": "t", "description": "T.", "parameters": SCHEMA}},
        "u",
    ],
    "skills": [{"name": "refunds", "content": "Refund.", "tools": ["u"]}],
    "subagents": [{"name": "billing", "system_prompt": "Bill.", "subagents": ["billing"]}],
    "output_schema": {"type": "object"},
    "workflow": {"steps": ["a", "b"]},
}
THE_SAME_IN_YAML = """
workflow: {steps: [a, b]}   # Comments and order do not count.
output_schema: {type: json_schema, json_schema: {name: answer, schema: {type: object, title: Answer}}}
subagents:
  billing: {manifest: parts/billing.yaml}
skills:
  refunds: {file: parts/SKILL.md, tools: [u]}
tools:
  - name: u
  - name: t
    inputSchema: {required: [b, title], properties: {b: {enum: [2, 1]}, title: {type: string}}, type: object}
    description: T.
system_prompt_file: parts/prompt.md
model: {provider: openai, name: gpt-4o, temperature: 1.0}
"""


@pytest.fixture
def manifest(tmp_path, monkeypatch, capsys):
    """What `whatifd manifest` prints for this content: its JSON, or its error."""
    monkeypatch.chdir(tmp_path)

    def printed(content, name="agent.yaml"):
        code = run(["manifest", str(write(tmp_path / name, content))])
        output = capsys.readouterr()
        return json.loads(output.out) if code == 0 else output.err

    return printed


def test_shape_order_and_formatting_do_not_change_a_hash(tmp_path, manifest):
    write(
        tmp_path / "parts/billing.yaml",
        "system_prompt: Bill.\nsubagents: [{name: billing, manifest: billing.yaml}]",
    )
    write(tmp_path / "parts/SKILL.md", "Refund.\n")
    (tmp_path / "parts/prompt.md").write_bytes(
        "\ufeffHi.  \r\n\r\n# Rules\r\nBe kind. \U0001f600\r\n".encode()
    )
    assert manifest(THE_SAME_IN_YAML)["hash"] == manifest(AGENT, "agent.json")["hash"]


def test_each_component_has_its_own_hash(manifest):
    before = manifest(AGENT)
    after = manifest(AGENT | {"system_prompt": "Hi.\n\n# Rules\nBe firm."})
    assert set(before["hashes"]) == set(AGENT)
    assert [key for key in AGENT if before["hashes"][key] != after["hashes"][key]] == ["system_prompt"]
    assert before["hashes"]["system_prompt"]["opening"] == after["hashes"]["system_prompt"]["opening"]
    assert before["hash"] != after["hash"]


def test_the_printed_manifest_serves_as_a_baseline(tmp_path, manifest):
    agent = AGENT | {"tools": [*AGENT["tools"], {"type": "web_search", "max_uses": 3}]}
    assert assess(tmp_path, agent, manifest(agent), [trace("t")]).structural_verdict == "no_change"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "a manifest is a mapping"),
        ("name: agent", "describes nothing"),
        ("tool: []", "Did you mean tools?"),
        ("model: a\nmodel: b", "also set on line 1"),
        ("model: 4", "model should be a name"),
        ("system_prompt: [a]", "should be text"),
        ("system_prompt_file: lost.md", "Cannot read"),
        ("system_prompt: a\nsystem_prompt_file: b", "Keep one"),
        ("tools: tools.json", "tools_file"),
        ("tools: [{description: x}]", "tools[0] has no name"),
        ("tools: [a, a]", "twice"),
        ("tools: [{name: a, paramters: {}}]", "Did you mean parameters?"),
        ("tools: [{name: a, parameters: {type: objekt}}]", "not a valid JSON Schema"),
        ("tools: [{name: a, parameters: {city: {type: string}}}]", "under properties"),
        ("tools: [{name: a, parameters: {pattern: '('}}]", "not a valid JSON Schema"),
        ("tools: [{name: a, parameters: {$ref: '#/$defs/lost'}}]", "not part of it"),
        ("tools: [{name: a, parameters: {properties: {on: {}}}}]", "in quotes"),
        ("output_schema: {type: string, enum: [yes, no]}", "Quote values"),
        ("schema_version: 2\nmodel: a", "Upgrade"),
    ],
)
def test_a_bad_manifest_gets_a_message_that_names_the_cause(manifest, content, message):
    assert message in manifest(content)


def test_a_hosted_tools_key_is_left_out(manifest):
    hosted = {"type": "mcp", "server_label": "docs", "authorization": "hunter2", "headers": {"x": "hunter2"}}
    assert manifest({"tools": [hosted]})["tools"][0]["settings"] == {"type": "mcp", "server_label": "docs"}
