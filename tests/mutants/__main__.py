"""The whole mutant suite: `python -m tests.mutants`. Exits 1 if the gate fails it."""

import argparse
import os
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from functools import partial
from random import Random

from tests.mutants.setups import SCORERS, SETUPS
from tests.mutants.trial import failures, try_setup
from tests.slips.project import DONT_SHIP, INCONCLUSIVE, SHIP


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.mutants", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="*", help="only these set-ups, such as 'exec/*/warm/*'")
    parser.add_argument("--seed", type=int, default=0, help="draws the traffic, scorers, mutants and signals")
    parser.add_argument("--sample", type=int, help="only so many set-ups, drawn by the seed")
    parser.add_argument("--scorer", choices=SCORERS, help="this scorer in every set-up")
    parser.add_argument("--jobs", type=int, default=2 * (os.cpu_count() or 1), help="set-ups at once")
    options = parser.parse_args()
    setups = [setup for name, setup in SETUPS.items() if fnmatch(name, options.pattern)]
    if not setups:
        parser.error(f"no set-up matches. They are: {', '.join(SETUPS)}")
    setups = Random(options.seed).sample(setups, min(options.sample or len(setups), len(setups)))
    started, outcomes = time.monotonic(), []
    with ThreadPoolExecutor(options.jobs) as threads:
        for batch in threads.map(partial(try_setup, seed=options.seed, scorer=options.scorer), setups):
            outcomes += batch
            codes = " ".join(str(outcome.code) for outcome in batch[1:])
            print(f"{batch[0]} exits {batch[0].code}, the mutants {codes}", flush=True)
            for outcome in batch:
                if outcome.failure or not (outcome.mutant or outcome.code == SHIP):
                    print(f"\n{outcome}\n{outcome.output}", flush=True)
    print(*_table(outcomes), sep="\n")
    print(f"\n{len(setups)} set-ups in {time.monotonic() - started:.0f} s, with seed {options.seed}")
    for failure in (failed := failures(outcomes)):
        print(f"FAILED {failure}")
    return int(bool(failed))


def _table(outcomes):
    rows = defaultdict(Counter)
    for outcome in outcomes:
        rows[outcome.mutant.harm if outcome.mutant else "harmless twin"][outcome.code] += 1
    yield "\n| Change | Runs | Ship | Don't Ship | Inconclusive |\n|---|---|---|---|---|"
    for name, codes in rows.items():
        yield f"| {name} | {codes.total()} | {codes[SHIP]} | {codes[DONT_SHIP]} | {codes[INCONCLUSIVE]} |"


if __name__ == "__main__":
    sys.exit(main())
