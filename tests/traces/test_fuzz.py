"""Whatever the input, the result is sound or the error is one of ours."""

import json
import os
from contextlib import suppress

import msgspec
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from tests.traces.helpers import CONVERSATION, ago, configured, read, trace, write_lines
from whatifd.config.filter import KINDS
from whatifd.errors import WhatifdError
from whatifd.traces.adapters import open_sample
from whatifd.traces.messages import last_answer, tool_calls_of
from whatifd.traces.native import NAMES
from whatifd.traces.trace import Trace

fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 120)),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
WORDS = st.sampled_from(
    [*NAMES, "id", "score", "role", "content", "user", "assistant", "tool", "tool_calls", "function", "type"]
)
ODD = st.sampled_from(
    ["", "1e999", "0,5", "2027-01-31", "0001-01-01T00:00:00+09:00", "9" * 19, "\ud800", "[{}]"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | WORDS | ODD,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=6,
)
MESSAGE = st.builds(dict.__or__, st.sampled_from(CONVERSATION), st.dictionaries(WORDS, VALUES, max_size=2))
RECORD = st.builds(
    lambda number, messages, changes: trace(number, messages=messages) | changes,
    st.integers(0, 9),
    st.lists(MESSAGE, max_size=3),
    st.dictionaries(WORDS, VALUES, max_size=2),
)


def joined(*pieces):
    return st.lists(st.sampled_from(pieces) | WORDS | st.text(max_size=3), max_size=25).map("".join)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def check(path):
    with suppress(WhatifdError):
        open_sample(configured(path, "since:2000-01-01"))
    with suppress(WhatifdError):
        whole = read(path)
        for found in whole:
            assert msgspec.json.decode(msgspec.json.encode(found), type=Trace) == found
            assert isinstance(last_answer(found.conversation), str)
            assert all(isinstance(call.name, str) for call in tool_calls_of(found.messages))
        assert all(found in whole for found in open_sample(configured(path)).take("baseline", 9))


@fuzz
@given(
    st.lists(
        st.tuples(
            st.sampled_from([*KINDS, "metadata.a", "metadata.", "all", ""]),
            joined('"', "|", "7", "d", "w", "-", ".", "2027-01-31", "9" * 9, "T00:00", "+23:59", ":") | ODD,
        ).map(":".join),
        max_size=3,
    ).map(",".join)
)
def test_filters(folder, text):
    path = write_lines(
        folder / "f.jsonl", [trace(1, timestamp=ago(days=1), scores={"q": 1}, metadata={"a": 7})]
    )
    with suppress(WhatifdError):
        assert open_sample(configured(path, text)).matched == {"baseline": 1}


@fuzz
@given(st.lists(RECORD, max_size=3))
@example([trace(1, usage={"cached": False})])
def test_records(folder, records):
    check(write_lines(folder / "r.jsonl", records))


@fuzz
@given(
    st.sampled_from(["t.csv", "t.yaml", "t.json", "t.jsonl"]),
    st.sampled_from(
        ["", "input,timestamp,score\n", "- input: a\n  ", json.dumps(trace(1)) + "\n", "\x1f\x8b"]
    ),
    joined(*'"\n\r,;:{}[]-&*!? \0', ": ", "- ", "!!binary ", "!!set ", "<<", "1", "/", "2027"),
    st.sampled_from(["utf-8", "latin-1"]),
)
def test_bytes(folder, name, start, rest, encoding):
    (folder / name).write_bytes((start + rest).encode(encoding, "replace"))
    check(folder / name)
