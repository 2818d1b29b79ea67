"""What lies in a folder beside the traces is read, refused or passed over."""

import json

import pytest

from tests.traces.helpers import CONVERSATION, configured, ids, read, trace, write_lines
from whatifd.errors import SourceError
from whatifd.traces import json_text
from whatifd.traces.adapters import open_pool
from whatifd.traces.endings import is_worth_opening
from whatifd.traces.records import TraceFile

ASKED = "Where is my order"
TOOL = {
    "name": "lookup",
    "description": "Find an order by its number.",
    "parameters": {
        "type": "object",
        "properties": {"n": {"type": "integer", "title": "Its own id"}},
    },
}
CASES = {
    "wrapped.json": {"cases": [{"asked": ASKED}]},
    "strings.json": [ASKED],
    "pairs.json": [[1, ASKED]],
    "nested.json": [{"request": {"asked": ASKED}}] * 2,
    "tickets.json": [{"title": "Late", "description": ASKED}] * 2,
    "keyed.json": {key: {"asked": ASKED} for key in "abc"},
    "one.jsonl": {"asked": ASKED},
    "null.jsonl": f"null\n{json.dumps(trace(1))}\n",
    "strings.yaml": f"- {ASKED}\n",
    "one.csv": f"asked\n{ASKED}\n",
    "short.csv": "asked\nRefund?\nLate?\n",
    "chinese.csv": "问题\n我的订单在哪里\n",
    "words.csv": "n,frage\n1,Storno\n2,Neue Karte\n",
    "word.csv": "问题\n退款\n",
    "words.jsonl": '{"u": "refund"}\n{"u": "order 12"}\n',
    "words.json": ["refund", "late order"],
    "flat.json": {"frage": "Wo ist mein Paket", "antwort": "Unterwegs"},
    "flat_word.json": {"utterance": "refund"},
    "ticket.json": {"type": "bug", "subject": "Late", "description": ASKED},
    "deep.yaml": f"call:\n  said: {ASKED}\n",
    "more.log": '{"asked": "refund"}\n' * 2,
    "more.parquet": "PAR1\0",
    "more.xlsx": "PK\0",
    "more.txt": "Where is my order?\nCan I pay later?\n",
    "questions.txt": "Cancel my order\n",
    "week2.txt": "".join(f"Cancel order {number}\n" for number in range(5)),
    "faq.md": "- Where is my order?\n- Can I pay later?\n",
    "monday.txt": "Cancel my order.\nSend a new card.\n",
    "extra": "Storno\n",
    "tiny.json": {"frage": "Storno"},
    "tiny.yaml": "u: refund\n",
    "talk.txt": "User: Cancel it\nAgent: Done\n",
    "app.log": f"09:00 INFO {json.dumps(trace(1))}\n",
    "pointer.csv": "version https://git-lfs.github.com/spec/v1\noid sha256:abc\nsize 12\n",
}
OTHERS = {
    "labels.csv": "trace_id,label,notes\n" + "t1,fail,It gave the wrong date\n" * 5,
    "tools.json": [{"type": "function", "function": TOOL}] * 5,
    "manifest.json": {"system_prompt": "You are a support agent.", "tools": [TOOL] * 5},
    "README.md": f"[![CI](ci.svg)](ci)\n\nWhat is here?\n{json.dumps(trace(1))}\n",
    "traces.md": f"# Format\n\nOne trace a line:\n{json.dumps(trace(1))}\n",
    "README": "Why?\nFor tests.\n",
    "notes.txt": "Exported on Monday.\nAsk Ann for more.\n",
    "Pipfile.lock": {"_meta": {"text": "Made by a tool"}},
    "package-lock.json": {"packages": {name: {"deprecated": "Use another one"} for name in "abc"}},
    "chart.png": "\x89PNG\r\n\0\0?",
    "settings.json": {"theme": "dark", "retries": 3},
    "about.json": {"name": "June support chats", "description": "Chats from the help desk"},
    "scores.csv": "trace_id,model,passed,cost\nt1,gpt-4o,yes,0.1\nt2,claude,no,0.2\n",
    "config.yaml": "source: {path: .}\nscorer: {rubric: Is the answer right?}\n",
    "ids.txt": "t1\nt2\n",
    "system.txt": "You are a support agent.\n",
    "run.json": {"model": "claude", "rows": 3},
    "ids.json": ["t1", "t2", "t3"],
    "ids.yaml": "# The ones to look at\n- t1\n- t2\n",
    "export.json": {"note": "Exported from the staging project"},
    "report.json": {"verdict_state": "ship", "decision_findings": [{"fix": "Add some more traces"}]},
}


def beside(folder, name, content):
    write_lines(folder / "a.jsonl", [trace(0)])
    (folder / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")


@pytest.mark.parametrize("name", CASES)
def test_cases_in_an_unknown_shape_are_refused(tmp_path, name):
    beside(tmp_path, name, CASES[name])
    with pytest.raises(SourceError, match=name):
        read(tmp_path)


@pytest.mark.parametrize("name", OTHERS)
def test_other_files_are_passed_over(tmp_path, name):
    beside(tmp_path, name, OTHERS[name])
    assert ids(read(tmp_path)) == ["t0"]
    is_named = name in " ".join(open_pool(configured(tmp_path)).notes)
    assert is_named == (name not in ("README.md", "README", "Pipfile.lock", "package-lock.json"))


def test_cases_with_a_file_each_are_refused(tmp_path):
    for name in "bc":
        beside(tmp_path, f"{name}.json", {"description": "Storno"})
    with pytest.raises(SourceError, match=r"source\.fields"):
        read(tmp_path)


def test_traces_are_read_whatever_their_ending(tmp_path):
    beside(tmp_path, "b.txt", "id\tquestion\nt1\tRefund\n")
    for number, name in enumerate(("c.log", "d", "e.jsonl.bak"), 2):
        write_lines(tmp_path / name, [trace(number)])
    assert ids(read(tmp_path)) == ids(read(tmp_path / "*")) == ["t0", "t1", "t2", "t3", "t4"]
    assert ids(read(tmp_path / "*.jsonl")) == ["t0"]


def test_rotated_logs_are_read_and_a_broken_link_is_refused(tmp_path):
    for number, name in enumerate(("t.jsonl", "t.jsonl.1", "t.jsonl.2027-01-02", "t.jsonl.bak")):
        write_lines(tmp_path / name, [trace(number)])
    assert ids(read(tmp_path)) == ["t0", "t1", "t2"]
    (tmp_path / "linked.jsonl").symlink_to(tmp_path / "gone")
    with pytest.raises(SourceError, match=r"Cannot read .*linked\.jsonl"):
        read(tmp_path)


@pytest.mark.parametrize("score", [0.5, float("nan")])
def test_a_long_document_reads_the_same(tmp_path, monkeypatch, score):
    cases = [{"trace_id": f"t{n}", "messages": CONVERSATION, "scores": {"s": score}} for n in range(3)]
    (path := tmp_path / "t.json").write_text(" " + json.dumps({"cases": cases}, indent=1), encoding="utf-8")
    whole = read(path)
    monkeypatch.setattr(json_text, "_LONG_CHARS", 1)
    assert read(path) == whole and len(whole) == 3


@pytest.mark.parametrize("ending", [".sha256", ".md5", ".dvc", "Zone.Identifier"])
def test_a_checksum_that_is_named_for_the_traces_is_ignored(tmp_path, ending):
    (path := tmp_path / f"traces.jsonl{ending}").write_text("9f86d081  traces.jsonl\n", encoding="utf-8")
    assert not is_worth_opening(TraceFile(path, path.name, named=False))
