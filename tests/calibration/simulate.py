"""Counting the verdicts that the real `decide` gives on a scenario."""

import zlib
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

from whatifd.decision import CohortPlan, Facts, decide
from whatifd.stats import look_sizes

PROMISE = 0.05
HARM = 0.15
FIXED = [(10,), (20,), (40,), (150,), (350,)]
SEQUENTIAL = look_sizes(20, 320)


@dataclass(frozen=True)
class Tally:
    drop: float
    verdicts: Counter
    traces: int

    @property
    def runs(self):
        return self.verdicts.total()

    @property
    def wrong(self):
        return self.verdicts["ship" if self.drop else "dont_ship"]

    @property
    def clearly_kept(self):
        return bdtr(self.wrong, self.runs, PROMISE) < 0.005

    @property
    def clearly_broken(self):
        return self.wrong > 0 and 1 - bdtr(self.wrong - 1, self.runs, PROMISE) < 0.005

    def share(self, verdict):
        return self.verdicts[verdict] / self.runs


def run_once(outcomes, sizes, **facts):
    """The last decision of a run that grows as `decide` asks."""
    earlier = []
    for look, size in enumerate(sizes):
        plan = CohortPlan(sizes, look, earlier)
        decision = decide(outcomes[:size], Facts(plans={"baseline": plan}, **facts))
        earlier = decision.cohort_results[0].looks
        if not decision.undecided:
            break
    return decision


def tally(scenario, sizes, drop, *, runs, most_runs=0):
    """At least `runs` runs, and up to `most_runs` while it is unclear whether the promise holds."""
    rng = np.random.default_rng(zlib.crc32(repr((scenario.name, sizes, drop)).encode()))
    result = Tally(drop, Counter(), 0)
    while not result.runs or (result.runs < most_runs and not (result.clearly_kept or result.clearly_broken)):
        decisions = [
            run_once(scenario.draw(rng, sizes[-1], drop), sizes, **scenario.facts) for _ in range(runs)
        ]
        verdicts = result.verdicts + Counter(decision.verdict_state for decision in decisions)
        result = Tally(drop, verdicts, result.traces + sum(d.cohort_results[0].selected for d in decisions))
    return result
