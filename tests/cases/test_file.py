import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cases.conversations import as_trace, conversation, read
from whatifd.cases.add import add_turns
from whatifd.cases.choose import Turn
from whatifd.errors import WhatifdError

OWN = [
    {"id": "mine", "input": "Grüße?", "expected": "Hi", "note": "keep"},
    {"input": "No id", "output": "Hm"},
]
LINES = [json.dumps(record, ensure_ascii=False) for record in OWN]
SAVED = {
    "no last newline": ("cases.jsonl", "\n".join(LINES).encode()),
    "Notepad": ("cases.jsonl", ("\r\n".join(LINES) + "\r\n\r\n").encode("utf-8-sig")),
    "jq": ("cases.jsonl", "\n".join(json.dumps(record, indent=2) for record in OWN).encode()),
    "a list": ("cases.json", json.dumps(OWN, indent=2).encode()),
    "packed": ("cases.jsonl.gz", gzip.compress("\n".join(LINES).encode())),
}
REFUSED = {
    "a merge conflict": ("cases.jsonl", f"{LINES[0]}\n<<<<<<< HEAD\n{LINES[1]}\n".encode()),
    "cut short": ("cases.jsonl", f"{LINES[0]}\n{LINES[1][:9]}".encode()),
    "UTF-16": ("cases.jsonl", LINES[0].encode("utf-16")),
    "a table": ("cases.csv", b"input,expected\nHi,Hello\n"),
    "a document": ("cases.json", json.dumps({"name": "set", "cases": OWN}).encode()),
    "another format": ("cases.jsonl", b'{"messages": [{"role": "user", "content": "Hi"}]}\n'),
}


def turn(name="a", number=1, **fields):
    return Turn(as_trace(conversation(name, **fields)), number)


@pytest.mark.parametrize("how", SAVED)
def test_what_the_file_holds_stays(tmp_path, how):
    name, content = SAVED[how]
    (path := tmp_path / name).write_bytes(content)
    before = read(path)
    add_turns(path, [turn("a")])
    add_turns(path, [turn("b")])
    assert read(path)[:2] == before
    assert [trace.trace_id for trace in read(path)[2:]] == ["a", "b"]
    assert name != "cases.jsonl" or path.read_bytes().startswith(content)


@pytest.mark.parametrize("how", REFUSED)
def test_a_file_that_cannot_take_cases_is_left_as_it_is(tmp_path, how):
    name, content = REFUSED[how]
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(WhatifdError, match=name):
        add_turns(path, [turn()])
    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [(name, content)]


@pytest.mark.parametrize("name", ["new/cases.jsonl", "cases.json", "cases.jsonl.gz"])
def test_a_new_file_is_what_its_name_says(tmp_path, name):
    add_turns(path := tmp_path / name, [turn()])
    text = gzip.decompress(path.read_bytes()) if name.endswith(".gz") else path.read_bytes()
    assert isinstance(json.loads(text), list if name.endswith(".json") else dict)


def test_a_link_and_the_mode_stay(tmp_path):
    (real := tmp_path / "real.jsonl").touch(mode=0o600)
    (link := tmp_path / "link.jsonl").symlink_to(real)
    add_turns(link, [turn()])
    assert (link.is_symlink(), real.stat().st_mode & 0o777, len(read(real))) == (True, 0o600, 1)


def test_adding_at_the_same_time_loses_nothing(tmp_path):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda name: add_turns(tmp_path / "cases.jsonl", [turn(name)]), "abcdef"))
    assert sorted(trace.trace_id for trace in read(tmp_path / "cases.jsonl")) == list("abcdef")


def test_no_turn_is_added_twice_though_it_was_edited_masked_or_renamed(tmp_path):
    path = tmp_path / "cases.jsonl"
    assert add_turns(path, [turn(), turn(), turn(number=2)], mask=True).new == ["a", "a-turn-2"]
    assert add_turns(path, [turn(trace_id="copy")]).already_there == ["a"]
    path.write_text(path.read_text().replace("answer 1", "better answer").replace('"a"', '"refund"', 1))
    assert add_turns(path, [turn()]).already_there == ["refund"]
    assert add_turns(path, [Turn(trace, 0) for trace in read(path)]).new == []


def test_another_conversation_with_the_same_id_is_no_duplicate(tmp_path):
    added = add_turns(tmp_path / "cases.jsonl", [turn("a"), turn("b", trace_id="a"), turn("c", trace_id="a")])
    assert added.new == ["a", "a-turn-1", "a-turn-1-2"]
