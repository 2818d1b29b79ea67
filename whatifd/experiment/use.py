"""What an arm's replays cost, and how long they took."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from whatifd.experiment.results import Pair
from whatifd.replay.case import Case, Replay
from whatifd.verdict.outcome import Arm

Figures = Mapping[Hashable, float]


@dataclass(frozen=True, kw_only=True)
class Use:
    """One arm's dollars for each trace and seconds for each turn, where its replays finished.

    `costs` is `None` where a price is unknown.
    """

    costs: Figures | None = field(default_factory=dict)
    seconds: Figures = field(default_factory=dict)


def use_of(pairs: Sequence[Pair], arm: Arm) -> Use:
    """On the baseline's traces, which stand for the traffic."""
    finished = [
        (pair.case, [a.replay for a in getattr(pair, arm) if a.replay and not a.replay.fault])
        for pair in pairs
        if pair.case.cohort == "baseline"
    ]
    every = [replay for _, replays in finished for replay in replays]
    usages = [replay.usage for replay in every if replay.usage]
    is_priced = bool(usages or not every) and all(usage.cost_usd is not None for usage in usages)
    costs = _totals(finished, lambda case: case.trace.trace_id, lambda r: (r.usage and r.usage.cost_usd) or 0)
    seconds = _totals(finished, lambda case: (case.trace.trace_id, case.turn), lambda replay: replay.seconds)
    return Use(costs=costs if is_priced else None, seconds=seconds)


def _totals(
    finished: Sequence[tuple[Case, list[Replay]]],
    group: Callable[[Case], Hashable],
    figure: Callable[[Replay], float],
) -> Figures:
    """A group with a case that never finished is left out, since it would look cheap."""
    totals: defaultdict[Hashable, float] = defaultdict(float)
    for case, replays in finished:
        totals[group(case)] += fmean(map(figure, replays)) if replays else 0
    broken = {group(case) for case, replays in finished if not replays}
    return {key: total for key, total in totals.items() if key not in broken}


def mean_cost(costs: Figures | None, today: Figures | None) -> float | None:
    """For one trace. It is scaled to all of today's traces, since a few may be unusually long or short."""
    if not costs:
        return None
    today = today or {}
    shared = costs.keys() & today.keys()
    if not (before := sum(today[key] for key in shared)):
        return fmean(costs.values())
    return sum(costs[key] for key in shared) / before * fmean(today.values())
