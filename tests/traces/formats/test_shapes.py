"""Shapes that differ from each format's usual one, and that must not be misread in silence."""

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
    langfuse,
    outline,
    step,
)
from tests.traces.formats.samples import ORDER, RESULT, TIME, batch, bedrock
from tests.traces.helpers import read, write_lines
from whatifd.traces.formats.damage import CUT, HIDDEN, PRINTED

PAIR = [("user", QUESTION), ("assistant", ANSWER)]
PROMPT = "Be brief."
EARLIER = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
NOTED = {"text": ANSWER, "note": "checked"}
CALL = {"name": "lookup", "arguments": ORDER}


@pytest.fixture
def traces(tmp_path):
    return lambda *records, **source: read(write_lines(tmp_path / "t.jsonl", records), **source)


def sharegpt(*turns, **fields):
    return {"conversations": [{"from": role, "value": text} for role, text in turns], **fields}


def replayed(trace):
    assert trace.why_unreplayable is None
    return outline(trace)


@pytest.mark.parametrize(
    "record",
    [
        sharegpt(("human", QUESTION), ("bard", ANSWER)),
        sharegpt(("human", QUESTION), chosen={"from": "gpt", "value": ANSWER}),
        {"chat": [USER], "response": ANSWER},
        {"contents": [{"role": "user", "parts": [{"text": QUESTION, "partMetadata": {"a": 1}}]}, SAID]},
        bedrock("r", {"messages": [USER]}, {"output": {"message": SAID | {"content": [NOTED]}}}),
        langfuse(step("COMPLETION_CALL", [USER], SAID, model="m"), input=QUESTION),
        {"messages": [USER], "completion": ANSWER},
        {"messages": [{"role": "user", "message": QUESTION}, {"role": "assistant", "message": ANSWER}]},
        {"trace_id": "t", "messages": [{"role": "user", "text": QUESTION}, SAID]},
        {"messages": [USER | {"content": {"content_type": "text", "parts": [QUESTION]}}, SAID]},
        {
            "chat": [
                USER,
                SAID | {"content": [{"type": "text", "text": {"value": ANSWER, "annotations": []}}]},
            ]
        },
        {"input": QUESTION, "output": [{"type": "text", "text": ANSWER}]},
        {"input": QUESTION, "output": {"generations": [[{"text": ANSWER}]]}},
        {"input": QUESTION, "output": {"statusCode": 200, "body": json.dumps(completion())}},
        {"input": QUESTION, "output": ANSWER, "model": "m", "system": "billing"},
        {"input": QUESTION, "output": ANSWER, "examples": EARLIER},
        {"id": "t", "input": {"input": QUESTION}, "output": {"output": ANSWER}, "feedback_scores": []},
        {"trace_id": "t", "request_time": TIME, "assessments": [], "request": QUESTION, "response": ANSWER},
    ],
)
def test_a_question_and_its_answer(traces, record):
    assert list(map(replayed, traces(record))) == [PAIR]


@pytest.mark.parametrize(
    "record",
    [
        {"systemInstruction": {"parts": [{"text": PROMPT}]}, "contents": [USER, SAID]},
        {"instructions": PROMPT, "items": [USER, SAID]},
        {"model": "m", "instructions": PROMPT, "input": [USER], "output": ANSWER},
        {"trace_id": "t", "system": [{"type": "text", "text": PROMPT}], "messages": [USER, SAID]},
        bedrock(
            "r", {"message": QUESTION, "preamble": PROMPT}, {"text": ANSWER, "finish_reason": "COMPLETE"}
        ),
    ],
)
def test_a_system_prompt_beside_the_messages_is_kept(traces, record):
    assert list(map(replayed, traces(record))) == [[("system", PROMPT), *PAIR]]


def test_settings_beside_the_messages_are_kept(traces):
    given = {"temperature": 0.2, "tools": [TOOL]}
    callback = {"model": "m", "call_type": "completion", "messages": [USER], "optional_params": given}
    for record in ({"kwargs": callback, "response_obj": completion()}, {"chat": [USER, SAID], **given}):
        (trace,) = traces(record)
        assert (replayed(trace), trace.model_parameters, len(trace.tools)) == (PAIR, {"temperature": 0.2}, 1)


def test_an_instruction_is_sent_before_its_input(traces):
    both, alone = traces(
        {"instruction": "Translate.", "input": "Bonjour", "output": "Hello"},
        {"instruction": QUESTION, "input": "", "output": ANSWER},
    )
    assert (both.input, replayed(alone)) == ("Translate.\n\nBonjour", PAIR)


def test_a_list_beside_an_input_is_its_history_or_its_conversation(traces):
    for record in (
        {"input": QUESTION, "chat_history": EARLIER, "output": ANSWER},
        {"input": QUESTION, "chat_history": [*EARLIER, USER], "output": ANSWER},
        {"message": QUESTION, "history": EARLIER, "reply": ANSWER},
    ):
        (trace,) = traces(record)
        assert (trace.messages[: trace.history_length], replayed(trace)[2:]) == (EARLIER, PAIR)
    (trace,) = traces({"question": QUESTION, "answer": "Sent", "steps": [USER, ASKS, RESULT, SAID]})
    assert (replayed(trace), trace.expected) == (LOOP, "Sent")
    unclear = {"input": QUESTION, "output": ANSWER, "dialogue": EARLIER}
    assert "{messages: dialogue}" in traces(unclear)[0].unreplayable
    assert replayed(*traces(unclear, fields={"input": "input"})) == PAIR


@pytest.mark.parametrize(
    "extra",
    [
        {"other": EARLIER},
        {"review": [{"role": "user", "content": f"Grade the answer to: {QUESTION}"}, SAID]},
        {"judge_transcript": [{"role": "user", "content": f"Grade the answer to: {QUESTION}"}, SAID]},
        {"instruction": "You are the shop's agent."},
    ],
)
def test_a_native_traces_other_keys_are_only_metadata(traces, extra):
    (trace,) = traces({"trace_id": "t", "input": QUESTION, "output": ANSWER, **extra})
    assert (replayed(trace), trace.metadata) == (PAIR, extra)


def test_sharegpts_calls_keep_their_results(traces):
    tagged = ("gpt", f"<tool_call>\n{json.dumps(CALL)}\n</tool_call>")
    for turns in (
        [tagged, ("tool", "<tool_response>\nsent\n</tool_response>")],
        [("function-call", json.dumps(CALL)), ("function-response", "sent")],
    ):
        assert replayed(*traces(sharegpt(("human", QUESTION), *turns, ("gpt", ANSWER)))) == LOOP
    both = [("function_call", json.dumps([CALL, CALL])), ("observation", '["sent", "lost"]')]
    assert replayed(*traces(sharegpt(("human", QUESTION), *both)))[2:] == [("tool", "sent"), ("tool", "lost")]


def test_an_empty_conversation_is_counted_and_stops_nothing(traces):
    found = traces(sharegpt(("human", QUESTION)), sharegpt(id="a"), {"id": "b", "conversations": None})
    assert [trace.why_unreplayable for trace in found] == [None, *["it has no user message"] * 2]


def test_geminis_parts_with_every_field_written_out(traces):
    nulls = dict.fromkeys(("text", "function_call", "function_response", "thought", "executable_code"))
    parts = [
        ("user", {"text": QUESTION}),
        ("shop", {"text": "Hm.", "thought": True}),
        ("shop", {"function_call": {"name": "lookup", "args": ORDER}, "thought_signature": "x"}),
        ("shop", {"function_response": {"name": "lookup", "response": "sent"}}),
        ("shop", {"executable_code": {"code": "1 + 1"}}),
        ("shop", {"unheard_of": {"a": 1}}),
        ("shop", {"text": ANSWER}),
    ]
    events = [{"author": author, "content": {"parts": [nulls | part]}} for author, part in parts]
    assert replayed(*traces({"id": "s", "app_name": "shop", "events": events})) == LOOP


def test_a_batchs_requests_stay_apart_and_only_chats_count(traces):
    moderation = {"custom_id": "m", "url": "/v1/moderations", "body": {"model": "m", "input": QUESTION}}
    found = traces(batch("a", [USER])[1], batch("b", [USER, SAID, USER])[1], moderation)
    assert [(trace.trace_id, len(trace.messages)) for trace in found] == [("a", 1), ("b", 3)]
    assert traces(bedrock("r", {"messages": [USER]}, {"inputTokens": 3}) | {"operation": "CountTokens"}) == []


def test_a_sub_agents_prompt_is_not_the_users(traces):
    said = [(USER, None), (ASKS, None), (EARLIER[0], "c1"), (RESULT, None), (SAID, None)]
    stream = [
        {"type": m["role"], "message": m, "session_id": "s", "parent_tool_use_id": at} for m, at in said
    ]
    assert replayed(*traces(*stream)) == LOOP


def test_trials_share_a_session_whatever_their_list_is_called(traces):
    runs = [{"task_id": 0, "trial": trial, "messages": [USER, SAID]} for trial in (0, 1)]
    found = traces({"tasks": [{"id": 0}, {"id": 1}], "simulations": runs})
    assert [(trace.trace_id, trace.session_id) for trace in found] == [("0-0", "0"), ("0-1", "0")]


def test_a_runs_table_whose_header_was_retyped(tmp_path):
    text = f"ID,Run Type,Inputs,Outputs\nr,llm,{{'prompt': '{QUESTION}'}},{{'output': '{ANSWER}'}}"
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    assert replayed(*read(tmp_path)) == PAIR


def test_a_tracers_wrapping_is_known_in_a_cell_too(tmp_path):
    cells = [{"question": QUESTION}, {"args": [1], "kwargs": {}}, ORDER]
    rows = ['"' + json.dumps(cell).replace('"', '""') + f'",{ANSWER}' for cell in cells]
    (tmp_path / "t.csv").write_text("\n".join(["input,output", *rows]), encoding="utf-8")
    known, *unknown = read(tmp_path)
    assert replayed(known) == PAIR
    assert ["no known shape" in trace.unreplayable for trace in unknown] == [True, True]


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        *(({"input": text}, HIDDEN) for text in ("***", "[PII REDACTED]", "<Large content omitted>")),
        ({"input": "Where is... (litellm_truncated 900 chars)"}, HIDDEN),
        ({"input": "Where is <truncated 900 bytes>"}, CUT),
        ({"input": "<app.Request object at 0x7f3a>"}, PRINTED),
        ({"input": QUESTION, "output": "AIMessage(content='Sent', additional_kwargs={})"}, PRINTED),
        ({"messages": [{"role": "user", "body": QUESTION}]}, "empty"),
        (sharegpt(("human", "<image>\nWhat is it?"), image="1.jpg"), "attachments"),
    ],
)
def test_what_is_not_there_is_not_replayed(traces, record, reason):
    assert reason in traces(record)[0].unreplayable
