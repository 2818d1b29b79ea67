"""Simulated agents. Each draws `n` baseline traces, under a change that lowers the true mean by `drop`.

Each arm has seven spare replays of each case, which the verdict sees only if it asks for rechecks.
"""

import csv
from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import permutations

import numpy as np

from whatifd.verdict.facts import MetricSpec
from whatifd.verdict.outcome import ArmScores, Causes, Missing, Outcome

CRASH, MISS, LOST = -1.0, -2.0, -3.0
_GAPS = {CRASH: Missing.ERROR, MISS: Missing.UNKNOWN, LOST: Missing.UNKNOWN}
SPARE = 7
EACH = 1 + SPARE
FIRST_ONLY = np.arange(EACH) == 0


@dataclass(frozen=True)
class Scenario:
    """With `is_sound`, the scores show the drop.

    Without, something hides it, and Ship must still be withheld.
    """

    name: str
    draw: object
    facts: dict = field(default_factory=dict)
    is_sound: bool = True


def arms(recorded, control, candidate):
    """An arm has a row for each case, whose last seven scores are spare.

    A lone score stands for a steady agent.
    """

    def repeats(scores):
        rows = np.asarray(scores, dtype=float).reshape(len(scores), -1)
        rows = rows.repeat(EACH, axis=1) if rows.shape[1] == 1 else rows
        if rows.min() >= 0:
            return list(map(tuple, rows.tolist()))
        return [tuple(_GAPS.get(score, score) for score in row) for row in rows.tolist()]

    recorded = [None] * len(control) if recorded is None else np.asarray(recorded, dtype=float).tolist()
    return [
        ArmScores(
            recorded=r,
            control=c[:-SPARE],
            candidate=k[:-SPARE],
            control_again=c[-SPARE:],
            candidate_again=k[-SPARE:],
        )
        for r, c, k in zip(recorded, repeats(control), repeats(candidate), strict=True)
    ]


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


def passing(rng, shape, rate):
    return (rng.random(shape) < rate).astype(float)


def crashing(rng, scores, rate, gap=CRASH):
    return np.where(rng.random(scores.shape) < rate, gap, scores)


def deterministic(rng, n, drop):
    return outcomes(arms(np.ones(n), np.ones(n), passing(rng, n, 1 - drop)))


def coin(rng, n, drop):
    return outcomes(arms(np.ones(n), passing(rng, (n, EACH), 0.6), passing(rng, n, 0.6 - drop)))


def opposed(rng, n, drop):
    """Every delta is -1 or 1, which is the most variance that there can be."""
    candidate = passing(rng, n, (1 - drop) / 2)
    return outcomes(arms(None, 1 - candidate, candidate))


def likert(rng, n, drop):
    scores = np.clip(rng.integers(2, 5, (n, 1)) + rng.integers(-1, 2, (n, 2 + EACH)), 1, 4) / 4
    return outcomes(arms(scores[:, 0], scores[:, 2:], scores[:, 1] - passing(rng, n, 4 * drop) / 4))


def continuous(rng, n, drop):
    quality = rng.uniform(0.5, 0.9, (n, 1))
    scores = rng.beta(3 * quality, 3 * (1 - quality), (n, 2 + EACH))
    return outcomes(arms(scores[:, 0], scores[:, 2:], scores[:, 1] * (1 - drop / 0.7)))


def continuous_unrecorded(rng, n, drop):
    control, candidate = rng.beta(0.7, 0.3, (2, n))
    return outcomes(arms(None, control, candidate * (1 - drop / 0.7)))


def jittery(rng, n, drop):
    """The judge's noise is well above epsilon, and the cohort was picked for scoring high."""
    control, candidate = rng.uniform(0.6, 1, (2, n, EACH))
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
    return outcomes(arms(np.full(n, 0.95), 0.95 * passing(rng, (n, EACH), 0.98), candidate))


def unequal_clusters(rng, n, drop):
    """A session's traces pass or fail together, and a long session is likelier to be harmed."""
    lengths, shares = np.array([1, 2, 4, 10]), np.array([0.55, 0.25, 0.15, 0.05])
    sizes = rng.choice(lengths, n, p=shares)
    risk = drop * sizes**0.5 * (shares @ lengths) / (shares @ lengths**1.5)
    clusters = np.repeat(np.arange(n), sizes)[:n]
    control, candidate = passing(rng, (n, EACH), 0.9), passing(rng, n, 0.9 - risk)
    return outcomes(arms(np.ones(n), control[clusters], candidate[clusters]), clusters)


def copies(rng, n, drop):
    """The export holds each conversation twice, under different ids."""
    originals = np.arange(n) // 2
    drawn = outcomes(arms(np.ones(n), np.ones(n), passing(rng, n, 1 - drop)[originals]))
    return [replace(outcome, content=str(number)) for outcome, number in zip(drawn, originals, strict=True)]


def crashes(control_rate, candidate_rate):
    def draw(rng, n, drop):
        control = crashing(rng, passing(rng, (n, EACH), 0.75), control_rate)
        candidate = crashing(rng, passing(rng, (n, EACH), 0.75 - drop), candidate_rate)
        return outcomes(arms(np.ones(n), control, candidate))

    return draw


def harm_by_crashing(rng, n, drop):
    ones = np.ones((n, EACH))
    return outcomes(arms(np.ones(n), crashing(rng, ones, 0.15), crashing(rng, ones, 0.15 + drop)))


def three_repeats(rng, n, drop):
    rate, shape = rng.uniform(0.5, 1, (n, 1)), (n, 3 + SPARE)
    kept = passing(rng, (n, 1), 1 - drop / 0.75)
    return outcomes(arms(np.ones(n), passing(rng, shape, rate), passing(rng, shape, rate * kept)))


def two_gates(rng, n, drop):
    """Only one of the gates is harmed, so the suite score falls by half as much."""
    control = passing(rng, (2, n, EACH), 0.8)
    candidate = passing(rng, (2, n), np.array([[0.8 - drop], [0.8]]))
    metrics = {name: arms(np.ones(n), control[i], candidate[i]) for i, name in enumerate("ab")}
    return outcomes(arms(np.ones(n), control.mean(axis=0), candidate.mean(axis=0)), metrics=metrics)


def only_passes(rng, n, drop):
    """Some requests are harder than others, and the trace file holds only the runs that passed."""
    rate = rng.beta(3, 1, (n, 1))  # That of a request that passed, where all requests' rates are Beta(2, 1).
    return outcomes(
        arms(np.ones(n), passing(rng, (n, EACH), rate), passing(rng, (n, 1), rate * (1 - drop / 0.75)))
    )


def broken_control(rate):
    """Both arms fail on half of the cohort whatever the change does, and all the harm lies there."""

    def draw(rng, n, drop):
        works = passing(rng, (n, 1), 0.5)
        return outcomes(arms(np.ones(n), *(works * passing(rng, (2, n, EACH), rate))))

    return draw


def partly_broken_control(rate):
    """The control is broken on just as many cases as the change would harm, and on the same ones."""

    def draw(rng, n, drop):
        works = passing(rng, (n, 1), 1 - drop / rate)
        return outcomes(arms(np.ones(n), *(works * passing(rng, (2, n, EACH), rate))))

    return draw


def partly_broken_and_uneven(rng, n, drop):
    """The same, where the other cases are as in `only_passes`."""
    rate = rng.beta(3, 1, (n, 1)) * passing(rng, (n, 1), 1 - drop / 0.75)
    return outcomes(arms(np.ones(n), *passing(rng, (2, n, EACH), rate)))


def crashes_behind_misses(rng, n, drop):
    """Both arms reword a call in 30% of the cases, and past it a harmful change often crashes."""
    hidden, behind = rng.random((n, 1)) < 0.3, np.ones((2, n, EACH))
    behind[1] = crashing(rng, behind[1], hidden * drop / 0.3)
    return outcomes(arms(np.ones(n), *np.where(hidden & FIRST_ONLY, MISS, behind)))


def only_the_control_is_broken(rng, n, drop):
    """The candidate's gain on the control's broken 40% would pay for its harm."""
    return outcomes(arms(np.ones(n), passing(rng, n, 0.6), passing(rng, n, 1 - drop)))


def harm_behind(gap, *, is_passable=False):
    """A fifth of the cases lack a score in both arms, and all the harm lies there. A recheck may get past."""

    def draw(rng, n, drop):
        hidden = rng.random((n, 1)) < 0.2
        behind = np.ones((2, n, EACH))
        behind[1] = passing(rng, (n, 1), 1 - hidden * drop / 0.2)
        is_gap = hidden & (FIRST_ONLY if is_passable else True)
        drawn = outcomes(arms(np.ones(n), *np.where(is_gap, gap, behind)))
        return [
            replace(o, causes=Causes(lost=gap == LOST)) if h else o
            for o, h in zip(drawn, hidden[:, 0], strict=True)
        ]

    return draw


def real_trials(data):
    """Three of a task's four real runs stand for the arms, among the recordings that passed.

    The control's rechecks are the fourth run, and then the candidate's as it was before any harm. Later
    ones are drawn at a rate that the task may have, given its four runs and a Beta fitted to all the tasks.
    """
    trials = defaultdict(list)
    with (data / "scores" / "tau1_airline_gpt-4o_4trials.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            trials[row["item_id"]].append(float(row["score"]))
    orders = np.array([runs for task in trials.values() for runs in permutations(task) if runs[0] == 1])

    mean = np.mean(list(trials.values()))
    correlation = (orders[:, 1].mean() - mean) / (1 - mean)
    prior = np.array([mean, 1 - mean]) * (1 / correlation - 1)

    def draw(rng, n, drop):
        runs = orders[rng.integers(len(orders), size=n)]
        candidate = runs[:, 3] * passing(rng, n, 1 - drop / orders[:, 3].mean())
        passes = runs.sum(axis=1, keepdims=True)
        later = passing(rng, (n, EACH - 3), rng.beta(prior[0] + passes, prior[1] + 4 - passes))
        return outcomes(arms(runs[:, 0], np.hstack([runs[:, 1:], later]), candidate))

    return Scenario("real GPT-4o trials", draw)


ONLY_PASSES = Scenario("noisy, only its passes recorded", only_passes)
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
    Scenario("each conversation twice", copies),
    ONLY_PASSES,
    Scenario("both arms broken on half", broken_control(1), is_sound=False),
    Scenario("both arms broken on half, noisy", broken_control(0.8), is_sound=False),
    Scenario("both arms broken where the harm is", partly_broken_control(1), is_sound=False),
    Scenario("the same, and 5% fail", partly_broken_control(0.95), is_sound=False),
    Scenario("the same, and 20% fail", partly_broken_control(0.8), is_sound=False),
    Scenario("the same, and some cases are hard", partly_broken_and_uneven, is_sound=False),
    Scenario("crashes behind reworded tool calls", crashes_behind_misses, is_sound=False),
    Scenario("control alone broken on 40%", only_the_control_is_broken, is_sound=False),
    Scenario("harm behind equal crashes", harm_behind(CRASH), is_sound=False),
    Scenario("harm behind reworded tool calls", harm_behind(MISS, is_passable=True), is_sound=False),
    Scenario("harm behind an outage", harm_behind(LOST), is_sound=False),
]
