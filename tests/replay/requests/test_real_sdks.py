"""What the real SDKs sent is logged, replayed, and compared with what the server gets the second time."""

import json
from copy import deepcopy

import pytest

from tests.standins.provider import Call
from whatifd.config.target import PromptEdit
from whatifd.traces.native import native_line

PNG, PDF = "iVBORw0KGgo=", "JVBERi0xLjQ="
SCHEMA = {
    "type": "object",
    "properties": {"to": {"$ref": "#/$defs/Place"}, "how": {"oneOf": [{"const": "air"}, {"const": "sea"}]}},
    "$defs": {"Place": {"type": "string", "description": "A town."}},
    "additionalProperties": False,
}
MARK = {"cache_control": {"type": "ephemeral"}}


def chat():
    from openai import OpenAI

    parts = [
        {"type": "text", "text": "Ship this."},
        {"type": "image_url", "image_url": {"url": "https://example.com/a.png", "detail": "low"}},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": f"data:application/pdf;base64,{PDF}"}},
        {"type": "input_audio", "input_audio": {"data": "UklGRg==", "format": "wav"}},
    ]
    messages = [
        {"role": "developer", "content": "Be helpful."},
        {"role": "user", "name": "ada", "content": parts},
    ]
    settings = {
        "model": "gpt-5",
        "tools": [
            {"type": "function", "function": {"name": "ship", "parameters": SCHEMA, "strict": True}},
            {"type": "function", "function": {"name": "wait"}},
        ],
        "response_format": {"type": "json_schema", "json_schema": {"name": "o", "schema": SCHEMA}},
        "parallel_tool_calls": False,
        "reasoning_effort": "low",
        "verbosity": "low",
        "seed": 2**62 + 1,
        "stop": "END",
        "extra_body": {"house_rule": 3},
    }
    with OpenAI() as client:
        reply = client.chat.completions.create(messages=messages, tool_choice="required", **settings)
        said = reply.choices[0].message
        messages += [said, {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": "sent"}]
        reply = client.chat.completions.create(messages=messages, **settings)
        messages += [reply.choices[0].message, {"role": "user", "content": "Thanks"}]
        messages[0] = {"role": "developer", "content": "Be helpful. It is noon."}
        streamed = {"stream": True, "stream_options": {"include_usage": True}}
        list(
            client.chat.completions.create(messages=messages, **settings | streamed | {"model": "gpt-5-mini"})
        )


def responses():
    from openai import OpenAI

    parts = [
        {"type": "input_text", "text": "Ship this."},
        {"type": "input_image", "file_id": "file-abc", "detail": "auto"},
        {"type": "input_file", "file_url": "https://example.com/a.pdf"},
    ]
    items = [{"role": "developer", "content": "Use metres."}, {"role": "user", "content": parts}]
    settings = {
        "model": "gpt-5",
        "instructions": "Be helpful.",
        "tools": [{"type": "web_search"}, {"type": "function", "name": "ship", "parameters": SCHEMA}],
        "text": {"format": {"type": "json_schema", "name": "o", "schema": SCHEMA}, "verbosity": "low"},
        "reasoning": {"effort": "high", "summary": "auto"},
        "include": ["reasoning.encrypted_content"],
        "store": False,
        "metadata": {"team": "a"},
    }
    with OpenAI() as client:
        (call,) = client.responses.create(input=items, tool_choice="required", **settings).output
        items += [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "abc"}, call]
        items += [{"type": "function_call_output", "call_id": call.call_id, "output": "sent"}]
        items += [
            *client.responses.create(input=items, **settings).output,
            {"role": "user", "content": "Thanks"},
        ]
        list(client.responses.create(input=items, stream=True, **settings))


def messages():
    from anthropic import Anthropic

    parts = [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
        {
            "type": "document",
            "source": {"type": "base64", "media_type": "application/pdf", "data": PDF},
            "citations": {"enabled": True},
        },
        {"type": "text", "text": "Ship this."},
    ]
    said = [{"role": "user", "content": [*parts[:2], parts[2] | MARK]}]
    settings = {
        "model": "claude-sonnet-4-6",
        "max_tokens": 900,
        "system": [{"type": "text", "text": "Be helpful.", **MARK}, {"type": "text", "text": "Use metres."}],
        "tools": [
            {"type": "web_search_20250305", "name": "web_search", "max_uses": 2},
            {"name": "ship", "input_schema": SCHEMA, "strict": True, **MARK},
            {"type": "memory_20250818", "name": "memory"},
        ],
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "low"},
        "stop_sequences": ["END"],
        "betas": ["context-management-2025-06-27"],
    }
    with Anthropic(open_telemetry=False) as client:
        create = client.beta.messages.create
        (call,) = create(messages=said, tool_choice={"type": "any"}, **settings).content
        said = [
            {"role": "user", "content": parts},
            {
                "role": "assistant",
                "content": [{"type": "thinking", "thinking": "Hm", "signature": "s"}, call],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": "sent"}]},
        ]
        said += [{"role": "assistant", "content": create(messages=said, **settings).content}]
        list(create(messages=[*said, {"role": "user", "content": "Thanks"}], stream=True, **settings))


@pytest.fixture(params=[chat, responses, messages])
def log(request, bench):
    """An HTTP log of one conversation: a tool call, an answer, and a second turn."""
    provider, records = bench.provider, []
    provider.model = lambda asked: Call("ship", {"to": "Oslo"}) if len(asked.messages) == 1 else "Done."
    handle = provider.handle

    def logged(got):
        reply = handle(got)
        sent = {"url": provider.url + got.path, "headers": dict(got.headers), "body": got.json}
        body = reply.body.decode() if isinstance(reply.body, bytes) else reply.body
        response = {"status_code": reply.status, "body": body}
        records.append({"timestamp": "2027-01-01T09:00:00Z", "request": sent, "response": response})
        return reply

    provider.handle = logged
    request.param()
    provider.handle = handle
    return records


def recorded_bodies(log):
    bodies = (record["request"]["body"] for record in log)
    return [{key: value for key, value in body.items() if not key.startswith("stream")} for body in bodies]


def test_the_control_is_the_recorded_request(bench, log):
    (trace,) = bench.read(*log)
    line = native_line(trace)
    assert bench.read(json.loads(line)) == [trace]
    assert b"sk-standin" not in line
    got = bench.send(bench.cases(json.loads(line)))
    assert [request.json for request in got] == recorded_bodies(log)
    for request, record in zip(got, log, strict=True):
        assert record["request"]["url"].endswith(request.path)
        for name in ("anthropic-version", "anthropic-beta"):
            assert request.headers.get(name) == record["request"]["headers"].get(name)


def test_the_candidate_differs_only_by_the_change(bench, log):
    edit = PromptEdit(find="Be helpful.", replace="Be brief.")
    got = bench.bodies(bench.cases(*log), prompt_edits=[edit], overrides={"service_tier": "auto"})
    edited = json.loads(json.dumps(recorded_bodies(log)).replace(edit.find, edit.replace))
    assert got == [body | {"service_tier": "auto"} for body in edited]


def test_an_edit_inside_a_schemas_definitions_is_all_that_differs(bench, log):
    cases = bench.cases(*log)
    tools = deepcopy(cases[0].trace.tools)
    tools[0]["function"]["parameters"]["$defs"]["Place"]["description"] = "A port."
    expected = recorded_bodies(log)
    for body in expected:
        body["tools"] = json.loads(json.dumps(body["tools"]).replace("A town.", "A port."))
    assert bench.bodies(cases, tools=tools) == expected


def test_a_turn_goes_on_in_the_apis_words_and_stops_forcing_a_call(bench, log):
    first, second = bench.bodies(bench.cases(*log, fork="turn")[:1])
    assert first == recorded_bodies(log)[0]
    assert "tool_choice" not in second
    assert [(result.call.name, result.text) for result in bench.provider.asked[-1].results] == [
        ("ship", "sent")
    ]
    assert (bench.replays[0].fault, bench.replays[0].output.text) == (None, "Done.")
