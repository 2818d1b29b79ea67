import pytest

from tests.traces.helpers import CONVERSATION, trace, write_lines
from whatifd.cli import run


@pytest.fixture
def show(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    records = [
        trace(1, input="SECRET", scores={"quality": 0.2}, tags=["\x1b[31mred\n::error::"]),
        trace(2, messages=CONVERSATION, scores={"quality": 0.9}, metadata={"k": "SECRET"}),
        {"trace_id": "t3", "output": "SECRET"},
    ]
    write_lines(tmp_path / "t.jsonl", records)

    def traces(*arguments):
        code, printed = run(["traces", *arguments]), capsys.readouterr()
        return code, [" ".join(line.split()) for line in (printed.out + printed.err).splitlines()]

    return traces


def test_the_summary_holds_counts_and_no_content(show):
    code, lines = show("t.jsonl")
    assert code == 0
    assert {
        "Format native (1 file)",
        "Traces 3, of which 2 can be replayed",
        "Scores quality (0.2 to 0.9): 2",
        "Tool calls lookup: 1",
        "Not replayable 1: it has no user message (t3)",
        "Failure cohort tagged failure or scored below 0.5 leaves 1",
    } <= set(lines)
    assert not any("SECRET" in line or "\x1b" in line or line.startswith("::") for line in lines)


def test_filters_are_shown_term_by_term(show, tmp_path):
    steps = "score-above:0.1 leaves 2, then tool:nope leaves 0"
    assert f"Filter {steps}" in show("t.jsonl", "--filter", "score-above:0.1,tool:nope")[1]
    config = "source: {path: t.jsonl}\nselection: {failure_cohort: {filter: 'score-above:0.1,tool:nope'}}"
    (tmp_path / "c.yaml").write_text(config, encoding="utf-8")
    assert f"Failure cohort {steps}" in show("-c", "c.yaml")[1]


def test_fields_can_be_tried(show):
    assert "Traces 3, of which 3 can be replayed" in show("t.jsonl", "--field", "input=output")[1]


@pytest.mark.parametrize(
    "arguments",
    [
        ["nope.jsonl"],
        ["empty.csv"],
        [],
        ["t.jsonl", "-c", "c.yaml"],
        ["t.jsonl", "--field", "x"],
        ["--filter", "all"],
    ],
)
def test_mistakes_exit_2_with_advice(show, tmp_path, arguments):
    (tmp_path / "empty.csv").touch()
    code, lines = show(*arguments)
    assert code == 2
    assert "Unexpected" not in lines[-1]
