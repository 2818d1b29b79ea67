"""Comparing the stored repeats of two runs, and pooling them."""

from collections.abc import Hashable
from dataclasses import replace
from math import comb
from statistics import fmean

from whatifd.base.estimate import TOLERANCE
from whatifd.store.repeats import (
    ArmRepeats,
    Repeat,
    RunScores,
)
from whatifd.verdict.outcome import Arm, ArmScores, Causes, Missing, Outcome

ARMS: tuple[Arm, Arm] = ("control", "candidate")
# Two runs of one agent differ by this much once in 500 tries, over both arms.
_BEYOND_CHANCE = 0.001


def ids_of(cases: dict[str, ArmRepeats]) -> set[str]:
    return {key.partition(":")[0] for key in cases}


def by_id(cases: dict[str, ArmRepeats]) -> dict[str, ArmRepeats]:
    return {key.partition(":")[0]: case for key, case in cases.items()}


def saw_harm(record: RunScores) -> bool:
    """It found harm, or was undecided with the suite score or a gate down."""
    moves = record.moves.values()
    names = {name for move in moves for name in move.deltas}
    totals = (sum(move.weight * move.deltas.get(name, 0) for move in moves) for name in names)
    return record.found_harm or any(total < -TOLERANCE for total in totals)


def is_comparable(earlier: dict[str, ArmRepeats], own: dict[str, ArmRepeats]) -> bool:
    """Not where the two share cases, and each of those was replayed or scored from other inputs."""
    return not own.keys().isdisjoint(earlier) or ids_of(own).isdisjoint(ids_of(earlier))


def worse_elsewhere(records: list[RunScores], own: dict[str, ArmRepeats]) -> int:
    """How many cases that this run lacks got worse in those."""
    worse = {
        key.partition(":")[0]
        for record in records
        for key, case in record.cases.items()
        # A control that is the recording has no repeats.
        if case["candidate"]
        and level_of(case["candidate"]) < (level_of(case["control"]) if case["control"] else 1)
    }
    return len(worse - ids_of(own))


def level_of(repeats: list[Repeat], name: str = "") -> float:
    scores = (each.scores.get(name, Missing.UNKNOWN) for each in repeats)
    return fmean(-1 if isinstance(score, Missing) else score for score in scores)


def differs(earlier: dict[str, ArmRepeats], own: dict[str, ArmRepeats], arm: Arm) -> bool:
    """A sign test of whether something outside the code, such as a variable, has changed this arm."""
    up, down = _ups_and_downs(earlier, own, arm)
    return _is_beyond_chance(up, down)


def has_risen(earlier: dict[str, ArmRepeats], own: dict[str, ArmRepeats]) -> bool:
    up, down = _ups_and_downs(earlier, own, "candidate")
    return up > down and _is_beyond_chance(up, down)


def _ups_and_downs(earlier: dict[str, ArmRepeats], own: dict[str, ArmRepeats], arm: Arm) -> tuple[int, int]:
    """On as many repeats of each. One replay of a good agent mostly beats the mean of its many."""
    pairs = [(earlier[key][arm], own[key][arm]) for key in own.keys() & earlier.keys()]
    moves = [
        level_of(now[: len(before)]) - level_of(before[: len(now)]) for before, now in pairs if before and now
    ]
    return sum(move > 0 for move in moves), sum(move < 0 for move in moves)


def _is_beyond_chance(up: int, down: int) -> bool:
    chance: float = 2 * sum(comb(up + down, count) for count in range(min(up, down) + 1)) / 2 ** (up + down)
    return chance < _BEYOND_CHANCE


def _mark(repeat: Repeat) -> Hashable:
    """Equal for a replay that was reused, unless it scored differently."""
    return repeat.origin, frozenset(repeat.scores.items())


def with_repeats(outcome: Outcome, own: list[ArmRepeats], earlier: list[ArmRepeats]) -> Outcome:
    added: ArmRepeats = {"control": [], "candidate": []}
    for arm in ARMS:
        counted = {_mark(repeat) for case in own for repeat in case[arm]}
        for repeat in (repeat for case in earlier for repeat in case[arm]):
            if (mark := _mark(repeat)) not in counted:
                counted.add(mark)
                added[arm].append(repeat)
    if not any(added.values()):
        return outcome

    def longer(name: str, scores: ArmScores) -> ArmScores:
        control, candidate = (
            [repeat.scores.get(name, Missing.UNKNOWN) for repeat in added[arm]] for arm in ARMS
        )
        return replace(scores, control=(*scores.control, *control), candidate=(*scores.candidate, *candidate))

    causes = outcome.causes or Causes()
    labels = [{getattr(causes, arm), *(repeat.cause for repeat in added[arm])} - {""} for arm in ARMS]
    control, candidate = (" ".join(sorted(each)) for each in labels)
    return replace(
        outcome,
        scores=longer("", outcome.scores),
        metrics=outcome.metrics and {name: longer(name, scores) for name, scores in outcome.metrics.items()},
        causes=replace(causes, control=control, candidate=candidate) if any(labels) else None,
    )
