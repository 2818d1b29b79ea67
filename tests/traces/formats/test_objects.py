"""An object that we do not understand is no message, and text that is JSON is one."""

import csv
import json

import pytest

from tests.traces.formats.builders import ANSWER, QUESTION, SAID, USER, completion, langfuse, outline, step
from tests.traces.helpers import read, write_lines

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

    assert "{input: messages.0.content.ticket}" in found(TICKET).unreplayable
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


@pytest.mark.parametrize(
    ("columns", "cell", "is_message"),
    [
        (("Input", "Output"), json.dumps(TICKET), False),
        (("input", "output"), json.dumps({"query": "refunds", "document": "terms.pdf"}), False),
        (("input", "expected"), str(TICKET), False),
        (("input", "expected"), json.dumps(TICKET), True),
        (("user_message", "output"), json.dumps(TICKET), True),
        (("input", "output"), json.dumps({"order": 7}), True),
    ],
)
def test_an_object_in_a_cell(tmp_path, columns, cell, is_message):
    with (tmp_path / "t.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, (cell, ANSWER)])
    (found,) = read(tmp_path)
    assert found.input == cell if is_message else "no known shape" in found.unreplayable
    assert read(tmp_path, fields={"input": columns[0]})[0].input == cell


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
