"""Simulated agents. Each draws `n` baseline traces, under a change that lowers the true mean by `drop`."""

import csv
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import permutations

import numpy as np

from whatifd.decision import MetricSpec
from whatifd.types.outcome import ArmScores, Missing, Outcome

CRASH = -1.0


@dataclass(frozen=True)
class Scenario:
    name: str
    draw: object
    facts: dict = field(default_factory=dict)


def arms(recorded, control, candidate):
    def repeats(scores):
        rows = np.asarray(scores, dtype=float).reshape(len(scores), -1).tolist()
        return [tuple(Missing.ERROR if score == CRASH else score for score in row) for row in rows]

    recorded = [None] * len(control) if recorded is None else np.asarray(recorded, dtype=float).tolist()
    rows = zip(recorded, repeats(control), repeats(candidate), strict=True)
    return [ArmScores(recorded=r, control=c, candidate=k) for r, c, k in rows]


def outcomes(scores, clusters=None, metrics=None):
    return [
        Outcome(
            trace_id=str(i),
            cohort="baseline",
            cluster=str(i if clusters is None else clusters[i]),
            scores=each,
            metrics=metrics and {name: rows[i] for name, rows in metrics.items()},
        )
        for i, each in enumerate(scores)
    ]


def passing(rng, n, rate):
    return (rng.random(n) < rate).astype(float)


def crashing(rng, scores, rate):
    return np.where(rng.random(len(scores)) < rate, CRASH, scores)


def deterministic(rng, n, drop):
    return outcomes(arms(np.ones(n), np.ones(n), passing(rng, n, 1 - drop)))


def coin(rng, n, drop):
    return outcomes(arms(np.ones(n), passing(rng, n, 0.6), passing(rng, n, 0.6 - drop)))


def opposed(rng, n, drop):
    """Every delta is -1 or 1, which is the most variance that there can be."""
    candidate = passing(rng, n, (1 - drop) / 2)
    return outcomes(arms(None, 1 - candidate, candidate))


def likert(rng, n, drop):
    recorded, control, candidate = np.clip(rng.integers(2, 5, n) + rng.integers(-1, 2, (3, n)), 1, 4) / 4
    return outcomes(arms(recorded, control, candidate - passing(rng, n, 4 * drop) / 4))


def continuous(rng, n, drop):
    quality = rng.uniform(0.5, 0.9, n)
    recorded, control, candidate = rng.beta(3 * quality, 3 * (1 - quality), (3, n))
    return outcomes(arms(recorded, control, candidate * (1 - drop / 0.7)))


def continuous_unrecorded(rng, n, drop):
    control, candidate = rng.beta(0.7, 0.3, (2, n))
    return outcomes(arms(None, control, candidate * (1 - drop / 0.7)))


def jittery(rng, n, drop):
    """The judge's noise is well above epsilon, and the cohort was picked for scoring high."""
    control, candidate = rng.uniform(0.6, 1, (2, n))
    return outcomes(arms(rng.uniform(0.8, 1, n), control, candidate - drop))


def flips_and_jitter(rng, n, drop):
    """The mean and the share that got worse are moved by different noise, so either can raise an alarm."""
    control, candidate = 0.8 * passing(rng, (2, n), np.array([[0.8], [0.8 - drop / 0.8]])) + rng.uniform(
        0, 0.2, (2, n)
    )
    return outcomes(arms(None, control, candidate))


def rare_catastrophe(rng, n, drop):
    """A harmful change makes most answers a little better, and a few worthless."""
    usual = 0.98 if drop else 0.95
    candidate = usual * passing(rng, n, (0.95 * 0.98 - drop) / usual)
    return outcomes(arms(np.full(n, 0.95), 0.95 * passing(rng, n, 0.98), candidate))


def unequal_clusters(rng, n, drop):
    """A session's traces pass or fail together, and a long session is likelier to be harmed."""
    lengths, shares = np.array([1, 2, 4, 10]), np.array([0.55, 0.25, 0.15, 0.05])
    sizes = rng.choice(lengths, n, p=shares)
    risk = drop * sizes**0.5 * (shares @ lengths) / (shares @ lengths**1.5)
    clusters = np.repeat(np.arange(n), sizes)[:n]
    control, candidate = passing(rng, n, 0.9), passing(rng, n, 0.9 - risk)
    return outcomes(arms(np.ones(n), control[clusters], candidate[clusters]), clusters)


def crashes(control_rate, candidate_rate):
    def draw(rng, n, drop):
        control = crashing(rng, passing(rng, n, 0.75), control_rate)
        candidate = crashing(rng, passing(rng, n, 0.75 - drop), candidate_rate)
        return outcomes(arms(np.ones(n), control, candidate))

    return draw


def harm_by_crashing(rng, n, drop):
    ones = np.ones(n)
    return outcomes(arms(ones, crashing(rng, ones, 0.15), crashing(rng, ones, 0.15 + drop)))


def three_repeats(rng, n, drop):
    rate = rng.uniform(0.5, 1, (n, 1))
    kept = passing(rng, (n, 1), 1 - drop / 0.75)
    return outcomes(arms(np.ones(n), passing(rng, (n, 3), rate), passing(rng, (n, 3), rate * kept)))


def two_gates(rng, n, drop):
    """Only one of the gates is harmed, so the suite score falls by half as much."""
    control = passing(rng, (2, n), 0.8)
    candidate = passing(rng, (2, n), np.array([[0.8 - drop], [0.8]]))
    metrics = {name: arms(np.ones(n), control[i], candidate[i]) for i, name in enumerate("ab")}
    return outcomes(arms(np.ones(n), control.mean(axis=0), candidate.mean(axis=0)), metrics=metrics)


def real_trials(data):
    """Three of a task's four real runs stand for the arms, among the recordings that passed."""
    trials = defaultdict(list)
    with (data / "scores" / "tau1_airline_gpt-4o_4trials.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            trials[row["item_id"]].append(float(row["score"]))
    triples = np.array([runs for task in trials.values() for runs in permutations(task, 3) if runs[0] == 1])

    def draw(rng, n, drop):
        recorded, control, candidate = triples[rng.integers(len(triples), size=n)].T
        return outcomes(arms(recorded, control, candidate * passing(rng, n, 1 - drop / triples[:, 2].mean())))

    return Scenario("real GPT-4o trials", draw)


SIMULATED = [
    Scenario("binary, deterministic", deterministic),
    Scenario("binary, random", coin),
    Scenario("binary, arms always differ", opposed),
    Scenario("Likert", likert),
    Scenario("continuous", continuous),
    Scenario("continuous, no recording", continuous_unrecorded),
    Scenario("jittery", jittery),
    Scenario("flips and jitter, no recording", flips_and_jitter),
    Scenario("rare catastrophe", rare_catastrophe),
    Scenario("unequal clusters", unequal_clusters),
    Scenario("15% crashes in both arms", crashes(0.15, 0.15)),
    Scenario("20% crashes in the control", crashes(0.2, 0)),
    Scenario("harm by crashing", harm_by_crashing),
    Scenario("three repeats", three_repeats),
    Scenario("two gates", two_gates, {"metrics": [MetricSpec(name, gate=True) for name in "ab"]}),
]
