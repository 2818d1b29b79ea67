import csv
import json
import sys

import pytest

from tests.traces.formats.builders import ANSWER, LOOP, QUESTION, SAID, USER, completion, outline
from tests.traces.formats.samples import ORDER, SAMPLES, batch, bedrock, event, item, line, litellm
from tests.traces.helpers import configured, read, write_lines
from whatifd.errors import SourceError
from whatifd.traces.messages import tool_calls_of
from whatifd.traces.summary import survey

PAIR = [("user", QUESTION), ("assistant", ANSWER)]


@pytest.fixture
def traces(tmp_path):
    return lambda *records, **source: read(write_lines(tmp_path / "t.jsonl", records), **source)


def assert_loop(found):
    (trace,) = found
    assert (trace.why_unreplayable, outline(trace)[trace.history_length :], trace.model) == (None, LOOP, "m")
    assert [call.args for call in tool_calls_of(trace.messages)] == [ORDER]


@pytest.mark.parametrize("name", SAMPLES)
def test_each_format_is_recognised_and_read(tmp_path, name):
    path = write_lines(tmp_path / "t.jsonl", SAMPLES[name])
    assert list(survey(configured(tmp_path)).formats) == [name]
    assert_loop(read(path))
    assert read(path, format=name) == read(path)
    (tmp_path / "t.json").write_text(
        json.dumps(SAMPLES[name], indent=1), encoding="utf-8-sig", newline="\r\n"
    )
    assert read(tmp_path / "t.json") == read(path)


@pytest.mark.parametrize("name", SAMPLES)
def test_each_format_is_read_from_a_table(tmp_path, name):
    with (tmp_path / "t.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, list({key: None for row in SAMPLES[name] for key in row}))
        table.writeheader()
        for row in SAMPLES[name]:
            table.writerow({k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in row.items()})
    assert_loop(read(tmp_path / "t.csv"))


@pytest.mark.parametrize("name", ["litellm", "bedrock", "batch", "opik"])
def test_settings_and_tools_are_kept(traces, name):
    (trace,) = traces(*SAMPLES[name])
    assert (trace.model_parameters, trace.unknown_settings) == ({"temperature": 0.2}, [])
    assert [tool["function"]["name"] for tool in trace.tools] == ["lookup"]
    assert "secret" not in repr(trace)


@pytest.mark.parametrize("name", ["litellm", "bedrock"])
def test_a_gateway_may_log_a_tool_loop_out_of_order(traces, name):
    assert_loop(traces(*reversed(SAMPLES[name])))


def test_litellms_spend_logs(traces):
    def spend(name, **fields):
        return {"request_id": name, "call_type": "acompletion", "model": "m", "messages": "{}", **fields}

    sent = json.dumps({"model": "m", "messages": [USER], "api_key": "secret"})
    empty, kept = traces(
        spend("a", proxy_server_request=sent, response=json.dumps(completion()), session_id="x"),
        spend("b", response="{}"),
        litellm("c", [USER], SAID, call_type="aembedding"),
    )
    assert (outline(kept), "secret" in repr(kept)) == (PAIR, False)
    assert "store_prompts_in_spend_logs" in empty.unreplayable


def test_bedrocks_other_bodies(traces):
    old = bedrock(
        "a",
        {"prompt": f"\n\nHuman: {QUESTION}\n\nAssistant:"},
        [{"completion": "It was"}, {"completion": " sent."}],
    )
    apart = bedrock("b", None, None) | {"input": {"inputBodyS3Path": "s3://logs/b"}}
    raw = bedrock("c", {"prompt": "<|begin_of_text|>Hi"}, {"generation": "Hello", "stop_reason": "stop"})
    embedding = bedrock("d", {"inputText": "Hi"}, {"embedding": [1]}, "amazon.titan-embed-text-v2:0")
    found = traces({"events": [{"message": json.dumps(log)} for log in (old, apart, raw, embedding)]})
    found.sort(key=lambda trace: trace.trace_id)
    assert (outline(found[0]), [bool(trace.unreplayable) for trace in found]) == (PAIR, [False, True, True])


def test_a_batchs_two_files_are_joined_and_never_mixed_up(tmp_path, traces):
    result, request = batch()
    (tmp_path / "in").mkdir()
    write_lines(tmp_path / "in" / "output.jsonl", [result])
    write_lines(tmp_path / "in" / "input.jsonl", [request])
    assert_loop(read(tmp_path / "in"))
    assert "input file" in traces(result)[0].unreplayable
    with pytest.raises(SourceError, match="Two requests have this custom_id"):
        traces(result, request, batch(messages=[USER])[1])


def test_claude_codes_rewinds_branches_sub_agents_and_compactions(traces):
    def uses(name):
        return [{"type": "tool_use", "id": name, "name": name, "input": {}}]

    def gives(name):
        return [{"type": "tool_result", "tool_use_id": name, "content": name.upper()}]

    main, later, delegated = traces(
        line("1", None, "user", QUESTION),
        line("2", "1", "assistant", uses("a"), "m1"),
        line("3", "2", "assistant", uses("b"), "m1"),
        line("4", "2", "user", gives("a")),
        line("5", "3", "user", gives("b")),
        line("x", None, "user", "Search the code.", isSidechain=True),
        line("6", "5", "assistant", ANSWER, "m2"),
        line("7", "6", "user", "Rewound."),
        line("8", "7", "assistant", "Gone.", "m3"),
        line("9", "6", "user", "<command-message>review</command-message>"),
        line("10", "9", "user", "Review the order.", isMeta=True),
        line("11", "10", "assistant", "Fine.", "m4"),
        line("12", None, "user", "A summary.", isCompactSummary=True),
        line("13", "12", "user", "Thanks."),
    )
    said = [text for _, text in outline(main)]
    assert said == [QUESTION, "a b", "A", "B", ANSWER, "Review the order.", "Fine."]
    assert (len(later.messages), later.history_length, later.session_id) == (2, 1, "s")
    assert "sub-agent" in delegated.unreplayable


def test_codexs_context_rollbacks_and_compactions(traces):
    first, later, other = traces(
        *SAMPLES["codex"],
        item("user", "Rolled back."),
        event("event_msg", type="thread_rolled_back", num_turns=1),
        event("compacted", message="A summary."),
        item("user", "Thanks."),
        event("session_meta", id="next"),
        item("user", "Hi"),
    )
    assert (outline(first)[0], outline(first)[2:], first.history_length) == (("system", "Be brief."), LOOP, 2)
    assert outline(later)[later.history_length :] == [("user", "Thanks.")]
    assert (other.trace_id, outline(other)) == ("next", [("user", "Hi")])


def test_a_list_under_any_name_needs_no_mapping_unless_there_are_two(traces):
    (trace,) = traces(*SAMPLES["openai"])
    assert (trace.trace_id, trace.session_id, trace.scores) == ("3-1", "3", {"reward": 1})
    assert trace.metadata == {"task_id": 3, "trial": 1}
    for record in (
        {"chosen": [USER, SAID], "rejected": [USER, SAID]},
        {"staff": [{"role": "user", "name": "Al"}]},
    ):
        with pytest.raises(SourceError, match=r"source\.fields"):
            traces(record)


def test_opiks_export_and_its_table(traces):
    trace, *spans = SAMPLES["opik"]
    (exported,) = traces({"trace": trace, "spans": spans, "downloaded_at": "2027-01-01"})
    assert (outline(exported), exported.scores) == (LOOP, {"quality": 0.5})
    columns = {"input.question": QUESTION, "output.output": ANSWER, "feedback_scores.quality": "0.5"}
    (row,) = traces({"id": "t", "start_time": trace["start_time"], **columns})
    assert (outline(row), row.scores) == (PAIR, {"quality": 0.5})


def test_parquet_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    (tmp_path / "t.parquet").write_bytes(b"PAR1\0")
    with pytest.raises(SourceError, match="pip install pyarrow"):
        read(tmp_path)


def test_parquet_holds_any_format(tmp_path):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    path = tmp_path / "t.parquet"
    for name in ("sharegpt", "openai", "litellm"):
        parquet.write_table(pyarrow.Table.from_pylist(SAMPLES[name]), path)
        assert_loop(read(tmp_path))
    times = pyarrow.array([1798794000_000000001], pyarrow.timestamp("ns", "UTC"))
    parquet.write_table(pyarrow.table({"question": [QUESTION], "time": times, "score": [float("nan")]}), path)
    (trace,) = read(path)
    assert (trace.input, trace.timestamp.isoformat(), trace.scores) == (
        QUESTION,
        "2027-01-01T09:00:00+00:00",
        {},
    )
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(SourceError, match=r"Cannot read .* as Parquet"):
        read(path)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"model": "m", "safe_prompt": True, "think": False}, ["safe_prompt", "think"]),
        ({"temperature": 0, "stop_token_ids": [7]}, ["stop_token_ids"]),
        ({"model": "m", "latency_ms": 9, "order_id": 7, "total_tokens": 5, "access_token": "x"}, []),
        ({"model": "m", "think": None}, []),
        ({"model": "m", "plan": "pro", "region": "Spain", "ticket": "T-7"}, []),
        (
            {"model": "m", "prompt_mode": "reasoning", "depth": "high", "eta": "0.1"},
            ["prompt_mode", "depth", "eta"],
        ),
        ({"model": "m", "preamble": "Never refund over 50 euros.", "persona": "angry buyer"}, ["preamble"]),
        ({"model": "m", "subject": "Where is my order from last week?"}, []),
        ({"difficulty": 3}, []),
    ],
)
def test_a_key_beside_a_transcripts_model_is_named_unless_it_is_known_to_be_no_setting(traces, keys, named):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    (trace,) = traces({"messages": messages, **keys})
    assert trace.unknown_settings == named
