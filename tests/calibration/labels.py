"""What labels promise: `python -m tests.calibration.labels` prints the tables of docs/review.md.

It exits 1 if a promise is broken.
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whatifd.review.estimate import Judged
from whatifd.review.findings import HARM, cohort_finding
from whatifd.review.records import CohortLabels, LabelCounts
from whatifd.review.votes import Vote
from whatifd.stats import bounds
from whatifd.types.policy import DecisionPolicy

DATA = Path(__file__).parents[3] / "shared" / "data"
POLICY = DecisionPolicy()
ERROR = 1 - POLICY.confidence
_GROUPS = {"copies": "clusters", "sitting": "sittings"}
_PREFERS = {"1": -1, "2": 1, "": 0}


class Coverage(NamedTuple):
    """The share of runs whose interval held the truth, the mean widths, and the runs with a wider one."""

    held: float
    width: float
    width_alone: float
    wider: int


def llmbar_judges(data):
    """By name, the strongest judge and the weakest: each item's label, and the judge's verdict on it."""
    pairs = defaultdict(list)
    with (data / "judge/llmbar_pairwise.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            verdicts = _PREFERS[row["human_label"]], _PREFERS[row["judge_winner"]]
            pairs[f"{row['judge']}, {row['prompt']}"].append(verdicts)
    judges = {name: np.array(rows, dtype=float) for name, rows in pairs.items()}
    ranked = sorted(judges, key=lambda name: accuracy(judges[name]))
    return {name: judges[name] for name in (ranked[-1], ranked[0])}


def accuracy(items):
    return float(np.mean(items[:, 0] == items[:, 1]))


def oriented(items, net_wins):
    """The items, with the arms of some swapped so that the candidate has about these net wins."""
    wins = np.arange(len(items)) * 0.6180339887 % 1 < (1 + net_wins) / 2
    return items * (np.where(wins, 1, -1) * items[:, 0])[:, None]


def coverage(items, *, pairs, labels, runs, copies=1, seed=0):
    """Each run draws `pairs` of the items, in clusters of `copies` alike, and labels the first few."""
    rng, truth, found = np.random.default_rng(seed), items[:, 0].mean(), []
    for _ in range(runs):
        clusters = rng.permutation(np.arange(pairs) // copies)
        drawn = items[rng.integers(len(items), size=pairs)[clusters]]
        judged = Judged(values=drawn[:, 1], clusters=clusters, weights=np.ones(pairs))
        alone, corrected = judged.by_labels(drawn[:labels, 0], ERROR / 2)
        widths = [each.ci_upper - each.ci_lower for each in (corrected, alone)]
        found.append((corrected.ci_lower <= truth <= corrected.ci_upper, *widths, widths[0] > widths[1]))
    *means, wider = np.mean(found, axis=0).tolist()
    return Coverage(*means, round(wider * runs))


def blocked(*, worse, better, labels, runs, sitting=None, copies=1, seed=0):
    """The shares of runs that end as Don't Ship, and as that or Inconclusive, by the labels alone."""
    rng, found = np.random.default_rng(seed), []
    for _ in range(runs):
        clusters = rng.permutation(np.arange(labels) // copies)
        values = rng.choice([-1, 0, 1], p=[worse, 1 - worse - better, better], size=labels)[clusters]
        votes = [
            Vote(value=value, cohort="", cluster=str(cluster), sitting=str(n // (sitting or labels)))
            for n, (value, cluster) in enumerate(zip(values.tolist(), clusters, strict=True))
        ]
        alone = bounds(values, clusters, level=ERROR / 2)
        cohort = CohortLabels(name="baseline", counts=LabelCounts(), corrected=alone)
        finding = cohort_finding(cohort, votes, [], POLICY, cohorts=1)
        found.append((finding is not None and finding.code == HARM, finding is not None and finding.blocks))
    return tuple(np.mean(found, axis=0).tolist())


def coverage_table(runs):
    print("| Judge | Pairs | Labels | Coverage | Width | Labels alone |\n" + "| --- " * 6 + "|")
    for name, items in llmbar_judges(DATA).items():
        cells = [
            *((f"{pairs}", items, pairs, labels, 1) for pairs in (160, 419) for labels in (40, 100)),
            ("160, net wins -0.6", oriented(items, -0.6), 160, 40, 1),
            ("160, in clusters of 4", items, 160, 40, 4),
        ]
        for title, population, pairs, labels, copies in cells:
            found = coverage(population, pairs=pairs, labels=labels, runs=runs, copies=copies)
            figures = f"{found.held:.1%} | {found.width:.3f} | {found.width_alone:.3f}"
            print(f"| {name} ({accuracy(items):.0%}) | {title} | {labels} | {figures} |", flush=True)
            if found.held < POLICY.confidence or found.wider:
                yield f"{name}, {title} pairs, {labels} labels"


def harm_table(runs):
    print("\n| Worse | Better | Labels | Don't Ship | That or Inconclusive |\n" + "| --- " * 5 + "|")
    cells = [
        *((0.5, 0.5, labels, {}) for labels in (40, 100)),
        (0.15, 0.15, 40, {}),
        (0.5, 0.5, 100, {"copies": 4}),
        (0.5, 0.5, 100, {"sitting": 10}),
        *((worse, better, labels, {}) for worse, better in ((0.25, 0), (0.4, 0.1)) for labels in (40, 100)),
    ]
    for worse, better, labels, how in cells:
        shown, either = blocked(worse=worse, better=better, labels=labels, runs=runs, **how)
        title = f"{labels}" + "".join(f", in {_GROUPS[key]} of {size}" for key, size in how.items())
        print(f"| {worse:.0%} | {better:.0%} | {title} | {shown:.1%} | {either:.1%} |", flush=True)
        # Each sitting's end is another look at the interval, so only Don't Ship keeps its rate over many.
        if worse == better and (shown > ERROR / 2 or (either > ERROR and "sitting" not in how)):
            yield f"{title} labels block a harmless change too often"


if __name__ == "__main__":
    if broken := [*(coverage_table(runs=2000) if DATA.is_dir() else ()), *harm_table(runs=2000)]:
        sys.exit("\n".join(broken))
