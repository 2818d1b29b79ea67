"""Small sources, whose last look takes other turns and repeats of the same traces."""

import json
import zlib
from collections import Counter
from dataclasses import dataclass

import numpy as np

from tests.calibration.simulate import HARM, Tally
from whatifd.verdict.decide import decide
from whatifd.verdict.facts import Facts
from whatifd.verdict.outcome import ArmScores, Outcome
from whatifd.verdict.schedule import plan_for

LIMIT, MAX_LIMIT = 20, 320
LEAST_SHIPPED = 0.8
HARMS = ("none", "whole clusters", "some turns", "any replay")


@dataclass(frozen=True)
class Source:
    """`clusters` has each trace's, and `noise` is the share of replays that fail in either arm."""

    name: str
    clusters: tuple[int, ...]
    turns: int
    noise: float


SIMULATED = [
    Source("30 traces of one turn, 5% fail", tuple(range(30)), 1, 0.05),
    Source("60 traces of one turn, 20% fail", tuple(range(60)), 1, 0.2),
    Source("60 traces of four turns, 20% fail", tuple(range(60)), 4, 0.2),
]


def airline(data):
    """The tasks of the transcripts that passed. Nearly all have four turns or more."""
    rows = json.loads((data / "transcripts" / "tau1_airline_gpt-4o_4trials.json").read_text("utf-8"))
    tasks = tuple(row["task_id"] for row in rows if row["reward"] == 1)
    return Source(f"{len(tasks)} airline traces in {len(set(tasks))} clusters, 5% fail", tasks, 4, 0.05)


def _rates(rng, source, harm):
    """The candidate's chance to pass each turn of each trace."""
    shape, lost = (len(source.clusters), source.turns), HARM / (1 - source.noise)
    kept = {
        "none": np.ones(shape),
        "whole clusters": np.broadcast_to(
            rng.random((max(source.clusters) + 1, 1))[list(source.clusters)] > lost, shape
        ),
        "some turns": rng.random(shape) > lost,
        "any replay": np.full(shape, 1 - lost),
    }
    return kept[harm] * (1 - source.noise)


def run_once(rng, source, harm):
    rates, order = _rates(rng, source, harm), rng.permutation(len(source.clusters))
    plan, scores = plan_for("baseline", LIMIT, MAX_LIMIT, len(order), Facts()), {}

    def replay(trace, turn, arm, field):
        rate = rates[trace, turn] if arm == "candidate" else 1 - source.noise
        own = scores.setdefault((trace, turn), {})
        own[field] = (*own.get(field, ()), float(rng.random() < rate))

    def decided():
        cases = [
            Outcome(
                trace_id=str(trace),
                turn=turn,
                cohort="baseline",
                cluster=str(source.clusters[trace]),
                scores=ArmScores(recorded=1.0, **own),
            )
            for (trace, turn), own in scores.items()
        ]
        return decide(cases, Facts(plans={"baseline": plan}, can_recheck=True))

    done = 0
    while True:
        for visit in range(done, done := plan.sizes[plan.look]):
            for arm in ("control", "candidate"):
                replay(order[visit % len(order)], visit // len(order) % source.turns, arm, arm)
        while (decision := decided()).rechecks:
            for outcome, arm in decision.rechecks:
                replay(int(outcome.trace_id), outcome.turn, arm, f"{arm}_again")
        if not decision.undecided:
            return decision
        plan = plan.following(decision.cohort_results[0].looks)


def tally(source, harm, runs):
    rng = np.random.default_rng(zlib.crc32(f"{source.name} {harm}".encode()))
    verdicts = Counter(run_once(rng, source, harm).verdict_state for _ in range(runs))
    return Tally(0 if harm == "none" else HARM, verdicts, 0)


def table(pool, data, runs=400):
    print(f"\nShip / Don't Ship on a small source, with no harm or a drop of {HARM}\n")
    print(
        "| source | no harm | harm to whole clusters | to some turns | to any replay |\n" + "| --- " * 5 + "|"
    )
    for source in [*([airline(data)] if data.is_dir() else []), *SIMULATED]:
        tallies = pool.starmap(tally, [(source, harm, runs) for harm in HARMS])
        cells = (f"{each.share('ship'):.1%} / {each.share('dont_ship'):.1%}" for each in tallies)
        print("|", " | ".join([source.name, *cells]), "|", flush=True)
        yield from (f"{source.name}: {h}" for h, t in zip(HARMS, tallies, strict=True) if t.clearly_broken)
        if source not in SIMULATED and tallies[0].share("ship") < LEAST_SHIPPED:
            yield f"{source.name}: a harmless change ships under {LEAST_SHIPPED:.0%}"
