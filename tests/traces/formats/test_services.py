"""The exported files of MLflow, Datadog and Braintrust, and Langfuse's older ones."""

import csv
import json

import pytest

from tests.traces.formats.checks import read
from tests.traces.formats.scenario import recorded
from tests.traces.helpers import ids
from tests.traces.helpers import read as read_file
from tests.traces.live.checks import assert_instrumented
from whatifd.errors import SourceError
from whatifd.traces.formats import assemble

FORMATS = ["mlflow", "datadog", "braintrust"]
ASKED = [{"role": "user", "content": "Where is it?"}]
SAID = {"role": "assistant", "content": "On its way."}
LATER = [*ASKED, SAID, {"role": "user", "content": "When?"}]


def write_table(path, rows, cell=lambda value: value if isinstance(value, str | None) else json.dumps(value)):
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        table.writeheader()
        table.writerows({key: cell(value) for key, value in row.items()} for row in rows)
    return path


def datadog(number=1, **fields):
    span = {"trace_id": "t", "span_id": str(number), "parent_id": "undefined", "span_kind": "llm"}
    span |= {"start_ns": 1798794000000 + number, "input": {"messages": ASKED}, "output": {"messages": [SAID]}}
    return span | fields


def braintrust(span_id="t", parent=None, kind="llm", second=0, **fields):
    row = {"id": span_id, "span_id": span_id, "root_span_id": "t", "span_parents": parent and [parent]}
    return row | {"span_attributes": {"type": kind}, "created": f"2027-01-01T09:00:0{second}Z", **fields}


def mlflow(*inputs, **info):
    spans = [
        {
            "span_id": f"{n:016x}",
            "start_time_unix_nano": 1798794000000000000 + n * 10**9,
            "attributes": {
                "mlflow.spanType": '"CHAT_MODEL"',
                "mlflow.spanInputs": json.dumps({"model": "gpt-4o", "messages": messages}),
                "mlflow.spanOutputs": json.dumps({"choices": [{"message": SAID}]}),
            },
        }
        for n, messages in enumerate(inputs)
    ]
    return {"info": {"trace_id": "t", **info}, "data": {"spans": spans}}


@pytest.mark.parametrize("name", FORMATS)
def test_what_the_makers_sdk_recorded_is_read_without_its_evaluators_trace(name, tmp_path):
    records = recorded(name)
    assert_instrumented(read(records))
    if name == "datadog":
        records = [span["attributes"] for page in records for span in page["data"]]
    if name != "mlflow":
        records = [{key.replace("_", " ").title(): value for key, value in row.items()} for row in records]
    assert_instrumented(read_file(write_table(tmp_path / "export.csv", records)))


@pytest.mark.parametrize("name", FORMATS)
def test_a_record_of_another_kind_is_refused(name):
    with pytest.raises(SourceError, match=r"source\.format"):
        list(assemble(name, [{"input": "Hello"}]))


def test_a_score_on_one_span_keeps_its_turn():
    scored = {"assessment_name": "quality", "span_id": f"{1:016x}", "feedback": {"value": "no"}}
    exports = [
        [mlflow(ASKED, LATER, assessments=[scored])],
        [datadog(), datadog(2, input={"messages": LATER}, evaluation={"quality": {"assessment": "fail"}})],
        [
            braintrust(kind="task"),
            braintrust("a", "t", second=1, input=ASKED, output=SAID),
            braintrust("b", "t", second=2, input=LATER, output=SAID),
            braintrust("c", "b", "score", second=3, scores={"quality": 0, "skipped": None}),
        ],
    ]
    for records in exports:
        (trace,) = read(records)
        assert (trace.scores, trace.score_turns) == ({"quality": 0}, {"quality": 1})


def test_an_mlflow_info_alone_is_not_replayed_from_its_preview():
    info = {"trace_id": "t", "request_time": "2027-01-01T09:00:00Z", "trace_metadata": {}}
    (trace,) = read([{"traces": [info | {"request_preview": "Where is my par..."}]}])
    assert "no user message" in trace.why_unreplayable


@pytest.mark.parametrize(
    "given",
    [
        {"value": "[This value has been dropped because this span's size exceeds the 5MB size limit.]"},
        {"messages": [*ASKED, {"role": "user", "content": "([IMAGE DETECTED])"}]},
        {"messages": [*ASKED, SAID, {"role": "user", "content": ""}]},
    ],
)
def test_what_datadog_left_out_is_not_replayed(given):
    assert read([datadog(input=given)])[0].why_unreplayable


def test_datadogs_blocks_are_one_answer_without_the_reasoning():
    blocks = [{"role": "reasoning", "content": "Hm."}, SAID, {"role": "assistant", "content": "Bye."}]
    sent = {"trace_id": "t", "span_id": "1", "start_ns": 1798794000 * 10**9}
    sent["meta"] = {"span": {"kind": "llm"}, "input": {"messages": ASKED}, "output": {"messages": blocks}}
    assert read([{"spans": [sent]}])[0].messages[-1]["content"] == "On its way.\nBye."


def test_braintrusts_latest_version_of_a_row_stands_and_its_prompt_is_no_setting():
    facts = {"model": "gpt-4o", "prompt": {"id": "p1", "variables": {}}, "plan": "pro"}
    new = braintrust(input=ASKED, output=[{"index": 0, "message": SAID}], metadata=facts, _xact_id="2")
    (trace,) = read([{"events": [new, braintrust(input=ASKED, _xact_id="1")]}])
    assert (trace.trace_id, trace.messages, trace.model) == ("t", [*ASKED, SAID], "gpt-4o")
    assert (trace.model_parameters, trace.unknown_settings) == ({}, [])


def test_an_older_langfuse_table_has_json_in_every_cell(tmp_path):
    blank = dict.fromkeys(("userId", "sessionId", "input", "output", "quality"), "")
    row = {
        "id": "t2",
        "timestamp": "2027-01-01T09:00:00.000Z",
        "name": "chat",
        "tags": [],
        "metadata": {},
    } | blank
    rows = [
        row | {"id": "t1", "input": 'Is "it"\nhere?', "output": "Yes.", "quality": [0.9]},
        row,
        row | {"id": "t3", "input": "Grade this."},
    ]
    places = ("default", "default", "langfuse-llm-as-a-judge")
    rows = [row | {"environment": place} for row, place in zip(rows, places, strict=True)]
    asked, empty = traces = read_file(write_table(tmp_path / "traces.csv", rows, json.dumps))
    assert ids(traces) == ["t1", "t2"]
    assert [message["content"] for message in asked.messages] == ['Is "it"\nhere?', "Yes."]
    assert (asked.scores, asked.session_id, asked.name) == ({"quality": 0.9}, None, "chat")
    assert "no user message" in empty.why_unreplayable
