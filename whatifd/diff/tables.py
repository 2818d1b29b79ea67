"""Tables that people and other tools make: scores by item, and labels."""

import re
from collections import defaultdict
from pathlib import Path
from unicodedata import normalize

from whatifd.errors import SourceError
from whatifd.history.drift import ScoreSet
from whatifd.history.records import CaseScores
from whatifd.traces.cells import rows_of
from whatifd.traces.slices import slice_names
from whatifd.verdict.outcome import CaseKey, Missing

_TAGS = ("tags", "tag", "slice")


def tags_in(value: object) -> list[str]:
    """Those of a list, or of a text that sets them apart with commas, semicolons, bars or lines."""
    parts = value if isinstance(value, list) else re.split(r"[,;|\r\n]", "" if value is None else str(value))
    return [tag for part in parts if (tag := normalize("NFC", str(part)).strip(" \t[]'\""))]


def read_score_table(path: Path, scale: tuple[float, float], slice_key: str | None = None) -> ScoreSet:
    """Rows of `item_id` and `score`, and perhaps `trial`, `cluster` and slices. An empty score is unknown."""
    column = slice_key and slice_key.removeprefix("metadata.")
    slices: defaultdict[str, dict[str, None]] = defaultdict(dict)
    trials: dict[str, dict[str, float | Missing]] = {}
    clusters: dict[str, str] = {}
    for row in rows_of(path, ("item_id", "score", "trial", "cluster", *_TAGS, *filter(None, [column]))):
        item = row.label("item_id")
        if not item or not (row.has("score") or trials):
            raise SourceError(
                f"{row.place}: a row needs an item_id and a score. Name a table with those columns, a "
                "report, a run record, an Inspect log, or the JSON results of promptfoo or DeepEval."
            )
        scores, trial = trials.setdefault(item, {}), row.label("trial")
        if trial in scores:
            raise SourceError(
                f"{row.place}: an earlier row has the same item_id{' and trial' if trial else ''}. Keep one "
                "system in a file, and number an item's repeats in a trial column."
            )
        score = row.score("score", scale, "--range")
        scores[trial] = Missing.UNKNOWN if score is None else score
        tags = (tag for name in _TAGS for tag in tags_in(row.get(name)))
        slices[item].update(
            dict.fromkeys(slice_names(tags, (), column, column and (row.label(column) or None)))
        )
        if (cluster := row.label("cluster")) and clusters.setdefault(item, cluster) != cluster:
            raise SourceError(f"{row.place}: an earlier row puts this item in another cluster. Keep one.")
    if not trials:
        raise SourceError(
            f"{path} has no rows. Give it the columns item_id and score, and a row for each item."
        )
    numbers = {cluster: number for number, cluster in enumerate(dict.fromkeys(clusters.values()))}
    cases: dict[CaseKey, CaseScores] = {
        (item, None, None): CaseScores(
            trace_id=item,
            scores=tuple(scores.values()),
            cluster=numbers.get(clusters.get(item, "")),
            slices=tuple(slices[item]),
        )
        for item, scores in trials.items()
    }
    return ScoreSet(name=str(path), cases=cases)
