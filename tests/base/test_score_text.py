"""A score that is written as text means the same wherever it is read."""

import pytest
from inspect_ai import log
from inspect_ai.scorer import Score

from tests.traces.helpers import read, write_lines
from whatifd.diff.inspect_logs import read_inspect_scores
from whatifd.diff.tables import read_score_table
from whatifd.errors import SourceError
from whatifd.scoring.values import to_grade


def saved(folder, text):
    (path := folder / "table.csv").write_text(text, encoding="utf-8")
    return path


def inspect_log(folder, value):
    spec = log.EvalSpec(
        created="2027-01-01T00:00:00+00:00", task="t", dataset=log.EvalDataset(), model="m/m", config={}
    )
    sample = log.EvalSample(id=1, epoch=1, input="Hi", target="", scores={"s": Score(value=value)})
    log.write_eval_log(log.EvalLog(status="success", eval=spec, samples=[sample]), folder / "log.eval")
    return folder / "log.eval"


def only_score(side):
    (case,) = side.cases.values()
    return case.scores[0]


def transcript(folder, score):
    return write_lines(
        folder / "chat.jsonl", [{"messages": [{"role": "user", "content": "Hi"}], "score": score}]
    )


READERS = {
    "traces": lambda folder, text: read(saved(folder, f'input,score\nHi,"{text}"'))[0].scores["score"],
    "diff": lambda folder, text: only_score(
        read_score_table(saved(folder, f'item_id,score\na,"{text}"'), (0, 1))
    ),
    "inspect traces": lambda folder, text: read(inspect_log(folder, text))[0].scores["s"],
    "inspect diff": lambda folder, text: only_score(read_inspect_scores(inspect_log(folder, text), (0, 1))),
    "tracer": lambda folder, text: read(transcript(folder, text))[0].scores["score"],
}


@pytest.mark.parametrize(("text", "value"), [("pass", 1), ("Failed", 0), ("Yes", 1), ("0,25", 0.25)])
def test_every_reader_agrees(tmp_path, text, value):
    # In a tracer's export a word is a category, which must not become one more score.
    names = [name for name in READERS if name != "tracer" or not text.isalpha()]
    assert {name: READERS[name](tmp_path, text) for name in names} == dict.fromkeys(names, value)
    assert to_grade(text, (0, 1)).values == {"": value}


@pytest.mark.parametrize("reader", READERS)
def test_a_comma_that_may_mark_thousands_is_refused(tmp_path, reader):
    with pytest.raises(SourceError, match="thousands or decimals"):
        READERS[reader](tmp_path, "1,234")


def test_a_scorer_is_told_about_such_a_comma():
    assert "thousands or decimals" in to_grade("1,234", (0, 5)).fault.summary


def test_semicolons_tell_that_a_tracers_comma_is_decimal(tmp_path):
    write_lines(
        tmp_path / "a.jsonl", [{"id": "t", "timestamp": "2027-01-01", "observations": [], "input": "Hi"}]
    )
    saved(tmp_path, "id;traceId;name;value;dataType\ns;t;quality;1,234;NUMERIC")
    assert read(tmp_path)[0].scores == {"quality": 1.234}


def test_a_grade_word_is_not_mapped_from_the_range(tmp_path):
    assert only_score(read_score_table(saved(tmp_path, "item_id,score\na,pass"), (1, 5))) == 1
    assert to_grade("pass", (1, 5)).values == {"": 1}


def test_a_tracers_letter_may_be_a_school_grade(tmp_path):
    assert read(transcript(tmp_path, "C"))[0].scores == {}
    assert READERS["traces"](tmp_path, "C") == 1


def test_a_remark_does_not_hide_the_other_parts_of_an_inspect_score(tmp_path):
    path = inspect_log(tmp_path, {"tone": 0.5, "remark": "polite"})
    assert read(path)[0].scores == {"s.tone": 0.5}
    assert only_score(read_inspect_scores(path, (0, 1))) == 0.5


def test_columns_are_folded_alike(tmp_path):
    path = saved(tmp_path, "Item-ID:,**Input**,'Score'\na,Hi,1")
    assert read(path)[0].scores == {"score": only_score(read_score_table(path, (0, 1)))}
