"""From paired figures to those that moved beyond noise."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from whatifd.base.estimate import TOLERANCE
from whatifd.behaviour.records import Behaviour, Measure, Move
from whatifd.stats.signs import holm, sign_test
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.outcome import Missing, Outcome

# A steady agent's one extra word is beyond noise, and of no interest.
_LEAST_CHANGE_OF_LENGTH = 0.1


class Reading(NamedTuple):
    """One case's figure in each arm, or `None` where that arm does not show it."""

    case: Outcome
    control: float | None
    candidate: float | None


@dataclass(frozen=True)
class Series:
    measure: Measure
    readings: Iterable[Reading]
    tool: str | None = None
    is_unknown_tool: bool = False


def behaviour_of(
    outcomes: Sequence[Outcome], policy: DecisionPolicy, more: Iterable[Series] = ()
) -> Behaviour:
    """The errors that the outcomes show, and `more`.

    Each figure has a sign test over clusters, and all of them share one chance of showing a move wrongly.
    """
    errors = (Reading(o, _errors(o.scores.control), _errors(o.scores.candidate)) for o in outcomes)
    tests = [test for series in (*more, Series("errors", errors)) for test in _tests(series)]
    # A figure that is the same in every cluster could not have been a false alarm.
    moved = [(move, totals) for move, totals in tests if totals]
    beyond = holm([sign_test(totals) for _, totals in moved], 1 - policy.confidence)
    return Behaviour(
        measured=list(dict.fromkeys(move.measure for move, _ in tests)),
        moves=[move for n, (move, totals) in enumerate(moved) if n in beyond and _is_telling(move, totals)],
    )


def _errors(repeats: Sequence[float | Missing]) -> float | None:
    known = len(repeats) - repeats.count(Missing.UNKNOWN)
    return repeats.count(Missing.ERROR) / known if known else None


def _tests(series: Series) -> Iterator[tuple[Move, list[float]]]:
    """For each cohort, its means and the move of each cluster that moved."""
    by_cohort: defaultdict[str, list[tuple[Outcome, float, float]]] = defaultdict(list)
    for case, old, new in series.readings:
        if old is not None and new is not None:
            by_cohort[case.cohort].append((case, old, new))
    for cohort, rows in by_cohort.items():
        totals, weight = defaultdict[str, float](float), sum(case.weight for case, _, _ in rows)
        for case, old, new in rows:
            if new != old:
                totals[case.cluster] += case.weight * (new - old)
        move = Move(
            measure=series.measure,
            cohort=cohort,
            tool=series.tool,
            is_unknown_tool=series.is_unknown_tool,
            control=round(sum(case.weight * old for case, old, _ in rows) / weight, 6),
            candidate=round(sum(case.weight * new for case, _, new in rows) / weight, 6),
            cases=len(rows),
        )
        yield move, [total for total in totals.values() if abs(total) > TOLERANCE]


def _is_telling(move: Move, totals: Sequence[float]) -> bool:
    """Whether the means, which are what is shown, moved the way that most clusters did."""
    direction = 1 if 2 * sum(total > 0 for total in totals) > len(totals) else -1
    least = _LEAST_CHANGE_OF_LENGTH * move.control if move.measure == "answer_length" else 0
    return direction * (move.candidate - move.control) > least
