"""The verdicts that the real `decide` gives on fixed sets, when it gets every repeat that it asks for."""

import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

from whatifd.verdict.decide import decide
from whatifd.verdict.facts import Facts
from whatifd.verdict.fixed_set.schedule import rounds_for
from whatifd.verdict.outcome import ArmScores, Missing, Outcome

SIZES = (1, 5, 27, 50)


def settle(cases, *, tags=None, **facts):
    """The last decision, and each case's repeats.

    `cases` maps a name to its cohort, its recorded score, and for each arm a function of the repeat's number.
    """
    sizes, least = Counter(cohort for cohort, *_ in cases.values()), facts.get("own_repeats", 1)
    wanted = {(name, None, None): rounds_for(sizes[case[0]], least)[0] for name, case in cases.items()}
    drawn, outcomes, made = {name: ([], []) for name in cases}, {}, {}
    while wanted:
        for (name, *_), count in wanted.items():
            cohort, recorded, *arms = cases[name]
            assert count > len(drawn[name][1])
            for scores, arm in zip(drawn[name], arms, strict=True):
                scores += map(arm, range(len(scores), count))
            scores = ArmScores(
                recorded=recorded, control=tuple(drawn[name][0]), candidate=tuple(drawn[name][1])
            )
            outcomes[name] = Outcome(
                trace_id=name,
                cohort=cohort,
                cluster=name,
                scores=scores,
                slices=tuple(f"tag:{tag}" for tag in (tags or {}).get(name, ())),
            )
        made |= wanted
        decision = decide(list(outcomes.values()), Facts(fixed_set=made, **facts))
        wanted = decision.repeats
    return decision, {name: count for (name, *_), count in made.items()}


def failing(share, failure=0.0):
    return lambda rng: failure if rng.random() < share else 1.0


def judged(mean):
    return lambda rng: float(np.clip(rng.normal(mean, 0.1), 0, 1))


@dataclass(frozen=True)
class Row:
    """`one` is the first case's candidate, where that differs. `promise` is each verdict's allowed range."""

    name: str
    control: Callable
    candidate: Callable
    one: Callable | None
    promise: dict[str, tuple[float, float]]


TENTH, CRASHING, MISSING = failing(0.1), failing(0.1, Missing.ERROR), failing(0.1, Missing.UNKNOWN)
HARMLESS, CAUGHT = {"ship": (0.9, 1), "dont_ship": (0, 0.05)}, {"dont_ship": (0.9, 1)}
ROWS = [
    Row("unchanged, fails 10%", TENTH, TENTH, None, HARMLESS),
    Row("one case always broken", TENTH, TENTH, failing(1), CAUGHT),
    Row("one case fails 80%", TENTH, TENTH, failing(0.8), CAUGHT),
    Row("one case fails 50%", TENTH, TENTH, failing(0.5), {"ship": (0, 0.05)}),
    Row("every case fails 25%", TENTH, failing(0.25), None, {"ship": (0, 0.05)}),
    Row("unchanged, fails 30%", failing(0.3), failing(0.3), None, {"dont_ship": (0, 0.05)}),
    Row("unchanged, crashes 10%", CRASHING, CRASHING, None, HARMLESS),
    Row("unchanged, 10% unscored", MISSING, MISSING, None, HARMLESS),
    Row("unchanged, scores 0.85 with noise of 0.1", judged(0.85), judged(0.85), None, HARMLESS),
    Row("one case falls from 0.85 to 0.55", judged(0.85), judged(0.85), judged(0.55), CAUGHT),
]


def tally(row, size, runs):
    """The share of each verdict, and the mean number of replays in each arm."""
    rng = np.random.default_rng(zlib.crc32(f"{row.name} {size}".encode()))
    verdicts, replays = Counter(), 0
    for _ in range(runs):
        arms = [row.one or row.candidate, *[row.candidate] * (size - 1)]
        cases = {
            # Cases are saved from traces that went well, so a recording is a lucky draw.
            f"c{n}": (
                "baseline",
                _passing(row.control, rng),
                lambda _: row.control(rng),
                lambda _, a=arm: a(rng),
            )
            for n, arm in enumerate(arms)
        }
        decision, made = settle(cases)
        is_named = decision.verdict_state != "dont_ship" or not row.one or "c0 (" in decision.summary
        verdicts[decision.verdict_state if is_named else "misnamed"] += 1
        replays += sum(made.values())
    return {verdict: verdicts[verdict] / runs for verdict in ("ship", "dont_ship")}, replays / runs


def _passing(arm, rng):
    while isinstance(score := arm(rng), Missing) or score < 0.5:
        pass
    return score


def _is_clearly_outside(share, runs, low, high):
    count = round(share * runs)
    return bdtr(count, runs, low) < 0.005 or (count > 0 and 1 - bdtr(count - 1, runs, high) < 0.005)


def table(runs=300):
    """Prints the table, and yields each promise that is broken."""
    print("\nA fixed set: Ship / Don't Ship, and mean replays in each arm\n")
    print("| agent |", " | ".join(f"{size} case{'s' * (size > 1)}" for size in SIZES), "|")
    print("| --- " * (1 + len(SIZES)) + "|")
    for row in ROWS:
        cells = {size: tally(row, size, runs) for size in SIZES}
        texts = (f"{s['ship']:.1%} / {s['dont_ship']:.1%}, {replays:.0f}" for s, replays in cells.values())
        print("|", row.name, "|", " | ".join(texts), "|", flush=True)
        for size, (shares, _) in cells.items():
            if any(
                _is_clearly_outside(shares[verdict], runs, *ends) for verdict, ends in row.promise.items()
            ):
                yield f"a fixed set of {size}: {row.name}"
