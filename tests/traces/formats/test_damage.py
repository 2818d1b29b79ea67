"""What a tracer damaged, or nobody understands, is not replayed. Each has a sound twin that is."""

import json

import pytest

from tests.traces.formats.builders import (
    ANSWER,
    ASKS,
    LOOP,
    QUESTION,
    SAID,
    TOOL,
    USER,
    completion,
    inference,
    langfuse,
    otlp,
    outline,
    span,
    step,
)
from tests.traces.helpers import read, write_lines
from whatifd.traces.formats.damage import BROKEN, CUT, DROPPED, HIDDEN, PRINTED

PAIR = [("user", QUESTION), ("assistant", ANSWER)]
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "sent"}
WHOLE = json.dumps([{"role": "system", "content": "Be brief."}, USER])
PLACEHOLDERS = [
    "redacted-by-litellm",
    "__REDACTED__",
    "[REDACTED]",
    "<truncated due to size exceeding limit>",
    "<fully masked due to failed mask function>",
    "[Scrubbed due to 'password']",
    "[This value has been dropped because this span's size exceeds the 1MB size limit.]",
    "Where is... (litellm_truncated skipped 900 chars. Truncation is a DB storage safeguard.) ...order?",
]
WORDS = [
    "Why does my bill say [REDACTED] on it?",
    "[REDACTED] is all that my bill says",
    'My log says "redacted-by-litellm". Why?',
    '{"order": 7, "note": "late"}',
    '{"order": 7, "note": "this does not parse',
    "print(x=1)",
]


@pytest.fixture
def one(tmp_path):
    def read_one(*records, **source):
        (trace,) = read(write_lines(tmp_path / "t.jsonl", records), **source)
        return trace

    return read_one


def in_every_reader(text):
    user = {"role": "user", "content": text}
    return [
        {"input": text, "output": ANSWER},
        {"messages": [user, SAID]},
        {"request": {"model": "m", "messages": [user]}, "response": completion()},
        langfuse(step("GENERATION", [user], SAID), input=text),
        otlp(span(inference([user]))),
        {"id": "r", "run_type": "llm", "inputs": {"messages": [user]}, "outputs": completion()},
    ]


@pytest.mark.parametrize("text", PLACEHOLDERS)
def test_a_placeholder_is_not_replayed(one, text):
    assert {one(record).unreplayable for record in in_every_reader(text)} == {HIDDEN}
    assert one(langfuse(step("GENERATION", [USER], text))).unreplayable == HIDDEN
    assert one({"messages": [USER, ASKS, RESULT | {"content": text}, SAID]}).unreplayable == HIDDEN


@pytest.mark.parametrize("text", WORDS)
def test_what_a_user_wrote_is_replayed(one, text):
    for trace in map(one, in_every_reader(text)):
        assert (trace.why_unreplayable, outline(trace)) == (None, [("user", text), ("assistant", ANSWER)])


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (langfuse(step("GENERATION", WHOLE[:-9], ANSWER)), CUT),
        (langfuse(step("GENERATION", json.dumps(WHOLE)[:-9], ANSWER)), CUT),
        (langfuse(step("GENERATION", WHOLE[:-9], ANSWER), input=QUESTION), CUT),
        (langfuse(step("GENERATION", [USER], json.dumps(completion())[:-9])), CUT),
        (langfuse(step("GENERATION", [USER], ASKS), step("TOOL", {}, '{"state": "se', name="lookup")), CUT),
        (langfuse(input='{"question": "Where is', output=ANSWER), CUT),
        (langfuse(step("GENERATION", [USER | {"content": "Where is...[truncated]"}], ANSWER)), CUT),
        ({"input": WHOLE[:-9], "output": ANSWER}, CUT),
        ({"input": WHOLE.replace(",", ";"), "output": ANSWER}, BROKEN),
        (langfuse(step("GENERATION", WHOLE.replace(",", ";"), ANSWER)), BROKEN),
        (otlp(span(inference([USER]) | {"llm.tools.0.tool.json_schema": json.dumps(TOOL)[:-9]})), CUT),
        (otlp(span(inference([USER]) | {"input.value": WHOLE[: len(QUESTION)]})), CUT),
        (otlp(span(inference([USER]), droppedAttributesCount=3)), DROPPED),
        (otlp(span(inference([SAID, USER], first=8))), DROPPED),
        (langfuse(step("GENERATION", {"opik_truncated": True}, ANSWER)), HIDDEN),
        (langfuse(input="<starlette.requests.Request object at 0x7f3a>", output=ANSWER), PRINTED),
        (langfuse(step("GENERATION", [USER], "ChatCompletion(id='c', choices=[Choice(index=0)])")), PRINTED),
    ],
)
def test_damage_is_named(one, record, reason):
    assert one(record).unreplayable == reason


@pytest.mark.parametrize(
    "record",
    [
        langfuse(step("GENERATION", [USER], SAID), input="[REDACTED]", output="[REDACTED]"),
        langfuse(step("GENERATION", [USER], SAID), input=WHOLE[:-9]),
        langfuse(step("GENERATION", json.dumps([USER]).replace(" ", "\xa0"), SAID)),
        otlp(span(inference([USER]) | {"input.value": WHOLE[:-9], "output.value": "__REDACTED__"})),
        otlp(span(inference([USER])), span({"http.url": "/x"}, 2, droppedAttributesCount=3)),
        otlp(
            span(
                inference([USER]) | {"input.value": json.dumps({"model": "m", "messages": [USER]})},
                droppedAttributesCount=3,
            )
        ),
    ],
)
def test_damage_does_no_harm_where_a_copy_is_whole(one, record):
    trace = one(record)
    assert (trace.why_unreplayable, outline(trace)) == (None, PAIR)


def test_an_unknown_object_names_the_mapping_that_mends_it(one):
    asked = {"ticket": QUESTION, "plan": "gold"}
    for record in ({"input": asked, "output": ANSWER}, langfuse(input=asked, output=ANSWER)):
        trace = one(record)
        assert "{input: input.ticket}" in trace.unreplayable
        assert "gold" not in trace.unreplayable + json.dumps(trace.conversation)
        assert outline(one(record, fields={"input": "input.ticket"})) == PAIR
        assert json.loads(one(record, fields={"input": "input"}).input) == asked


def test_an_unknown_response_is_no_answer_and_json_is_one(one):
    unknown = {"reply_text": ANSWER, "usage": {"total_tokens": 9}}
    for said in (unknown, {"label": "late", "usage": "daily"}, {"role": "admin"}, {"choices": ["a", "b"]}):
        log = {"request": {"model": "m", "messages": [USER]}, "response": said}
        for trace in map(
            one, (log, {"input": QUESTION, "output": said}, langfuse(step("GENERATION", [USER], said)))
        ):
            if said is unknown:
                assert ".reply_text}" in trace.unreplayable
            else:
                assert (trace.why_unreplayable, json.loads(trace.conversation[-1]["content"])) == (None, said)


def test_what_is_no_message_or_part_is_not_left_out_in_silence(one):
    assert (
        "role"
        in one(langfuse(step("GENERATION", [{"speaker": "Al", "says": "Hi"}, USER], SAID))).unreplayable
    )
    parts = [{"type": "text", "text": QUESTION}, {"type": "sketch", "strokes": [1]}]
    assert "attachment" in one({"messages": [USER | {"content": parts}, SAID]}).unreplayable


def test_a_request_and_its_response_in_a_plain_record_are_unwrapped(one):
    ids = {"toolCallId": "c1", "toolName": "lookup"}
    messages = [
        {"role": "assistant", "content": [{"type": "tool-call", **ids, "input": {"order": 7}}]},
        {
            "role": "tool",
            "content": [{"type": "tool-result", **ids, "output": {"type": "text", "value": "sent"}}],
        },
        SAID,
    ]
    asked = {"model": {"modelId": "gpt-5"}, "system": "Be brief.", "prompt": QUESTION}
    said = {"finishReason": "stop", "text": ANSWER, "response": {"messages": messages}}
    for record in (
        {"input": asked, "output": said},
        {"input": json.dumps(asked), "output": json.dumps(said)},
    ):
        assert (outline(one(record)), one(record).model) == ([("system", "Be brief."), *LOOP], "gpt-5")
    assert outline(one(langfuse(step("GENERATION", asked, said))))[1:] == LOOP
    assert outline(one({"trace_id": "t", "messages": [USER], "response": completion()})) == PAIR
    assert outline(one({"input": {"question": QUESTION}, "output": ANSWER})) == PAIR


@pytest.mark.parametrize("thinking", ["<think>Hm.\nNo.</think>\n\n", "Hm.\n</think>\n\n"])
def test_thinking_is_no_part_of_an_answer(one, thinking):
    said = SAID | {"content": thinking + ANSWER}
    for record in (
        {"input": QUESTION, "output": said["content"]},
        {"request": {"model": "m", "messages": [USER]}, "response": completion(said)},
        langfuse(step("GENERATION", [USER], said)),
    ):
        assert outline(one(record)) == PAIR
    about = "Models write <think> and </think> around it."
    assert one({"input": QUESTION, "output": about}).output == about


def test_a_providers_name_is_no_system_prompt(one):
    def read_with(system):
        metadata = {"attributes": {"gen_ai.system": "openai.responses"}}
        return one(
            langfuse(step("GENERATION", [USER], SAID, modelParameters={"system": system}, metadata=metadata))
        )

    assert outline(read_with("openai.responses")) == PAIR
    assert outline(read_with("Be brief.")) == [("system", "Be brief."), *PAIR]


WINDOW = {
    "type": "tool-lookup",
    "toolCallId": "c1",
    "state": "output-available",
    "input": {},
    "output": "sent",
}


@pytest.mark.parametrize(
    "record",
    [
        langfuse(step("GENERATION", [USER, ASKS, {"content": "sent", "additional_kwargs": {}}], SAID)),
        langfuse(
            step("GENERATION", [USER], ASKS), input=QUESTION, output={"messages": [USER, ASKS, RESULT, SAID]}
        ),
        {"messages": [USER, {"role": "assistant", "parts": [WINDOW, {"type": "text", "text": ANSWER}]}]},
        *(
            langfuse(*asked, step("TOOL", {"args": ["x"]}, "sent", name=name), input=QUESTION, output=ANSWER)
            for name in ("execute_tool lookup", "lookup.tool", "Tool: lookup", "running tool: lookup")
            for asked in ([], [step("GENERATION", [USER], ASKS)])
        ),
    ],
)
def test_a_call_has_the_models_name_and_keeps_its_result(one, record):
    assert outline(one(record)) == LOOP
