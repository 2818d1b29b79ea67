"""Cohorts with many slices, or with a few cases that a key of `change` reaches. One group may be harmed."""

from dataclasses import dataclass, replace

import numpy as np

from tests.calibration.scenarios import Scenario, passing
from tests.calibration.simulate import SEQUENTIAL, tally
from whatifd.verdict.outcome import ArmScores, Outcome

REPLAYS = 49
SETTINGS = {"nothing more drawn": {"can_recheck": False}, "with rechecks": {}}


@dataclass(frozen=True)
class Row:
    """The first `group` cases are one slice, or else what a key reached. The rest are dealt into `slices`.

    Attributes:
        fails: How often either arm fails at random.
        hard: How many of the slices fail 60% of the time, in either arm.
        broken: How often the change breaks a case of the group.
        session: How many cases in a row share a session, and pass or fail together.
        is_steady: Replaying a case again gives the same score.
        is_promised: A wrong verdict must be rarer than 5%.
    """

    name: str
    harm: str
    fails: float
    sizes: tuple[int, ...] = (200,)
    slices: int = 40
    hard: int = 0
    group: int = 0
    broken: float = 0
    session: int = 1
    is_steady: bool = False
    is_reached: bool = False
    is_promised: bool = True

    def draw(self, rng, n, _):
        sessions, index = np.arange(n) // self.session, np.arange(n)
        tags = np.where(index < self.group, -1, rng.integers(max(self.slices, 1), size=n)[sessions])
        fails = np.where((tags >= 0) & (tags < self.hard), 0.6, self.fails)[:, None]
        shape = (2, n, 1 if self.is_steady else REPLAYS)
        control, candidate = np.broadcast_to(passing(rng, shape, 1 - fails)[:, sessions], (2, n, REPLAYS))
        candidate = candidate * passing(rng, (n, REPLAYS), 1 - self.broken * (index < self.group)[:, None])
        rows = zip(control.tolist(), candidate.tolist(), tags.tolist(), sessions.tolist(), strict=True)
        return [
            Outcome(
                trace_id=str(i),
                cohort="baseline",
                cluster=str(session),
                slices=() if self.is_reached else (f"tag:{tag}",),
                scores=ArmScores(
                    recorded=None,
                    control=(c[0],),
                    candidate=(k[0],),
                    control_again=tuple(c[1:]),
                    candidate_again=tuple(k[1:]),
                ),
            )
            for i, (c, k, tag, session) in enumerate(rows)
        ]


def harming(row, harm, group, broken=1, **more):
    return replace(row, harm=harm, group=group, broken=broken, **more)


QUIET = Row("5% fail, 40 slices", "none", 0.05)
NOISY = Row("20% fail, 40 slices", "none", 0.2)
REACHED = Row("5% fail, a key reaches 3 cases", "none", 0.05, slices=0, group=3, is_reached=True)
NOISY_REACHED = replace(REACHED, name="20% fail, a key reaches 3 cases", fails=0.2)
ROWS = [
    QUIET,
    harming(QUIET, "all 10 cases of a slice", 10),
    harming(QUIET, "all 5", 5),
    harming(QUIET, "all 3", 3, is_promised=False),
    harming(QUIET, "half of 10", 10, 0.5, is_promised=False),
    NOISY,
    harming(NOISY, "all 10 cases of a slice", 10, is_promised=False),
    harming(NOISY, "all 5", 5, is_promised=False),
    Row("5% fail, 60% in 4 of 20 slices", "none", 0.05, slices=20, hard=4),
    Row("5% fail, 100 slices, n = 350", "none", 0.05, (350,), slices=100),
    Row("50% fail, 100 slices, n = 350", "none", 0.5, (350,), slices=100),
    Row("50% fail, 8 slices, n = 150", "none", 0.5, (150,), slices=8),
    Row("50% fail, 8 slices, 20 to 320", "none", 0.5, SEQUENTIAL, slices=8),
    Row("10% fail, alike at each replay", "none", 0.1, is_steady=True),
    Row("10% of sessions fail, 10 slices", "none", 0.1, slices=10, session=3),
    REACHED,
    harming(REACHED, "half of their replays", 3, 0.5),
    NOISY_REACHED,
    harming(NOISY_REACHED, "half of their replays", 3, 0.5),
]


def tallies(number, runs=120, most_runs=600):
    """One for each setting. Only `fork` knows what a key reached, and it can recheck."""
    row = ROWS[number]
    reached = {"change.model": {(str(i), None, None) for i in range(row.group)}} if row.is_reached else {}
    return [
        tally(
            Scenario(row.name + row.harm, row.draw, {"reached": reached, **facts}),
            row.sizes,
            row.broken,
            runs=runs,
            most_runs=most_runs if row.is_promised else 0,
        )
        if facts.get("can_recheck", True) or not row.is_reached
        else None
        for facts in SETTINGS.values()
    ]
