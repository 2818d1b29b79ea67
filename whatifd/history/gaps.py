"""The cases that an earlier run has and a later one lacks, which may be the ones that broke."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from whatifd.history.drift import ScoreSet
from whatifd.history.records import CaseScores
from whatifd.traces.matching import ranks
from whatifd.verdict.outcome import ArmScores, CaseKey, Missing, Outcome


def as_far_as(before: ScoreSet, after: ScoreSet, *, seed: int, cohorts: Collection[str]) -> ScoreSet:
    """`before` without the traces that `after` stopped short of, in these cohorts' seeded order."""
    ids = list({key[0] for side in (before, after) for key in side.cases})
    rank = dict(zip(ids, ranks(ids, seed), strict=True))
    last = {
        cohort: max((rank[c.trace_id] for c in after.cases.values() if c.cohort == cohort), default=None)
        for cohort in cohorts
    }
    cases = {
        key: case
        for key, case in before.cases.items()
        if key in after.cases or (end := last.get(case.cohort)) is None or rank[case.trace_id] <= end
    }
    if len(cases) == len(before.cases):
        return before
    # These two covered all of its cases.
    fingerprints = before.fingerprints.model_copy(update={"cases": None, "data": None})
    return replace(before, cases=cases, fingerprints=fingerprints)


def paired_outcome(
    key: CaseKey,
    control: CaseScores | None,
    candidate: CaseScores | None,
    source: ScoreSet,
    metrics: Sequence[str],
) -> Outcome:
    """One case's scores in two runs, with its cluster and weight in `source`. `None` counts as unscored."""

    def arms(metric: str | None) -> ArmScores:
        old, new = (case.repeats(metric) if case else (Missing.UNKNOWN,) for case in (control, candidate))
        return ArmScores(recorded=None, control=old, candidate=new)

    return Outcome(
        trace_id=key[0],
        turn=key[1],
        step=key[2],
        cohort=source.cases[key].cohort,
        cluster=repr(source.cluster(key)) if candidate else f"missing:{source.cluster(key)!r}",
        scores=arms(None),
        weight=source.shares[key],
        metrics={name: arms(name) for name in metrics} or None,
    )


def missing_outcomes(before: ScoreSet, after: ScoreSet, metrics: Sequence[str]) -> list[Outcome]:
    """Each case that `after` lacks, as if it had been run and left unscored."""
    lacking = (key for key in before.cases if key not in after.cases)
    return [paired_outcome(key, before.cases[key], None, before, metrics) for key in lacking]
