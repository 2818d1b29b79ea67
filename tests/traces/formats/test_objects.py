"""An object that we do not understand is no message, and text that is JSON is one."""

import csv
import json

import pytest

from tests.traces.formats.builders import (
    ANSWER,
    ASKS,
    QUESTION,
    SAID,
    TOOL,
    USER,
    completion,
    langfuse,
    outline,
    step,
)
from tests.traces.helpers import read, write_lines
from whatifd.errors import SourceError
from whatifd.traces.messages import tool_calls_of

PAIR = [("user", QUESTION), ("assistant", ANSWER)]
TICKET = {"ticket": QUESTION, "language": "en"}
HOLDERS = {
    "native": lambda messages: {"trace_id": "t", "messages": messages},
    "transcript": lambda messages: {"messages": messages},
    "listed": lambda messages: {"traj": messages},
    "input": lambda messages: {"input": messages},
    "model call": lambda messages: langfuse(step("GENERATION", messages[:-1], messages[-1])),
    "application": lambda messages: langfuse(input=messages[:-1], output=messages[-1]),
}


@pytest.fixture
def trace(tmp_path):
    return lambda record, **source: read(write_lines(tmp_path / "t.jsonl", [record]), **source)[0]


def replayed(trace):
    assert trace.why_unreplayable is None
    return outline(trace)


@pytest.mark.parametrize("holder", HOLDERS)
def test_an_object_under_content(trace, holder):
    def found(asked, said=ANSWER):
        return trace(HOLDERS[holder]([USER | {"content": asked}, SAID | {"content": said}]))

    key = "input" if holder == "input" else "messages"
    assert f"{{input: {key}.0.content.ticket}}" in found(TICKET).unreplayable
    assert "no known shape" in found([{"type": "text", "text": TICKET}]).unreplayable
    assert "no known shape" in found(["See this.", [TICKET]]).unreplayable
    assert replayed(found(QUESTION, [{"type": "text", "text": TICKET}]))[1][1] == json.dumps(TICKET)
    assert "no known shape" in found([TICKET]).unreplayable
    text = json.dumps(TICKET)
    assert replayed(found(text, TICKET)) == [("user", text), ("assistant", text)]
    assert replayed(found(USER, completion())) == PAIR


def test_the_mapping_that_the_reason_names_mends_it(trace):
    record = {"messages": [USER | {"content": TICKET}]}
    assert replayed(trace(record, fields={"input": "messages.0.content.ticket"})) == PAIR[:1]
    assert trace(record, fields={"input": "messages.0.content"}).input == json.dumps(TICKET)


def test_a_response_under_content_is_no_answer(trace):
    response = {"result": ANSWER, "usage": {"total_tokens": 9}}
    assert "{output: " in trace({"messages": [USER, SAID | {"content": response}]}).unreplayable


def test_the_models_copy_stands_where_the_applications_is_an_object(trace):
    record = langfuse(step("GENERATION", [USER], SAID), input=[USER | {"content": TICKET}])
    assert replayed(trace(record)) == PAIR


def test_the_reason_has_the_path_of_a_text_parts_object(trace):
    record = {
        "trace_id": "t",
        "system": "Be brief.",
        "messages": [USER | {"content": [{"type": "text", "text": TICKET}]}],
    }
    assert "{input: messages.0.content.0.text.ticket}" in trace(record).unreplayable
    assert trace(record, fields={"input": "messages.0.content.0.text.ticket"}).input == QUESTION


def test_pydantic_ais_listed_prompt_is_its_words_and_attachments(trace):
    def found(*content):
        parts = [{"part_kind": "user-prompt", "content": content}]
        return trace({"messages": [{"kind": "request", "parts": parts}]})

    linked = {"kind": "image-url", "url": "https://example.com/a.png"}
    inline = {"kind": "binary", "media_type": "image/png", "data": "a-_A"}
    assert found(QUESTION, linked, {"kind": "cache-point"}, inline).messages[0]["content"] == [
        {"type": "text", "text": QUESTION},
        {"type": "image_url", "image_url": {"url": linked["url"]}},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,a+/A"}},
    ]
    assert "no known shape" in found(QUESTION, TICKET).unreplayable


SYSTEMS = {
    "native": lambda system: {"trace_id": "t", "system_prompt": system, "input": QUESTION},
    "transcript": lambda system: {"system": system, "messages": [USER]},
    "input": lambda system: {"input": {"system": system, "messages": [USER]}},
    "model call": lambda system: langfuse(step("GENERATION", {"system": system, "messages": [USER]}, SAID)),
}


@pytest.mark.parametrize("holder", SYSTEMS)
def test_a_system_prompt_that_is_given_apart(trace, holder):
    persona, text = {"persona": "Be brief."}, "Be brief."
    for unknown in (persona, [persona], [{"type": "rule", "rule": text}], {"content": [text], "tone": "dry"}):
        assert "{system_prompt: " in trace(SYSTEMS[holder](unknown)).unreplayable
    message, part = {"role": "system", "content": text}, {"type": "text", "text": text}
    for known in (message, [message], part, [part], {"parts": {"text": text}}):
        assert replayed(trace(SYSTEMS[holder](known)))[0] == ("system", text)
    assert replayed(trace(SYSTEMS[holder](json.dumps(persona))))[0] == ("system", json.dumps(persona))


def test_a_mapping_mends_a_system_prompt(trace):
    record = {"trace_id": "t", "system": {"persona": "Be brief."}, "messages": [USER]}
    assert "{system_prompt: system.persona}" in trace(record).unreplayable
    assert replayed(trace(record, fields={"system_prompt": "system.persona"}))[0][1] == "Be brief."
    assert replayed(trace(record, fields={"system_prompt": "system"}))[0][1] == json.dumps(record["system"])
    assert replayed(trace(record, fields={"metadata.system": "system"})) == PAIR[:1]


def test_objects_with_the_same_answer_are_each_counted(tmp_path):
    records = [{"input": {"ticket": number}, "output": ANSWER} for number in (1, 2, 2)]
    assert len(read(write_lines(tmp_path / "t.jsonl", records))) == 2


def test_an_object_after_alpacas_instruction(trace):
    record = {"instruction": "Reply.", "input": TICKET, "output": ANSWER}
    assert "{input: [instruction, input]}" in trace(record).unreplayable
    assert trace(record, fields={"input": ["instruction", "input"]}).why_unreplayable is None


def table(path, *rows, **source):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return read(path, **source)[0]


@pytest.mark.parametrize("columns", [("Input", "Output"), ("input", "expected"), ("question", "output")])
@pytest.mark.parametrize("cell", [json.dumps(TICKET), str(TICKET), json.dumps([{"order": 7}])])
def test_an_object_in_a_cell(tmp_path, columns, cell):
    path = tmp_path / "t.csv"
    assert "no known shape" in table(path, columns, (cell, ANSWER)).unreplayable
    assert table(path, columns, (cell, ANSWER), fields={"input": columns[0]}).input == cell
    assert table(path, columns, (f"{cell} is late", ANSWER)).input == f"{cell} is late"


@pytest.mark.parametrize("spoil", ["{}\nchecked", "**{}**", "{:.40}"])
def test_json_that_was_spoilt_in_its_cell_is_no_message_and_is_not_dropped(tmp_path, spoil):
    path, whole = tmp_path / "t.csv", {"conversation": [USER, SAID], "tools": [TOOL]}
    messages, tools = map(json.dumps, whole.values())
    assert table(path, whole, (messages, tools)).why_unreplayable is None
    assert table(path, whole, (messages, spoil.format(tools))).unreplayable
    logged = langfuse(step("GENERATION", spoil.format(messages), SAID))
    assert read(write_lines(tmp_path / "t.jsonl", [logged]))[0].unreplayable

    body = json.dumps({"model": "m", "messages": [USER]})
    response = json.dumps({"status_code": 200, "body": completion()})
    request = [("custom_id", "body", "response", "error"), ("a", body, "", "")]
    assert replayed(table(path, *request, ("a", "", response, ""))) == PAIR
    assert table(path, *request, ("a", "", spoil.format(response), "")).unreplayable


def test_an_object_in_a_system_prompts_cell(tmp_path):
    def found(system):
        return table(tmp_path / "t.csv", ("system_prompt", "input"), (json.dumps(system), QUESTION))

    assert "{system_prompt: system_prompt.persona}" in found({"persona": "Be brief."}).unreplayable
    assert replayed(found({"parts": [{"text": "Be brief."}]}))[0] == ("system", "Be brief.")


@pytest.mark.parametrize(
    "asked",
    [
        {"query": QUESTION, "document": "Orders ship in a day."},
        {"input": QUESTION, "chat_history": [{"role": "user", "content": "Hi"}]},
        {"args": ["terms.pdf"], "kwargs": {"query": QUESTION}},
    ],
)
def test_a_question_is_not_taken_from_its_document_without_a_model_call(trace, asked):
    search = step("SPAN", {"query": QUESTION}, "found")
    assert "no known shape" in trace(langfuse(search, input=asked, output=ANSWER)).unreplayable
    assert replayed(trace(langfuse(step("GENERATION", [USER], SAID), input=asked))) == PAIR


def test_ids_and_numbers_beside_a_question_are_no_content(trace):
    asked = {"query": QUESTION, "user_id": "u1", "sessionId": "s", "top_k": 3, "history": []}
    assert replayed(trace(langfuse(input=asked, output=ANSWER))) == PAIR


REQUESTS = {
    "transcript": lambda body: body,
    "logged": lambda body: {"request": body, "response": completion()},
    "input": lambda body: {"trace_id": "t", "input": body},
    "input as text": lambda body: {"trace_id": "t", "input": json.dumps(body)},
    "model call": lambda body: langfuse(step("GENERATION", body, SAID)),
}


@pytest.mark.parametrize("holder", REQUESTS)
def test_a_request_is_not_replayed_without_the_tools_that_it_had(trace, holder):
    def found(tools):
        return trace(REQUESTS[holder]({"model": "m", "messages": [USER], "tools": tools}))

    assert "placeholder" in found("[REDACTED]").unreplayable
    assert "cut" in found(json.dumps([TOOL])[:40]).unreplayable
    whole = found(json.dumps([TOOL]))
    assert (whole.why_unreplayable, len(whole.tools)) == (None, 1)


def test_a_damaged_request_in_text_is_no_message(trace):
    body = {"model": "m", "contents": [{"role": "user", "parts": [{"text": QUESTION}]}]}
    assert replayed(trace({"input": json.dumps(body)})) == PAIR[:1]
    assert "placeholder" in trace({"input": json.dumps(body | {"tools": "[REDACTED]"})}).unreplayable


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_tool_call_never_vanishes(trace, holder):
    def found(calls):
        result = {"role": "tool", "tool_call_id": "c1", "content": "sent"}
        return trace(HOLDERS[holder]([USER, ASKS | {"tool_calls": calls}, result, SAID, USER, SAID]))

    text = json.dumps(ASKS["tool_calls"])
    for damaged in (text[:50], "[REDACTED]", [{"id": "c1", "function": {"arguments": "{}"}}]):
        assert "tool call" in found(damaged).unreplayable
    custom = [{"id": "c1", "type": "custom", "custom": {"name": "lookup", "input": "7"}}]
    for whole in (found(text), found(custom)):
        assert whole.why_unreplayable is None
        assert [(call.name, call.output) for call in tool_calls_of(whole.messages)] == [("lookup", "sent")]
    assert found("None").why_unreplayable is None


def test_a_record_with_a_type_is_not_taken_for_an_event_if_somebody_speaks_in_it(tmp_path):
    def log(*records):
        return read(write_lines(tmp_path / "t.jsonl", records))

    row, event = {"conversation_id": "c", "type": "text"}, {"type": "result", "session_id": "c"}
    assert replayed(log(row | USER, row | SAID, event)[0]) == PAIR
    assert "role" in log(row | USER, row | SAID | {"role": "rep"}, row | USER)[0].unreplayable
    with pytest.raises(SourceError, match=r"t\.jsonl:2"):
        log({"type": "chat", "messages": [USER, SAID]}, {"type": "chat", "input": QUESTION})


def test_an_applications_messages_with_an_unknown_role(trace):
    asked = [USER, SAID | {"role": "rep"}, USER]
    assert "role" in trace(langfuse(input=asked, output=SAID)).unreplayable
    seen = step("GENERATION", [USER, SAID, USER], SAID)
    assert replayed(trace(langfuse(seen, input=asked, output=SAID))) == PAIR * 2
