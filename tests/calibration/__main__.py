"""The full calibration: prints the tables of docs/statistics.md, and exits 1 if a promise is broken.

Name tables to run only those: power, harmless, harmful, pipeline, narrow, revisit, probes, compare, fixed,
explain and labels.
"""

import multiprocessing
import sys
from functools import partial
from pathlib import Path

import whatifd.verdict.decide
from tests.calibration import compare, explain, fixed_set, labels, narrow, pipeline, probes, revisit
from tests.calibration.scenarios import ONLY_PASSES, SIMULATED, real_trials
from tests.calibration.simulate import FIXED, HARM, SEQUENTIAL, tally
from whatifd.base.estimate import Estimate
from whatifd.stats import Sample

DATA = Path(__file__).parents[3] / "shared" / "data"
REAL = [real_trials(DATA)] if DATA.is_dir() else []
SCENARIOS = {scenario.name: scenario for scenario in (*REAL, *SIMULATED)}
LEAST_SHIPPED, MOST_TRACES = 0.93, 105


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def header(title, first, schedules):
    print(f"\n{title}\n")
    row(*first, *(f"n = {s[0]}" if len(s) == 1 else f"{s[0]} to {s[-1]}" for s in schedules))
    row(*["---"] * (len(first) + len(schedules)))


def promise_row(drop, name):
    scenario = SCENARIOS[name]
    tallies = {sizes: tally(scenario, sizes, drop, runs=150, most_runs=3000) for sizes in FIXED}
    return tallies | {SEQUENTIAL: tally(scenario, SEQUENTIAL, drop, runs=150, most_runs=1200)}


def promise_table(pool, title, drop):
    header(title, ["scores"], [*FIXED, SEQUENTIAL])
    for name, tallies in zip(SCENARIOS, pool.imap(partial(promise_row, drop), SCENARIOS), strict=True):
        row(name, *(f"{t.wrong / t.runs:.1%}" for t in tallies.values()))
        yield from (f"{title}: {name}, {sizes}" for sizes, t in tallies.items() if t.clearly_broken)


POWER_SCHEDULES = [(40,), (200,), SEQUENTIAL]


def power_row(cell):
    name, drop = cell
    return [tally(SCENARIOS[name], sizes, drop, runs=500 if drop else 1000) for sizes in POWER_SCHEDULES]


def power_table(pool):
    header("Ship / Don't Ship, and mean traces", ["scores", "true drop"], POWER_SCHEDULES)
    cells = [*((s.name, drop) for s in REAL for drop in (0, HARM, 0.3)), (ONLY_PASSES.name, 0)]
    for (name, drop), tallies in zip(cells, pool.imap(power_row, cells), strict=True):
        *fixed, growing = (f"{t.share('ship'):.1%} / {t.share('dont_ship'):.1%}" for t in tallies)
        traces = tallies[-1].traces / tallies[-1].runs
        row(name, f"{drop:g}", *fixed, f"{growing}, {traces:.0f}")
        if any(t.clearly_broken for t in tallies):
            yield f"{name} with a drop of {drop:g}"
        if not drop and tallies[-1].share("ship") < LEAST_SHIPPED:
            yield f"{name}: sequential runs ship under {LEAST_SHIPPED:.0%}"
        if not drop and name != ONLY_PASSES.name and traces > MOST_TRACES:
            yield f"{name}: sequential runs take over {MOST_TRACES} traces"


def skip_what_is_only_shown():
    """A verdict tests its bounds against limits.

    Their values, and the advice on sample size, are only shown.
    """
    Sample.estimate = lambda s, *levels: Estimate(mean=s.mean, ci_lower=s.low, ci_upper=s.high, count=s.count)
    whatifd.verdict.decide.traces_needed = lambda cohort: None


def narrow_table(pool):
    print("\nShip / Don't Ship, with harm to one group or none\n")
    row("scores", "harm", *narrow.SETTINGS)
    row(*["---"] * (2 + len(narrow.SETTINGS)))
    for each, tallies in zip(narrow.ROWS, pool.imap(narrow.tallies, range(len(narrow.ROWS))), strict=True):
        cells = (t and f"{t.share('ship'):.1%} / {t.share('dont_ship'):.1%}" for t in tallies)
        row(each.name, each.harm, *(cell or "" for cell in cells))
        if each.is_promised and any(t.clearly_broken for t in tallies if t):
            yield f"{each.name}, harm to {each.harm}"


def on_real_requests(table):
    if REAL:
        skip_what_is_only_shown()
        yield from table(DATA)


def pipeline_table():
    skip_what_is_only_shown()
    yield from pipeline.table(REAL)


def labels_tables():
    print("\nLabels\n")
    if REAL:
        yield from labels.coverage_table(runs=2000)
    yield from labels.harm_table(runs=2000)


def main():
    with multiprocessing.Pool(initializer=skip_what_is_only_shown) as pool:
        tables = {
            "labels": labels_tables(),  # First, since it reads bounds that later tables skip.
            "power": power_table(pool),
            "harmless": promise_table(pool, "Don't Ship, for a change that does nothing", 0),
            "harmful": promise_table(pool, f"Ship, for a change that lowers the mean by {HARM}", HARM),
            "pipeline": pipeline_table(),
            "narrow": narrow_table(pool),
            "revisit": revisit.table(pool, DATA),
            "probes": on_real_requests(probes.table),
            "compare": compare.table(DATA),
            "fixed": fixed_set.table(),
            "explain": on_real_requests(explain.table),
        }
        if not tables.keys() >= set(sys.argv[1:]):
            sys.exit(__doc__)
        names = sorted(sys.argv[1:] or tables, key=list(tables).index)
        broken = [fault for name in names for fault in tables[name]]
    if not REAL:
        print("\nThe real trials are not beside the checkout, so only simulated scores were checked.")
    sys.exit("\n".join(f"BROKEN {fault}" for fault in broken) or 0)


if __name__ == "__main__":
    main()
