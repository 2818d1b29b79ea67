import json
import re
from datetime import UTC, datetime

import pytest

from tests.traces.formats.checks import assert_scenario, read
from tests.traces.formats.dialects import ASKING, DIALECTS, OPENAI, OPENING, TOOL
from tests.traces.formats.scenario import ANSWER, ERROR, HISTORY, MODEL, ORDER, QUESTION
from whatifd.errors import SourceError
from whatifd.traces.messages import system_prompt_of, tool_calls_of


def row(second, kind, input=None, output=None, parent="0", **fields):
    """A row of the observations API, whose input and output are always strings."""
    return {
        "id": str(second),
        "traceId": "t1",
        "parentObservationId": parent if second else None,
        "type": kind,
        "startTime": f"2027-01-01T09:00:{second:02}.000Z",
        "input": input if isinstance(input, str | None) else json.dumps(input),
        "output": output if isinstance(output, str | None) else json.dumps(output),
        **fields,
    }


def generation(second, messages, output, **fields):
    usage = {"input": 7, "input_cached_tokens": 3, "output": 2, "total": 12}
    request = {"messages": messages, "tools": [TOOL]}
    return row(second, "GENERATION", request, output, model=MODEL, usageDetails=usage, **fields)


def chat(system, *texts):
    roles = ("user", "assistant")
    turns = ({"role": roles[index % 2], "content": text} for index, text in enumerate(texts))
    return [{"role": "system", "content": system}, *turns]


def positional(*args):
    return {"args": list(args), "kwargs": {}}


def score(name, value, minute=0, **fields):
    fields = fields or {"subject": {"kind": "trace", "id": "t1"}}
    return {
        "name": name,
        "value": value,
        "dataType": "NUMERIC",
        "timestamp": f"2027-01-01T10:0{minute}Z",
        **fields,
    }


def snake_case(record):
    return {re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in record.items()}


def as_csv(record):
    return {k: v if isinstance(v, str) else "" if v is None else json.dumps(v) for k, v in record.items()}


FACTS = {"sessionId": "s1", "userId": "u1", "tags": ["shop"], "metadata": {"plan": "pro", "scope": {}}}
TRACE = {"id": "t1", "timestamp": "2027-01-01 09:00:00", "name": "support", **FACTS}
TOOLS = [
    row(2, "TOOL", positional("B2"), name="find_order", level="ERROR", statusMessage=ERROR),
    row(3, "TOOL", positional("A1"), ORDER, name="find_order"),
]
ROOT = row(0, "SPAN", positional(QUESTION), ANSWER, name="support", **FACTS)
ROWS = [ROOT, generation(1, OPENING, ASKING), *TOOLS, generation(4, OPENAI, ANSWER)]
SCORE = score("quality", 0.5, traceId="t1")
EXPORTS = {
    "rows, newest first and repeated": [score("quality", 0.5), *ROWS[::-1], *ROWS],
    "pages": [{"data": ROWS[:2], "meta": {}}, {"data": ROWS[2:], "meta": {}}, {"data": [SCORE]}],
    "download": [{"trace": {**TRACE, "scores": [SCORE], "observations": ["0"]}, "observations": ROWS}],
    "nested": [{**TRACE, "observations": ROWS, "scores": [SCORE]}],
    "blob": [snake_case(record) for record in (*ROWS, SCORE, TRACE)],
    "blob as CSV": [as_csv(snake_case(record)) for record in (*ROWS, SCORE)],
    "table": [{**record, "quality": [0.5] if record is ROOT else None} for record in ROWS],
    "table as CSV": [as_csv({**record, "quality": [0.5] if record is ROOT else None}) for record in ROWS],
}


@pytest.mark.parametrize("export", EXPORTS)
def test_every_export_gives_the_same_trace(export):
    (trace,) = read(EXPORTS[export])
    assert_scenario(trace)
    assert (trace.trace_id, trace.name, trace.session_id, trace.user_id) == ("t1", "support", "s1", "u1")
    assert (trace.tags, trace.metadata, trace.scores) == (["shop"], {"plan": "pro"}, {"quality": 0.5})
    assert (trace.model, trace.tools) == (MODEL, [TOOL])
    assert trace.usage == {"input_tokens": 20, "output_tokens": 4}
    assert trace.timestamp == datetime(2027, 1, 1, 9, tzinfo=UTC)


def test_a_table_of_traces_needs_no_observations():
    (trace,) = read([as_csv({**TRACE, "input": {"question": "Hi"}, "output": '"Hello"', "helpful": [True]})])
    assert [message["content"] for message in trace.messages] == ["Hi", "Hello"]
    assert trace.scores == {"helpful": 1}


def test_the_latest_score_counts_and_only_numbers_do():
    scores = [
        score("quality", 0.2, 5),
        score("quality", 0.9, 1),
        score(
            "liked", False, dataType="BOOLEAN", subject={"kind": "observation", "id": "1", "traceId": "t1"}
        ),
        score("mood", 0, dataType="CATEGORICAL", traceId="t1"),
        score("long", 1, subject={"kind": "session", "id": "t1"}),
        score("elsewhere", 1, traceId="t2"),
    ]
    (trace,) = read([*ROWS, *scores])
    assert trace.scores == {"quality": 0.2, "liked": 0}


def test_calls_seen_only_as_spans_keep_their_wrapper():
    (trace,) = read([ROOT, *TOOLS])
    assert [(c.args, c.error) for c in tool_calls_of(trace.messages)] == [
        (positional("B2"), True),
        (positional("A1"), False),
    ]
    assert trace.messages[0]["content"] == QUESTION


def test_parallel_spans_find_their_calls_by_value_when_no_later_request_shows_the_results():
    (trace,) = read([*ROWS[:4]])
    assert_scenario(trace)


def test_a_tool_that_has_another_name_in_its_span_is_counted_once():
    (trace,) = read([*ROWS[:2], *({**tool, "name": "lookup_impl"} for tool in TOOLS), ROWS[4]])
    assert_scenario(trace)


def test_a_printed_result_gives_way_to_the_data():
    shown = [*OPENAI[:-2], {**OPENAI[-2], "content": str(ORDER)}, OPENAI[-1]]
    (trace,) = read([*ROWS[:4], generation(4, shown, ANSWER)])
    assert_scenario(trace)


def test_a_templated_prompt_is_kept_beside_the_users_words():
    prompt = f"Context: orders ship daily.\n{QUESTION}"
    (trace,) = read([ROOT, generation(1, chat("Answer.", prompt), ANSWER)])
    assert trace.messages[1] == {"role": "user", "content": QUESTION, "rendered": prompt}


def test_routers_and_judges_are_not_the_agent():
    rows = [
        row(0, "SPAN"),
        generation(1, chat("Route.", QUESTION), "orders"),
        generation(2, chat("Answer.", QUESTION), ANSWER),
        row(3, "EVALUATOR"),
        generation(4, chat("Grade.", ANSWER), "0.9", parent="3"),
    ]
    (trace,) = read(rows)
    assert [message["content"] for message in trace.messages] == ["Answer.", QUESTION, ANSWER]


def test_a_call_recorded_by_a_framework_and_its_client_counts_once():
    (trace,) = read([*ROWS, {**ROWS[1], "id": "inner", "parentObservationId": "1"}])
    assert_scenario(trace)
    assert trace.usage["output_tokens"] == 4


@pytest.mark.parametrize(("root_input", "texts"), [(None, ["A", "B", "C", "D"]), ("A", ["A", "D"])])
def test_later_messages_are_turns_unless_the_application_was_asked_once(root_input, texts):
    calls = [generation(1, chat("S", "A"), "B"), generation(2, chat("S", "A", "B", "C"), "D")]
    (trace,) = read([row(0, "SPAN", root_input), *calls])
    assert [message["content"] for message in trace.messages[1:]] == texts


def test_a_structured_answer_stays_whole():
    answer = json.dumps({"answer": "Yes", "confidence": 0.9})
    (trace,) = read([row(0, "SPAN", "Sure?", answer), generation(1, chat("S", "Sure?"), answer)])
    assert trace.messages[-1]["content"] == answer


def test_a_prompt_printed_as_lines_is_split():
    (trace,) = read([row(0, "GENERATION", "system: Be brief.\nuser: Hi\nthere", "Hello")])
    assert (system_prompt_of(trace.messages), trace.messages[1]["content"]) == ("Be brief.", "Hi\nthere")


def test_request_headers_are_no_model_parameters():
    parameters = {"temperature": "0.5", "maxTokens": 9, "http_options": {"headers": {"x-api-key": "k"}}}
    (trace,) = read([generation(0, OPENING, ANSWER, modelParameters=parameters)])
    assert trace.model_parameters == {"temperature": 0.5, "max_tokens": 9}


def test_a_trace_without_content_is_kept_with_the_reason():
    (trace,) = read([row(0, "GENERATION", model=MODEL)])
    assert "no user message" in trace.why_unreplayable


@pytest.mark.parametrize(
    "bad", [{"text": "secret"}, {**ROOT, "startTime": "secret"}, {**ROOT, "traceId": ""}]
)
def test_a_bad_row_is_refused_without_its_content(bad):
    with pytest.raises(SourceError) as raised:
        read([ROOT, bad], "langfuse")
    assert "secret" not in str(raised.value)


def test_a_graphs_state_holds_the_calls_when_no_step_was_exported():
    state = {"messages": [*DIALECTS["langchain"], {"type": "ai", "content": ANSWER}]}
    (trace,) = read([{**TRACE, "input": {"messages": DIALECTS["langchain"][:4]}, "output": state}])
    assert_scenario(trace)


@pytest.mark.parametrize(
    "given", [positional(QUESTION, HISTORY), {"question": QUESTION, "messages": HISTORY}]
)
def test_a_history_beside_the_question_is_not_taken_for_it(given):
    (trace,) = read([row(0, "SPAN", given, ANSWER), *ROWS[1:]])
    assert_scenario(trace)


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: re.sub(r'"c\d"', '"same"', text),
        lambda text: re.sub(r'"role": "tool"', '"role": "find_order"', text),
    ],
)
def test_ids_that_repeat_and_results_filed_under_the_tools_name(respell):
    calls = [
        {**call, "input": respell(call["input"]), "output": respell(call["output"])}
        for call in (ROWS[1], ROWS[4])
    ]
    (trace,) = read([ROOT, *calls])
    assert_scenario(trace)
