"""The results of promptfoo and DeepEval, by test. A test's id is a hash of what it asks and checks."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from whatifd.base.hashing import digest
from whatifd.diff.metrics import Run, case_scores, metric_names
from whatifd.diff.tables import tags_in
from whatifd.errors import SourceError
from whatifd.history.drift import ScoreSet
from whatifd.history.records import CaseScores
from whatifd.scoring.values import to_grade
from whatifd.traces.formats.values import Record, dig, first, folded, label, mapping, number, objects
from whatifd.traces.records import TraceFile
from whatifd.traces.slices import slice_names
from whatifd.types.manifest import Fingerprints
from whatifd.verdict.outcome import Missing

_PROVIDER_ERROR = 2  # promptfoo's ResultFailureReason.ERROR
# A gate, since a test can begin to fail while its score barely moves, or even rises.
_PASSED = "pass rate"


def is_promptfoo(record: Record) -> bool:
    return any("success" in row and row.keys() & {"testCase", "vars"} for row in _promptfoo_rows(record)[:1])


def is_deepeval(record: Record) -> bool:
    return any(
        "metricsdata" in case or case.keys() >= {"success", "input"} for case in _deepeval_cases(record)[:1]
    )


def _promptfoo_rows(record: Record) -> list[Record]:
    """Those of an output file, of its summary alone, or a line of JSON Lines."""
    inner = record.get("results")
    if isinstance(inner, dict):
        return _promptfoo_rows(inner)
    return objects(inner) if isinstance(inner, list) else [record] if "provider" in record else []


def _deepeval_cases(record: Record) -> list[Record]:
    run = folded(mapping(record.get("testRunData")) or record)
    keys = ("testcases", "conversationaltestcases", "testresults", "cases")
    # The TypeScript library keeps each case under `entry`.
    return [folded(case | mapping(case.get("entry"))) for key in keys for case in objects(run.get(key))]


def _records(path: Path) -> list[Record]:
    return [record for _, record in TraceFile(path, str(path)).records(lambda _: True)]


class _Tests:
    """The runs of each test. Those that ask the same are one cluster, and with the same checks repeats."""

    def __init__(self, path: Path, scale: tuple[float, float], slice_key: str | None) -> None:
        self.path, self.scale, self.key = path, scale, slice_key and slice_key.removeprefix("metadata.")
        self.runs: defaultdict[str, list[Run]] = defaultdict(list)
        self.failed: defaultdict[str, list[bool]] = defaultdict(list)
        self.groups: dict[str, tuple[int, tuple[str, ...]]] = {}
        self._clusters: dict[str, int] = {}

    def scaled(self, score: object) -> float | None:
        grade = to_grade(number(score), self.scale)
        if grade.fault and grade.fault.code == "score_out_of_range":
            raise SourceError(
                f"{self.path}: a score is outside {self.scale[0]:g}..{self.scale[1]:g}. Give the worst and "
                "the best with --range, such as --range 1 5."
            )
        return None if grade.fault else grade.values[""]

    def add(self, asked: object, checks: object, run: Run, metadata: Record, results: list[Record]) -> None:
        self.runs[test := digest(asked, checks)[:12]].append(run)
        self.failed[test].append(any(number(result.get("success")) == 0 for result in results))
        tags = tags_in(first(metadata, "tags", "tag"))
        slices = slice_names(tags, (), self.key, self.key and label(metadata, self.key))
        self.groups[test] = self._clusters.setdefault(digest(asked), len(self._clusters)), slices

    def _case(self, test: str, names: list[str]) -> CaseScores:
        case = case_scores(test, self.runs[test], names)
        pairs = zip(case.scores, self.failed[test], strict=True)
        passed = tuple(score if isinstance(score, Missing) else float(not failed) for score, failed in pairs)
        return replace(case, metrics={**(case.metrics or dict.fromkeys(names, case.scores)), _PASSED: passed})

    def scores(self, name: str, judges: list[str]) -> ScoreSet:
        names = metric_names(self.runs.values())
        cases = [
            replace(self._case(test, names), cluster=cluster, slices=slices)
            for test, (cluster, slices) in self.groups.items()
        ]
        return ScoreSet(
            name=name,
            cases={case.key: case for case in cases},
            fingerprints=Fingerprints(judge=digest(judges) if judges else None),
            weights={**dict.fromkeys(names, 1), _PASSED: 0},
            gates=[_PASSED],
        )


def read_promptfoo(
    path: Path, column: int | None, scale: tuple[float, float], slice_key: str | None
) -> ScoreSet:
    """`column` picks one prompt and provider, from 1, of a file that has several."""
    columns: defaultdict[object, list[Record]] = defaultdict(list)
    for row in (row for record in _records(path) for row in _promptfoo_rows(record)):
        pair = digest(row.get("provider"), dig(row, "prompt", "label"))
        columns[int(index) if (index := number(row.get("promptIdx"))) is not None else pair].append(row)
    # Rows are written as they finish.
    keys = sorted(columns, key=lambda key: key if isinstance(key, int) else 0)
    if (column is None and len(keys) > 1) or not 1 <= (1 if column is None else column) <= len(keys):
        raise SourceError(
            f"{path} has results for {len(keys)} pairs of prompt and provider. Name one by its column, from "
            f"{path}#1 to {path}#{len(keys)}."
        )
    tests = _Tests(path, scale, slice_key)
    for row in columns[keys[(column or 1) - 1]]:
        test = mapping(row.get("testCase"))
        given = mapping(test.get("vars") if "vars" in test else row.get("vars"))
        # promptfoo adds variables of its own, which differ from run to run.
        own = {key: value for key, value in given.items() if not key.startswith("_") and key != "sessionId"}
        checks = test.get("assert"), test.get("threshold")
        tests.add(
            own or [test.get("description"), test.get("metadata")],
            checks,
            _promptfoo_run(row, tests),
            own | mapping(test.get("metadata")),
            [row],
        )
    return tests.scores(f"{path}#{column}" if column else str(path), [])


def _promptfoo_run(row: Record, tests: _Tests) -> Run:
    if row.get("failureReason") == _PROVIDER_ERROR or (row.get("error") and not row.get("gradingResult")):
        return Missing.ERROR
    if (score := tests.scaled(row.get("score"))) is None:
        return Missing.UNKNOWN
    return {"score": score}


def read_deepeval(path: Path, scale: tuple[float, float], slice_key: str | None) -> ScoreSet:
    cases = [case for record in _records(path) for case in _deepeval_cases(record)]
    results = [[folded(metric) for metric in objects(case.get("metricsdata"))] for case in cases]
    every = [metric for metrics in results for metric in metrics]
    reversed_names = {label(metric, "name") for metric in every if _passes_low(metric)}
    checks = [sorted(label(metric, "name") or "" for metric in metrics) for metrics in results]
    are_alike = len({tuple(names) for names in checks if names}) == 1
    tests = _Tests(path, scale, slice_key)
    for case, metrics, names in zip(cases, results, checks, strict=True):
        run = _deepeval_run(metrics, reversed_names, tests)
        if isinstance(run, dict) and not are_alike:
            run = {"score": fmean(run.values())}
        said = [turn.get("content") for turn in objects(case.get("turns")) if turn.get("role") == "user"]
        metadata = {"tags": case.get("tags")} | mapping(first(case, "metadata", "additionalmetadata"))
        asked = first(case, "input", "scenario") or said or case.get("name")
        tests.add(asked, (names, case.get("expectedoutput")), run, metadata, metrics)
    judges = {judge for metric in every if (judge := label(metric, "evaluationmodel"))}
    return tests.scores(str(path), sorted(judges))


def _deepeval_run(metrics: list[Record], reversed_names: set[str | None], tests: _Tests) -> Run:
    run: dict[str, float] = {}
    for metric in metrics:
        if metric.get("error") or (score := tests.scaled(metric.get("score"))) is None:
            return Missing.UNKNOWN
        name = label(metric, "name") or "score"
        run[name] = min(1 - score if name in reversed_names else score, run.get(name, 1))
    return run or Missing.UNKNOWN


def _passes_low(metric: Record) -> bool:
    """Older releases score bias, toxicity and the like so that less is better. What passed shows it."""
    score, threshold, passed = (number(metric.get(key)) for key in ("score", "threshold", "success"))
    if score is None or threshold is None or passed is None or metric.get("error"):
        return False
    # In strict mode the threshold is the best score.
    return (
        bool(metric.get("strictmode")) and threshold == 0
        if score == threshold
        else (score < threshold) == bool(passed)
    )
