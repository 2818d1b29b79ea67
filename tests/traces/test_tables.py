from datetime import UTC, datetime

import pytest

from tests.traces.helpers import read
from whatifd.errors import SourceError
from whatifd.traces.trace import Trace

CASE = Trace(
    trace_id="007",
    input="Hi, you\nthere",
    expected="no",
    scores={"score": 0.5},
    tags=["a", "b"],
    timestamp=datetime(2027, 1, 31, tzinfo=UTC),
    metadata={"team": "x"},
)
HEADER = "id,input,expected,score,tags,timestamp,team"
ROW = '007,"Hi, you\nthere",no,0.5,"a,b",2027-01-31,x'
YAML = """id: 007
  input: |-
    Hi, you
    there
  expected: no
  score: 0.5
  tags: [a, b]
  date: 2027-01-31
  team: x
"""


def table(tmp_path, text, name="t.csv", **source):
    (tmp_path / name).write_bytes(text.encode())
    return read(tmp_path / name, **source)


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\n{ROW}",
        f"\ufeff{HEADER}\n{ROW}\n".replace("\n", "\r\n"),
        f"Golden set, January\nDate,2027-02-01\nInput\n\n{HEADER}\n,,,,,,\n{ROW}\n\n{HEADER}\n",
        f"{HEADER},,\n{ROW},,\n",
        "sep=;\nID; Question ;Expected Answer;Score;Tags;Created At;team\n"
        '007 ;"Hi, you\nthere";no;0,5;a, b;31.01.2027;x',
        HEADER.replace(",", "\t") + '\n007\t"Hi, you\nthere"\tno\t50%\t["a", "b"]\t1/31/2027\tx',
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    assert table(tmp_path, text) == [CASE]


@pytest.mark.parametrize(
    "text", [f"- {YAML}", f"name: support\ncases:\n- {YAML}", f"\ufeff- {YAML}".replace("\n", "\r\n")]
)
def test_a_yaml_golden_set_keeps_values_as_typed(tmp_path, text):
    assert table(tmp_path, text, "t.yml") == [CASE]


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-31 09:00",
        "2027/01/31 09:00:00",
        "Jan 31, 2027 9:00 AM",
        "31/01/2027 10:00 +0100",
        "1801386000000",
    ],
)
def test_date_spellings(tmp_path, text):
    [found] = table(tmp_path, f'input,timestamp\nHi,"{text}"')
    assert found.timestamp == datetime(2027, 1, 31, 9, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("input,timestamp\nHi,01/02/2027", ":2: timestamp does not make clear its day"),
        ("input,timestamp\nHi,March 2027", ":2: timestamp does not make clear its day"),
        ("input,timestamp\nHi,2027-01-31 09:00 IST", ":2: .* time zone"),
        ('input,score\n"a\nb",1\nHi,"1,000"', ":4: score has a comma"),
        ("input,score\nHi, you,1", ":2: the row has 3 cells"),
        ('input,score\n"Hi,1\nYo,1', ":2: a quoted cell is not closed"),
        ("input,Input\na,b", ":1: columns 1 and 2 have the same name"),
        ("frage,antwort\na,b", r"must name the columns.*source\.fields"),
    ],
)
def test_an_ambiguous_or_broken_table_is_refused(tmp_path, text, cause):
    with pytest.raises(SourceError, match=cause):
        table(tmp_path, text)


def test_score_columns_and_a_url_column_that_is_no_link(tmp_path):
    [found] = table(
        tmp_path, "input;score.quality;Score: tone;url\nHi;1,000;TRUE;https://example.com/private"
    )
    assert (found.scores, found.url) == ({"quality": 1, "tone": 1}, None)


def test_one_column_and_mapped_columns(tmp_path):
    assert [t.input for t in table(tmp_path, "question\nHi; you\nYo\n")] == ["Hi; you", "Yo"]
    [found] = table(tmp_path, "Title\nFrage;Antwort\na;b", fields={"input": "frage", "output": "antwort"})
    assert (found.input, found.output) == ("a", "b")


def test_answer_is_the_recording_beside_a_reference_and_otherwise_the_reference(tmp_path):
    [both] = table(tmp_path, "question,answer,ground_truth\nq,a,g")
    [alone] = table(tmp_path, "question,answer\nq,a")
    assert [(t.output, t.expected) for t in (both, alone)] == [("a", "g"), (None, "a")]
