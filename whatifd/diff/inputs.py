"""From a run id or a file to one side of a comparison."""

import re
from dataclasses import replace
from pathlib import Path

from whatifd.base.stored import read_stored
from whatifd.diff.eval_results import is_deepeval, is_promptfoo, read_deepeval, read_promptfoo
from whatifd.diff.tables import read_score_table
from whatifd.errors import WhatifdError
from whatifd.history.drift import ScoreSet
from whatifd.history.lineage import find_run
from whatifd.history.records import CaseScores, Repeats, RunRecord
from whatifd.history.store import RunStore
from whatifd.report.result import BaseReport
from whatifd.report.wording import failures_by_case
from whatifd.traces.cells import rows_of
from whatifd.traces.formats.inspect_logs import is_inspect
from whatifd.verdict.outcome import CaseKey, Missing


def read_side(
    name: str, store: RunStore, scale: tuple[float, float], slice_key: str | None = None
) -> ScoreSet:
    """A file is known by its content. `scale` is the worst and best score in another tool's file."""
    path, column = Path(name), None
    if not path.is_file() and (numbered := re.fullmatch(r"(.+)#([0-9]{1,6})", name)):
        path, column = Path(numbered[1]), int(numbered[2])
    if not path.is_file():
        if run := find_run(store.runs, name):
            return ScoreSet.of(store.load(run))
        raise WhatifdError(
            f"{name} is neither a file nor a run in {store.folder}. List the runs with whatifd runs, and "
            "name their config with --config."
        )
    is_zipped_log = path.suffix.lower() == ".eval"
    first = {} if is_zipped_log else next((row.record for row in rows_of(path, ("item_id", "score"))), {})
    if is_promptfoo(first):
        return read_promptfoo(path, column, scale, slice_key)
    if column is not None:
        raise WhatifdError(f"Only promptfoo's results have columns. Leave #{column} out of {name}.")
    if is_deepeval(first):
        return read_deepeval(path, scale, slice_key)
    if is_zipped_log or is_inspect(first):
        from whatifd.diff.inspect_logs import read_inspect_scores

        return read_inspect_scores(path, scale, slice_key)
    if "verdict_state" not in first:
        return read_score_table(path, scale, slice_key)
    if "cases" in first:
        return ScoreSet.of(read_stored(path, RunRecord))
    report = BaseReport.load(path)
    # A record has each repeat, whatever the profile, and says whether the run was stopped.
    recorded = next((run for run in store.runs if run.run_id == report.runtime.run_id), None)
    if recorded and recorded.complete:
        return ScoreSet.of(store.load(recorded))
    return replace(_from_report(report, path), complete=recorded is None)


def _from_report(report: BaseReport, path: Path) -> ScoreSet:
    if all(trace.candidate is None for trace in report.traces) and not report.failures:
        raise WhatifdError(
            f"{path} holds no scores for its cases, as under the minimal profile or with bare deltas. "
            "Name the run's record in .whatifd/runs."
        )
    failures = failures_by_case(report)
    count = report.methodology.control.repeats

    def repeats(mean: float | None, key: CaseKey) -> Repeats:
        gaps = [Missing(failure.kind) for failure in failures.get(key, ()) if failure.arm == "candidate"]
        if mean is None:
            return tuple(gaps) or (Missing.UNKNOWN,)
        return (*[mean] * max(1, count - len(gaps)), *gaps[: count - 1])

    cases = {
        trace.case: CaseScores(
            trace_id=trace.trace_id,
            turn=trace.turn,
            step=trace.step,
            cohort=trace.cohort,
            cluster=trace.cluster,
            slices=trace.slices,
            scores=repeats(trace.candidate, trace.case),
            metrics={
                name: repeats(scores.candidate, trace.case) for name, scores in (trace.metrics or {}).items()
            },
        )
        for trace in report.traces
    }
    metrics = [metric for cohort in report.cohort_results for metric in cohort.metrics]
    several = len({metric.name for metric in metrics}) > 1
    return ScoreSet(
        name=str(path),
        cases=cases,
        fingerprints=report.runtime.fingerprints,
        weights={metric.name: metric.weight for metric in metrics if several},
        gates=[metric.name for metric in metrics if metric.gate],
        judge_model=report.methodology.judge.model if report.methodology.judge else None,
    )
