import gzip
import json
from dataclasses import replace
from datetime import UTC, datetime
from typing import get_args

import msgspec
import pytest

from tests.traces.helpers import CONVERSATION, ago, configured, ids, read, trace, write_lines
from whatifd.config import load_config
from whatifd.config.source import Format
from whatifd.errors import SourceError
from whatifd.traces import formats, records
from whatifd.traces.adapters import fetch_traces, iter_traces, open_sample
from whatifd.traces.trace import Trace

TRACES = [trace(1, scores={"quality": True}), {"trace_id": "t2", "messages": CONVERSATION, "tags": ["café"]}]
LINES = [json.dumps(record, ensure_ascii=False) for record in TRACES]


def observation(trace_id, number, **fields):
    start = f"2027-01-01T09:00:0{number}Z"
    return {"id": f"{trace_id}-{number}", "traceId": trace_id, "type": "SPAN", "startTime": start, **fields}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bom.jsonl", ("\ufeff" + "\r\n\r\n".join(LINES)).encode()),
        ("joined.jsonl", "".join(f"\ufeff{line}\n" for line in LINES).encode()),
        ("lines.json", "\n".join(LINES).encode()),
        ("no-ending", "\n".join(LINES).encode()),
        ("array.json", json.dumps(TRACES, indent=2).encode()),
        ("array.jsonl", json.dumps(TRACES).encode()),
        ("pretty.jsonl", "\n".join(json.dumps(record, indent=2) for record in TRACES).encode()),
        ("wrapped.json", json.dumps({"name": "set", "cases": TRACES}).encode()),
        ("packed.jsonl.gz", gzip.compress(("\ufeff" + "\n".join(LINES)).encode())),
        ("PACKED.JSON.GZ", gzip.compress(json.dumps(TRACES).encode())),
        ("set [1].yaml", json.dumps(TRACES).encode()),
    ],
)
def test_every_way_to_save_the_traces_reads_the_same(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    expected = [
        Trace(trace_id="t1", input="question 1", output="answer", scores={"quality": 1}),
        Trace(trace_id="t2", messages=CONVERSATION, tags=["café"]),
    ]
    assert read(tmp_path / name) == expected
    taken = open_sample(configured(tmp_path / name)).take("baseline", 9)
    assert sorted(taken, key=lambda found: found.trace_id) == expected


def test_nan_and_half_characters_are_read_and_can_be_stored(tmp_path):
    path = write_lines(tmp_path / "t.jsonl", [trace(1, input="cut \ud83d", scores={"quality": float("nan")})])
    [found] = open_sample(configured(path)).take("baseline", 1)
    assert (found.input, found.scores) == ("cut ?", {})
    assert msgspec.json.decode(msgspec.json.encode(found), type=Trace) == found


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"trace_id": "x", "input": "SECRET', "not valid JSON"),
        (b'"SECRET"', "should be an object"),
        (b'{"trace_id": "x", "input": "SECRET \xe9"}', "not UTF-8"),
        (b'{"trace_id": "x", "input": "a", "timestamp": "SECRET"}', "timestamp is not a date"),
        (b'{"trace_id": "x", "input": "a", "scores": {"q": "SECRET"}}', "scores should be a number"),
        (b'{"trace_id": "x", "messages": "SECRET"}', "messages should be a list"),
        (b'{"trace_id": "x", "input": "a", "tools": [{"SECRET": 1}]}', "tools should be"),
        (b'{"trace_id": "x", "input": "a", "history_length": 5}', "history_length"),
        (b'{"trace_id": "x", "input": "a", "schema_version": 2}', "newer whatifd"),
        (b'{"trace_id": "x", "input": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "nested over 200"),
        (b'{"trace_id": "t1", "input": "SECRET"}', "also on a different trace"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_line_is_named_without_its_content(tmp_path, line, cause):
    path = write_lines(tmp_path / "t.jsonl", map(trace, range(25)))
    path.write_bytes(path.read_bytes() + line + b"\n" + json.dumps(trace(99)).encode())
    for attempt in (lambda: read(path), lambda: open_sample(configured(path))):
        with pytest.raises(SourceError, match=rf"t\.jsonl:26: .*{cause}") as error:
            attempt()
        assert "SECRET" not in str(error.value)


def test_limits(tmp_path, monkeypatch):
    (tmp_path / "bomb.json.gz").write_bytes(gzip.compress(b"[" + b" " * 70 * 2**20, 6))
    (tmp_path / "cut.jsonl.gz").write_bytes(gzip.compress("\n".join(LINES).encode())[:-20])
    (tmp_path / "wide.csv").write_text("id,input\n1,hi\n", encoding="utf-16")
    aliases = [f"- &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(9)]
    (tmp_path / "aliases.yaml").write_text("\n".join(["- &a0 [x]", *aliases]), encoding="utf-8")
    write_lines(tmp_path / "long.jsonl", [trace(1), trace(2, input="x" * 2**22)])
    monkeypatch.setattr(records, "MAX_RECORD_BYTES", 2**20)
    causes = {"bomb.json.gz": "expands over 500", "cut.jsonl.gz": "Cannot unpack", "wide.csv": "not UTF-8"}
    for name, cause in (causes | {"aliases.yaml": "aliases", "long.jsonl": ":2: .* 1 MB"}).items():
        with pytest.raises(SourceError, match=cause):
            read(tmp_path / name)


def test_folders_and_globs_resolve_from_the_config_and_name_what_they_pass_over(tmp_path):
    for folder in ("data/inner", "data/.hidden"):
        (tmp_path / folder).mkdir(parents=True)
    for number, name in enumerate(("a.jsonl", "inner/b.jsonl", ".hidden/c.jsonl")):
        write_lines(tmp_path / "data" / name, [trace(number)])
    (tmp_path / "data/notes.md").write_text("# Notes", encoding="utf-8")
    (tmp_path / "data/tools.json").write_text('[{"name": "lookup"}]', encoding="utf-8")

    def config(path):
        text = f"experiment_shape: regression_check\nsource: {{path: {path}}}"
        (tmp_path / "c.yaml").write_text(text, encoding="utf-8")
        return load_config(tmp_path / "c.yaml")

    assert ids(iter_traces(config("'data/**/*.jsonl'"))) == ["t0", "t1"]
    assert ids(iter_traces(config("[data/inner, 'data/*']"))) == ["t1", "t0"]
    sample = open_sample(config("data"))
    assert (sample.description, sample.matched) == ("data", {"baseline": 2})
    assert sample.notes == [
        "Not read, as they look like notes or backups, or are not text: data/notes.md.",
        "Passed over, as they hold no traces: data/tools.json.",
    ]
    with pytest.raises(SourceError, match=r"data/tools\.json.*source\.fields"):
        open_sample(config("data/tools.json"))
    with pytest.raises(SourceError, match="no trace files at 'dtaa'"):
        open_sample(config("dtaa"))


def test_overlapping_exports_count_once(tmp_path):
    write_lines(tmp_path / "a.jsonl", map(trace, range(10)))
    write_lines(tmp_path / "b.jsonl", map(trace, range(5, 15)))
    sample = open_sample(configured(tmp_path))
    assert len(sample.take("baseline", 99)) == sample.matched["baseline"] == 15
    assert "5 left out" in sample.notes[0]


def test_a_trace_spread_over_files_is_one_trace_even_among_other_formats(tmp_path):
    write_lines(tmp_path / "1.jsonl", [observation("x", 0, input="Hi", output="Hello")])
    write_lines(tmp_path / "2.jsonl", [trace(1)])
    tool = observation("x", 1, type="TOOL", name="wave", parentObservationId="x-0", input="{}", output="ok")
    (tmp_path / "3.csv").write_text(f"{','.join(tool)}\n{','.join(tool.values())}\n", encoding="utf-8")
    joined, native = read(tmp_path)
    assert [message["role"] for message in joined.messages] == ["user", "assistant", "tool", "assistant"]
    assert native.trace_id == "t1"


def test_a_tracers_broken_record_is_named_by_file_and_line(tmp_path):
    write_lines(tmp_path / "t.jsonl", [observation("x", 0), {"nonsense": 1}, observation("y", 0)])
    with pytest.raises(SourceError, match=r"t\.jsonl:2: "):
        read(tmp_path / "t.jsonl")


def test_made_up_ids_survive_reordering_and_rescoring(tmp_path):
    rows = [{"input": f"question {n}", "score": 1} for n in range(5)]
    first = ids(read(write_lines(tmp_path / "a.jsonl", rows)))
    again = [{"input": "new"}, *({**row, "score": 0} for row in reversed(rows)), {**rows[0], "score": 1}]
    assert ids(read(write_lines(tmp_path / "b.jsonl", again)))[1:] == [*first[::-1], f"{first[0]}-2"]


def test_fields_map_other_names(tmp_path):
    record = {
        "task": 7,
        "try": 1,
        "q": {"text": "Hi"},
        "a": ["Hello"],
        "ok": False,
        "rules": "Be kind.",
        "plan": "pro",
    }
    fields = {"trace_id": ["task", "try"], "session_id": "task", "input": "q.text", "output": "a.0"}
    fields |= {"scores.quality": "ok", "system_prompt": "rules", "tags": "plan"}
    path = write_lines(tmp_path / "t.jsonl", [record])
    [found] = read(path, fields=fields)
    assert (found.trace_id, found.session_id, found.scores, found.tags) == (
        "7-1",
        "7",
        {"quality": 0},
        ["pro"],
    )
    assert [message["content"] for message in found.conversation] == ["Be kind.", "Hi", "Hello"]
    assert found.metadata == {}
    with pytest.raises(SourceError, match=r"source\.fields\.output: no record has 'b'"):
        read(path, fields={**fields, "output": "b"})


def test_an_input_that_is_a_conversation_has_its_earlier_turns_as_history(tmp_path):
    said = [{"role": role, "content": role} for role in ("user", "assistant", "user")]
    [found] = read(write_lines(tmp_path / "t.jsonl", [trace(1, input=said)]))
    assert (found.messages, found.history_length) == ([*said, {"role": "assistant", "content": "answer"}], 2)


def test_windows_and_ids(tmp_path):
    path = write_lines(
        tmp_path / "t.jsonl", [trace(1, timestamp=ago(days=90)), trace(2, timestamp=ago(days=1)), trace(3)]
    )
    assert ids(iter_traces(configured(path))) == ["t1", "t2", "t3"]
    assert ids(iter_traces(configured(path), window_days=7)) == ["t2", "t3"]
    assert ids(fetch_traces(configured(path), ["t3", "t1"])) == ["t3", "t1"]
    with pytest.raises(SourceError, match="1 of the 2 traces"):
        fetch_traces(configured(path), ["t3", "t9"])


def test_the_native_format_keeps_every_field(tmp_path, whatifd):
    labels = dict.fromkeys(
        ("expected", "session_id", "user_id", "name", "environment", "release", "model"), "x"
    )
    whole = Trace(
        trace_id="t1", messages=CONVERSATION, history_length=1, url="https://example.com/t1", **labels
    )
    whole = replace(
        whole, timestamp=datetime(2027, 1, 1, tzinfo=UTC), scores={"q": 0}, usage={"input_tokens": 3}
    )
    whole = replace(whole, tags=["a"], metadata={"k": [1]}, model_parameters={"max_tokens": 5})
    rows = [{k: v for k, v in msgspec.to_builtins(whole).items() if k != "cohort"}, {"trace_id": "t2"}]
    printed = whatifd("traces", write_lines(tmp_path / "t.jsonl", rows), "--jsonl").stdout
    (tmp_path / "copy.jsonl").write_text(printed, encoding="utf-8")
    assert read(tmp_path / "copy.jsonl") == [
        whole,
        Trace(trace_id="t2", unreplayable="it has no user message"),
    ]


def test_an_empty_export_is_not_printed_as_an_empty_snapshot(tmp_path, whatifd):
    run = whatifd("traces", write_lines(tmp_path / "t.jsonl", []), "--jsonl")
    assert run.returncode == 2
    assert "There are no traces in" in run.stderr


def test_the_config_offers_every_format():
    assert set(get_args(Format)) == {"native", *formats.FORMATS}


def test_the_real_transcripts_load_with_a_mapping_alone(shared_data):
    fields = {
        "trace_id": ["task_id", "trial"],
        "messages": "traj",
        "scores": "reward",
        "session_id": "task_id",
    }
    found = read(shared_data / "transcripts", fields=fields)
    assert len(set(ids(found))) == 200
    assert sum(t.scores["reward"] for t in found) == 84
    assert not any(t.why_unreplayable for t in found)
    assert len(read(shared_data / "transcripts", fields={"messages": "traj"})) == 200


def test_each_real_export_survives_a_snapshot(shared_data, tmp_path):
    from whatifd.traces.summary import snapshot

    files = json.loads((shared_data / "expected.json").read_text(encoding="utf-8"))["files"]
    for name in files:
        if name.startswith("traces/") and "inspect" not in name:
            found = read(shared_data / name)
            assert found, name
            (tmp_path / "copy.jsonl").write_bytes(b"".join(snapshot(configured(shared_data / name))[0]))
            assert read(tmp_path / "copy.jsonl") == found, name
