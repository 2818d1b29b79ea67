"""A case's scores, from runs that each have a value for several metrics of equal weight."""

from collections.abc import Iterable
from statistics import fmean

from whatifd.history.records import CaseScores
from whatifd.verdict.outcome import Missing

Run = dict[str, float] | Missing


def metric_names(cases: Iterable[list[Run]]) -> list[str]:
    return sorted({name for runs in cases for run in runs if isinstance(run, dict) for name in run})


def case_scores(item: str, runs: list[Run], names: list[str]) -> CaseScores:
    """A run that lacks one of `names` has no overall score."""

    def suite(run: dict[str, float]) -> float | Missing:
        return fmean(run.values()) if len(run) == len(names) else Missing.UNKNOWN

    metrics = {
        name: tuple(run if isinstance(run, Missing) else run.get(name, Missing.UNKNOWN) for run in runs)
        for name in names
    }
    scores = tuple(run if isinstance(run, Missing) else suite(run) for run in runs)
    return CaseScores(trace_id=item, scores=scores, metrics=metrics if len(names) > 1 else None)
