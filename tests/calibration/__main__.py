"""The full calibration: prints the tables of docs/statistics.md, and exits 1 if a promise is broken.

Name tables (power, harmless, harmful) to run only those.
"""

import sys
from pathlib import Path

from tests.calibration.scenarios import SIMULATED, real_trials
from tests.calibration.simulate import FIXED, HARM, SEQUENTIAL, tally
from whatifd.stats import Sample

DATA = Path(__file__).parents[3] / "shared" / "data"
LEAST_SHIPPED, MOST_TRACES = 0.93, 90


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def header(title, first, schedules):
    print(f"\n{title}\n")
    row(first, *(f"n = {s[0]}" if len(s) == 1 else f"{s[0]} to {s[-1]}" for s in schedules))
    row(*["---"] * (1 + len(schedules)))


def promise_table(title, scenarios, drop):
    header(title, "scores", [*FIXED, SEQUENTIAL])
    for scenario in scenarios:
        tallies = {sizes: tally(scenario, sizes, drop, runs=400, most_runs=4000) for sizes in FIXED}
        tallies[SEQUENTIAL] = tally(scenario, SEQUENTIAL, drop, runs=300, most_runs=1500)
        row(scenario.name, *(f"{t.wrong / t.runs:.1%}" for t in tallies.values()))
        yield from (f"{title}: {scenario.name}, {sizes}" for sizes, t in tallies.items() if t.clearly_broken)


def power_table(scenario):
    schedules = [(40,), (200,), SEQUENTIAL]
    header("Ship / Don't Ship on the real trials, and mean traces", "true drop", schedules)
    for drop in (0, HARM, 0.3):
        tallies = [tally(scenario, sizes, drop, runs=1000 if drop else 2000) for sizes in schedules]
        *fixed, growing = (f"{t.share('ship'):.1%} / {t.share('dont_ship'):.1%}" for t in tallies)
        traces = tallies[-1].traces / tallies[-1].runs
        row(f"{drop:g}", *fixed, f"{growing}, {traces:.0f}")
        if any(t.clearly_broken for t in tallies):
            yield f"the real trials with a drop of {drop:g}"
        if not drop and (tallies[-1].share("ship") < LEAST_SHIPPED or traces > MOST_TRACES):
            yield f"sequential runs ship under {LEAST_SHIPPED:.0%} or take over {MOST_TRACES} traces"


def remember_bounds():
    """Discrete scores give the same few samples over and over, so work out each one's bound once."""
    compute, known = Sample.lower, {}

    def lower(sample, level):
        if len(sample.counts) > 12:
            return compute(sample, level)
        key = (level, sample.low, *(part.tobytes() for part in (sample.totals, sample.sizes, sample.counts)))
        if key not in known:
            known[key] = compute(sample, level)
        return known[key]

    Sample.lower = lower


def main():
    remember_bounds()
    real = [real_trials(DATA)] if DATA.is_dir() else []
    tables = {
        "power": (fault for scenario in real for fault in power_table(scenario)),
        "harmless": promise_table("Don't Ship, for a change that does nothing", [*real, *SIMULATED], 0),
        "harmful": promise_table(
            f"Ship, for a change that lowers the mean by {HARM}", [*real, *SIMULATED], HARM
        ),
    }
    broken = [fault for name in sys.argv[1:] or tables for fault in tables[name]]
    if not real:
        print("\nThe real trials are not beside the checkout, so only simulated scores were checked.")
    sys.exit("\n".join(f"BROKEN {fault}" for fault in broken) or 0)


if __name__ == "__main__":
    main()
