"""The full fault suite: `python -m tests.faults`. Exits 1 if any check fails."""

import argparse
import os
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.faults.checks import CHECKS
from tests.faults.scenario import FAULTS, KINDS, draw
from tests.faults.trial import run_trial

_ENDINGS = ("ship", "dont_ship", "inconclusive", "stopped")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--runs", type=int, default=500, help="how many seeds to run")
    parser.add_argument("--first", type=int, default=0, help="the first of those seeds")
    parser.add_argument("--seed", type=int, help="run only this seed, and print its commands' output")
    parser.add_argument("--jobs", type=int, default=3 * (os.cpu_count() or 1), help="runs at once")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.runs) if options.seed is None else [options.seed]
    scenarios, started, runs = list(map(draw, seeds)), time.monotonic(), []
    with ThreadPoolExecutor(options.jobs) as threads:
        for scenario, result in zip(scenarios, threads.map(run_trial, scenarios), strict=True):
            runs.append((scenario, result))
            if options.seed is not None:
                print(f"{scenario}\n\n{result.transcript}")
            for check, seen in dict(result.breaches).items():
                print(f"FAILED {check}, --seed {scenario.seed} ({scenario})\n{seen[-700:]}\n", flush=True)
            if len(runs) % 50 == 0:
                print(f"{len(runs)} runs in {time.monotonic() - started:.0f} s", flush=True)
    print(*_tables(runs), sep="\n")
    return int(any(result.breaches for _, result in runs))


def _tables(runs):
    yield from _head("Fault", "Runs", "Took effect", *KINDS)
    for fault in FAULTS:
        struck = [scenario for scenario, result in runs if fault in result.struck]
        kinds = Counter(kind for scenario in struck for kind in scenario.kinds)
        drawn = sum(fault in scenario.faults for scenario, _ in runs)
        yield _row(fault, drawn, len(struck), *(kinds[kind] for kind in KINDS))
    yield from _head("Change", "When", "Ship", "Don't Ship", "Inconclusive", "Stopped")
    for name in ("harmful", "harmless", "one of each, compared"):
        for when, attribute in (("under faults", "first"), ("after `--resume`", "last")):
            ends = Counter(getattr(r, attribute) for s, r in runs if _change(s) == name)
            yield _row(name, when, *(ends[ending] for ending in _ENDINGS))
    yield from _head("Check", "Runs that failed it")
    for check in CHECKS:
        yield _row(check, sum(check in dict(result.breaches) for _, result in runs))


def _change(scenario):
    if not scenario.harm:
        return "harmless"
    return "one of each, compared" if scenario.should_ship else "harmful"


def _head(*names):
    return "", _row(*names), "|---" * len(names) + "|"


def _row(*cells):
    return f"| {' | '.join(map(str, cells))} |"


if __name__ == "__main__":
    sys.exit(main())
