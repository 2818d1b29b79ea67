"""The cases that an earlier run has and a later one lacks, which may be the ones that broke."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from whatifd.history.drift import Side
from whatifd.history.records import Repeats
from whatifd.traces.matching import ranks
from whatifd.verdict.outcome import ArmScores, Missing, Outcome


def as_far_as(before: Side, after: Side, *, seed: int, cohorts: Collection[str]) -> Side:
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


def missing_outcomes(before: Side, after: Side, metrics: Sequence[str]) -> list[Outcome]:
    """Each case that `after` lacks, as if it had been run and left unscored."""

    def unscored(control: Repeats) -> ArmScores:
        return ArmScores(recorded=None, control=control, candidate=(Missing.UNKNOWN,))

    return [
        Outcome(
            trace_id=case.trace_id,
            turn=case.turn,
            step=case.step,
            cohort=case.cohort,
            cluster=f"missing:{before.cluster(key)!r}",
            scores=unscored(case.scores),
            weight=before.shares[key],
            metrics={name: unscored(case.repeats(name)) for name in metrics} or None,
        )
        for key, case in before.cases.items()
        if key not in after.cases
    ]
