"""`run_pipeline` itself, where the control falls below its recordings by chance or for good."""

import zlib
from collections import Counter

import numpy as np

from tests.calibration.scenarios import ONLY_PASSES, SIMULATED, Scenario, partly_broken_control
from tests.calibration.simulate import HARM, Tally
from whatifd import Scores, Trace, run_pipeline

SIZES = (40, 200)
_NAMED = {scenario.name: scenario for scenario in SIMULATED}
ROWS = [
    *((Scenario(f"{1 - rate:.0%} fail", partly_broken_control(rate)), 0) for rate in (0.95, 0.8)),
    (ONLY_PASSES, 0),
    *(
        (Scenario(f"both arms broken there, {1 - rate:.0%} fail", partly_broken_control(rate)), HARM)
        for rate in (0.95, 0.8, 0.6)
    ),
    (_NAMED["the same, and some cases are hard"], HARM),
    (_NAMED["control alone broken on 40%"], HARM),
]
LARGE, LARGE_ROWS = 2000, [(ONLY_PASSES, 0), (_NAMED["the same, and some cases are hard"], HARM)]


def run_once(outcomes, *, replays):
    """The verdict, and the calls that it took. Without `replays`, each call gives the same stored scores."""
    calls = Counter()

    def score(trace):
        scores = outcomes[int(trace.trace_id)].scores
        control = (*scores.control, *scores.control_again)[calls[trace.trace_id] if replays else 0]
        calls[trace.trace_id] += 1
        return Scores(recorded=scores.recorded, control=control, candidate=scores.candidate[0])

    traces = [Trace(trace_id=outcome.trace_id, input=outcome.trace_id) for outcome in outcomes]
    return run_pipeline(traces, score).verdict_state, calls.total()


def tally(scenario, drop, size, *, replays, runs=200):
    rng = np.random.default_rng(zlib.crc32(repr((scenario.name, drop, size)).encode()))
    results = [run_once(scenario.draw(rng, size, drop), replays=replays) for _ in range(runs)]
    return Tally(drop, Counter(verdict for verdict, _ in results), sum(calls for _, calls in results))


def table(real):
    print("\nShip in run_pipeline, and calls for each trace\n")
    columns = [f"{kind}, n = {size}" for kind in ("replays", "stored") for size in SIZES]
    print("| scores | true drop |", " | ".join(columns), "|\n|" + " --- |" * 6)
    for scenario, drop in [*((each, 0) for each in real), *ROWS]:
        tallies = [tally(scenario, drop, n, replays=replays) for replays in (True, False) for n in SIZES]
        cells = (
            f"{t.share('ship'):.1%}, {t.traces / t.runs / size:.1f}"
            for t, size in zip(tallies, SIZES * 2, strict=True)
        )
        print(f"| {scenario.name} | {drop:g} |", " | ".join(cells), "|", flush=True)
        if any(t.clearly_broken for t in tallies):
            yield f"run_pipeline: {scenario.name}"
    print(f"\nWith replays at n = {LARGE:,}, where only a part of the fallen cases is rechecked\n")
    for scenario, drop in LARGE_ROWS:
        result = tally(scenario, drop, LARGE, replays=True, runs=100)
        print(f"{scenario.name}, drop {drop:g}: {result.share('ship'):.1%}", flush=True)
        if result.clearly_broken:
            yield f"run_pipeline: {scenario.name}, n = {LARGE}"
