"""About how many replays the probes will take, worked out from the sample alone."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from whatifd.experiment.arms import Arms
from whatifd.experiment.probes.change import plan_for
from whatifd.experiment.probes.seeds import slice_seeds
from whatifd.experiment.results import Pair
from whatifd.traces.turns import replayable_turns
from whatifd.verdict.probes import BATCHES, MOST_REPEATS
from whatifd.verdict.slices import slices_of


class ProbeWork(NamedTuple):
    """`screened` turns need the candidate.

    A probe that is followed to its end adds `followed` in both arms.
    """

    screened: int
    followed: int


def expected_work(arms: Arms, sample: Sequence[Pair], matched: int | None) -> ProbeWork:
    """`sample` is the baseline's, and `matched` counts the traces that its filter matches."""
    turns = {pair.key[:2]: pair.case for pair in sample}
    traces, policy = {case.trace.trace_id: case.trace for case in turns.values()}, arms.config.decision
    seen = Counter(
        name
        for case in turns.values()
        for name in slices_of(case.trace, policy, [c.name for c in case.recorded_calls])
    )
    # About as many slices are unseen as were seen once (Good, 1953).
    unseen = {f"unseen {name}": len(turns) for name, count in seen.items() if count == 1}
    slices = slice_seeds(dict.fromkeys(seen, len(turns)) | unseen, len(turns), seen, skip=())
    plan = plan_for(arms, sample)
    screened = sum(max(seed.quota - seen[seed.slice or ""], 0) for seed in (*plan.seeds, *slices))
    screened += plan.sweep(sampled=len(turns), screened=screened).quota
    if matched is None:
        return ProbeWork(screened, sum(BATCHES) + MOST_REPEATS)
    is_one = arms.config.source.turns == "last" or arms.config.target.fork == "conversation"
    own = sum(1 if is_one else len(replayable_turns(trace)) for trace in traces.values())
    spare = max(own * matched // max(len(traces), 1) - len(turns), 0)
    return ProbeWork(min(screened, spare), min(sum(BATCHES), max(spare - screened, 0)) + MOST_REPEATS)
