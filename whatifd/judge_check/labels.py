"""The user's labels, and the outputs that they are about."""

from dataclasses import replace
from pathlib import Path

from whatifd.config import Config
from whatifd.contract import ReplayOutput
from whatifd.errors import SourceError
from whatifd.judge_check.audit import Labelled
from whatifd.replay.case import Case
from whatifd.replay.cases import cases_of
from whatifd.traces.adapters import fetch_traces
from whatifd.traces.cells import Cells, rows_of
from whatifd.traces.messages import as_text
from whatifd.traces.trace import Trace
from whatifd.verdict.outcome import CaseKey, case_label

_SHAPES = (("input", "output_1", "output_2"), ("input", "output"), ("trace_id",))
_COLUMNS = ("label", "trace_id", "turn", "step", "input", "output", "output_1", "output_2", "expected")


def read_labels(path: Path, config: Config, scale: tuple[float, float]) -> list[Labelled]:
    """A row whose label is empty has not been labelled yet, and is left out."""
    rows = list(rows_of(path, _COLUMNS))
    shape = next((shape for shape in _SHAPES if any(row.has("label", *shape) for row in rows)), None)
    if shape is None:
        raise SourceError(
            f"{path} has no labels. Give it the column label, beside trace_id, or input and output, or "
            "input, output_1 and output_2."
        )
    labelled = [(row, label) for row in rows if (label := _label(row, scale, len(shape) == 3)) is not None]
    if not labelled:
        raise SourceError(f"Every label in {path} is empty. Fill some in.")
    if shape == ("trace_id",):
        return _of_traces(labelled, config)
    return [_written_out(row, label, shape[1:]) for row, label in labelled]


def _label(row: Cells, scale: tuple[float, float], of_pair: bool) -> float | None:
    if not of_pair:
        return row.score("label", scale, "--label-range")
    if (label := row.number("label")) not in (None, 1, 2):
        raise SourceError(f"{row.place}: a pair's label is the better output, 1 or 2. Leave a tie empty.")
    return label


def _written_out(row: Cells, label: float, columns: tuple[str, ...]) -> Labelled:
    def text(column: str) -> str:
        return "" if row.get(column) is None else as_text(row.get(column))

    if not text("input").strip() or not row.has(*columns):
        raise SourceError(f"{row.place}: the row needs an input, and {' and '.join(columns)}. Fill them in.")
    trace = Trace(
        trace_id=row.label("trace_id") or row.place, input=text("input"), expected=text("expected") or None
    )
    # With a labelled output as the original, a scorer that compares the two would be told the answer.
    case = replace(cases_of(trace)[0], recorded=ReplayOutput(text("expected")))
    return Labelled(case, tuple(ReplayOutput(text(column)) for column in columns), label, row.place)


def _of_traces(labelled: list[tuple[Cells, float]], config: Config) -> list[Labelled]:
    for row, _ in labelled:
        if not row.label("trace_id"):
            raise SourceError(f"{row.place}: the row has no trace_id. Fill it in.")
    traces = {t.trace_id: t for t in fetch_traces(config, (row.label("trace_id") for row, _ in labelled))}
    items: dict[CaseKey, Labelled] = {}
    for row, label in labelled:
        case = _case_of(row, traces[row.label("trace_id")])
        if case.recorded is None:
            raise SourceError(f"{row.place}: this trace has no recorded answer to judge. Remove the row.")
        key = case.trace.trace_id, case.turn, case.step
        item = Labelled(case, (case.recorded,), label, row.place, case_label(*key))
        if items.setdefault(key, item).label != label:
            raise SourceError(f"{row.place}: an earlier row gives this answer another label. Keep one.")
    return list(items.values())


def _case_of(row: Cells, trace: Trace) -> Case:
    """The turn and the step that the row names, as reports number them. With neither, the last answer."""
    turn, step = row.number("turn"), row.number("step")
    cases = cases_of(trace, turns="all", fork="turn" if step is None else "step")
    if not cases:
        raise SourceError(f"{row.place}: this trace has no recorded answer to judge. Remove the row.")
    if turn is None and step is not None and cases[0].turn != cases[-1].turn:
        raise SourceError(f"{row.place}: this trace has several turns, so a step needs its turn. Fill it in.")
    for column, number in (("turn", turn), ("step", step)):
        known = {getattr(case, column): None for case in cases}
        if number is not None and number not in known:
            raise SourceError(
                f"{row.place}: there is no answered {column} {number:g}. They count from 0, as in reports: "
                "use "
                f"one of {', '.join(map(str, known))}."
            )
        cases = [case for case in cases if number in (None, getattr(case, column))]
    return cases[-1]
