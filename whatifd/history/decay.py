"""Slow decay: drops that each pass, and add up."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from statistics import NormalDist

from whatifd.base.estimate import TOLERANCE
from whatifd.config.history import HistoryConfig
from whatifd.history.drift import ScoreSet, changes_between, graded
from whatifd.history.records import Decay, RunSummary

RUNS_PER_BUDGET = 20
"""Any this many runs of an unchanged agent share one error budget."""

_CASE_SETS = 6
_SIGN_TO_NORMAL = 3.18


def fell(deltas: Iterable[tuple[Hashable, float]], level: float) -> bool:
    """Whether paired deltas, each with its cluster, are lower than two runs of one agent would give.

    Between such runs each cluster's total is as likely to have either sign. The tail of a sum with random
    signs is at most 3.18 times the normal's (Bentkus and Dzindzalieta, 2015), at any sample size. This
    needs far fewer cases than an interval on the mean, which must allow for rare large gains.
    """
    totals: defaultdict[Hashable, float] = defaultdict(float)
    for cluster, delta in deltas:
        totals[cluster] += delta
    norm = math.hypot(*totals.values())
    return norm > TOLERANCE and sum(totals.values()) / norm < NormalDist().inv_cdf(level / _SIGN_TO_NORMAL)


def contenders(baselines: Sequence[RunSummary]) -> list[RunSummary]:
    """The best run on each set of cases, since means over different cases cannot be ranked."""
    best: dict[str | None, RunSummary] = {}
    for run in sorted(baselines, key=lambda run: run.score or 0):
        best[run.fingerprints.cases] = run
    highest = sorted(best.values(), key=lambda run: run.score or 0)[-_CASE_SETS:]
    latest = sorted(best.values(), key=lambda run: run.started_at)[-_CASE_SETS:]
    return list({run.run_id: run for run in (*highest, *latest)}.values())


def decay_of(
    earlier: Iterable[ScoreSet], now: ScoreSet, config: HistoryConfig, *, comparisons: int, error: float
) -> Decay | None:
    """The run against the one of `earlier` that it is furthest below.

    The best of many runs is lucky, so the error is split over all `comparisons` that could have been made.
    """
    new = now.means()
    found = []
    for side in earlier:
        old = side.means()
        if not (shared := [key for key in new if key in old]):
            continue
        start, end = side.score(among=shared), now.score(among=shared)
        relative, status = graded(start, end, config)
        moves = now.by_trace({key: new[key] - old[key] for key in shared})
        deltas = ((now.cluster(key), move) for key, move in moves.items())
        found.append(
            Decay(
                best_run_id=side.name,
                before=start,
                after=end,
                relative=relative,
                status=status,
                count=len(shared),
                comparisons=comparisons,
                flagged=status != "clean" and fell(deltas, error / RUNS_PER_BUDGET / comparisons),
                changes=changes_between(side, now),
            )
        )
    return max(found, key=lambda decay: (decay.flagged, -(decay.relative or 0)), default=None)
