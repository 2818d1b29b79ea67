"""Calls that differ within a trace, settings of no known API, and traces that were edited by hand."""

import json

import pytest

from tests.project import LOOKUP
from tests.replay.requests.test_translation import ASKED, chat, planned, responses
from whatifd.replay.cases import has_files
from whatifd.replay.variant import Original, UnreplayableError
from whatifd.traces.native import native_line

CALL = {"id": "c1", "type": "function", "function": {"name": "lookup", "arguments": '{"order": 1}'}}
CALLING = {"role": "assistant", "content": None, "tool_calls": [CALL]}
LOOKED_UP = [*ASKED, CALLING, {"role": "tool", "tool_call_id": "c1", "content": "Late"}]
DONE = {"role": "assistant", "content": "Done"}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}


def logged(**later):
    return [
        chat(tools=[LOOKUP], temperature=0) | {"response": {"choices": [{"message": CALLING}]}},
        chat(messages=LOOKED_UP, **later) | {"response": {"choices": [{"message": DONE}]}},
    ]


def span(number, said, reply, tools=(), **settings):
    return {
        "id": f"s{number}",
        "traceId": "t",
        "type": "GENERATION",
        "startTime": f"2026-01-01T00:00:0{number}Z",
        "model": "gpt-4o",
        "modelParameters": settings,
        "input": {"messages": said, "tools": list(tools)},
        "output": reply,
    }


def traced(**later):
    return [span(1, ASKED, CALLING, [LOOKUP], temperature=0), span(2, LOOKED_UP, DONE, **later)]


@pytest.mark.parametrize("recording", [logged, traced])
def test_each_call_has_its_own_settings_and_tools(bench, recording):
    (trace,) = bench.read(*recording(max_tokens=50))
    for records in (recording(max_tokens=50), [json.loads(native_line(trace))]):
        first, second = bench.bodies(bench.cases(*records))
        assert (first["tools"], first["temperature"], "max_tokens" in first) == ([LOOKUP], 0, False)
        assert second.keys() - {"model", "messages"} == {"max_tokens"}


def test_a_chained_response_has_its_own_settings_and_instructions(bench):
    def reply(key):
        text = {"type": "output_text", "text": "Hello"}
        return {
            "response": {"id": key, "output": [{"type": "message", "role": "assistant", "content": [text]}]}
        }

    cases = bench.cases(
        responses(instructions="Greet.", max_output_tokens=900) | reply("resp_1"),
        responses(instructions="Sell.", max_output_tokens=50, previous_response_id="resp_1")
        | reply("resp_2"),
    )
    sent = [(body["instructions"], body["max_output_tokens"]) for body in bench.bodies(cases)]
    assert sent == [("Greet.", 900), ("Sell.", 50)]


def test_a_spans_unknown_setting_is_named_and_a_tracers_own_keys_are_not(bench):
    own = {"_type": "openai-chat", "model_name": "gpt-4o", "stream": True, "max_retries": 2, "echo": False}
    assert planned(bench, span(1, ASKED, DONE, **own)).unsent == []
    odd = span(1, ASKED, DONE, **own, guided_grammar="a", extra_body={"bad_words": ["b"]})
    assert planned(bench, odd).unsent == ["bad_words", "guided_grammar"]
    transcript = {"model": "gpt-4o", "messages": ASKED, "split": "test", "extra_body": {"bad_words": ["b"]}}
    assert planned(bench, transcript).unsent == ["bad_words"]
    assert "max_length" in planned(bench, transcript | {"max_length": 9}).unsent


@pytest.mark.parametrize(
    ("said", "edited"),
    [
        ("I am SECRET", "I am"),
        ([{"type": "text", "text": "Hi"}, IMAGE | {"image_url": {"url": "https://a.test/SECRET"}}], "Hi"),
        ([IMAGE | {"image_url": {"url": "https://a.test/SECRET"}}], [IMAGE]),
    ],
)
def test_what_was_cut_from_the_messages_is_neither_sent_nor_written_again(bench, said, edited):
    (trace,) = bench.read(chat(messages=[{"role": "user", "content": said}]))
    record = json.loads(native_line(trace))
    assert planned(bench, record).is_verbatim
    record["messages"][0]["content"] = edited
    assert planned(bench, record).body["messages"] == record["messages"]
    assert b"SECRET" not in native_line(*bench.read(record))


@pytest.mark.parametrize("recording", [logged, traced])
def test_edited_settings_hold_for_every_call(bench, recording):
    record = json.loads(native_line(*bench.read(*recording(max_tokens=50))))
    cases = bench.cases(record | {"model_parameters": {"seed": 7}})
    assert [body["seed"] for body in bench.bodies(cases)] == [7, 7]


def test_a_prompt_that_the_provider_keeps_cannot_be_replaced(bench):
    stored = {"prompt": {"id": "pmpt_1"}}
    with pytest.raises(UnreplayableError, match="kept by the provider"):
        planned(bench, responses(**stored), system_prompt="New")
    assert (
        planned(bench, responses(**stored, instructions="Old"), system_prompt="New").body["instructions"]
        == "New"
    )
    newer = {"prompt": {"id": "pmpt_1", "version": "2"}}
    assert planned(bench, responses(**stored), overrides=newer).body["prompt"] == newer["prompt"]


def test_an_empty_system_message_does_not_stand_for_the_prompt(bench):
    said = [{"role": "system", "content": ""}, {"role": "system", "content": "Rule"}, *ASKED]
    record = {"trace_id": "t", "model": "gpt-4o", "messages": said}
    (body,) = bench.bodies(bench.cases(record), original=Original(varied=["system_prompt"]))
    assert body["messages"] == said[1:]


@pytest.mark.parametrize(
    ("model", "name", "value", "is_sent"),
    [
        ("google/gemini-2.0-flash", "reasoning_effort", "low", False),
        ("google/gemini-2.5-flash", "reasoning_effort", "none", True),
        ("google/gemini-2.5-pro", "reasoning_effort", "none", False),
        ("google/gemini-2.5-pro", "reasoning_effort", "xhigh", False),
        ("grok/grok-4", "reasoning_effort", "low", False),
        ("bedrock/meta.llama3-70b-instruct-v1:0", "reasoning_effort", "low", False),
        ("bedrock/anthropic.claude-opus-4-7", "temperature", 0, False),
        ("bedrock/anthropic.claude-sonnet-4-6", "temperature", 0, True),
    ],
)
def test_an_override_that_inspect_would_drop_is_refused(bench, monkeypatch, model, name, value, is_sent):
    for variable in ("GOOGLE_API_KEY", "XAI_API_KEY", "AWS_PROFILE"):
        monkeypatch.setenv(variable, "unused")
    plan = planned(bench, chat(), model=model, overrides={name: value})
    assert (plan.route.api, name in plan.body, not plan.refused) == (None, is_sent, is_sent)


def test_a_runner_is_not_given_a_message_without_its_image(bench):
    records = (chat(messages=[{"role": "user", "content": [IMAGE]}]), chat())
    assert [has_files(case) for case in bench.cases(*records)] == [True, False]
