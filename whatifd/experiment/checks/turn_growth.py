"""A change that makes conversations much longer, where no limit says how much longer they may be."""

from collections.abc import Iterator, Sequence
from math import ceil, inf

from whatifd.config import Config
from whatifd.experiment.evidence import replays_of
from whatifd.experiment.results import Pair
from whatifd.replay.transcript import mean_turns
from whatifd.stats.signs import is_apart
from whatifd.verdict.outcome import CaseKey
from whatifd.verdict.records import Finding

TURNS_GREW = "turns_grew_unchecked"
_NOTABLE_GROWTH, _MOST_TIMES, _STANDARD_ERRORS = 1.25, 4, 3


class TurnGrowth:
    """Only in the baseline, since a conversation that failed early may be longer once it is fixed."""

    def __init__(self, config: Config, pairs: Sequence[Pair]) -> None:
        applies = config.target.fork == "conversation" and config.decision.max_turn_growth is None
        self._pairs = [pair for pair in pairs if applies and pair.case.cohort == "baseline"]
        self._turns, self._most_repeats = _mean_turns(self._pairs), _MOST_TIMES * config.target.repeats

    @property
    def _has_grown(self) -> bool:
        return self._turns is not None and self._turns[1] > _NOTABLE_GROWTH * self._turns[0]

    def repeats_wanted(self) -> dict[CaseKey, int]:
        """Twice as many while the growth could be chance. Twenty short conversations often vary that much."""
        if not self._has_grown:
            return {}
        moves = [turns[1] - turns[0] for pair in self._pairs if (turns := _mean_turns([pair]))]
        if is_apart(moves, -inf, 0, _STANDARD_ERRORS):
            return {}
        return {pair.key: min(2 * len(pair.candidate), self._most_repeats) for pair in self._pairs}

    def findings(self) -> Iterator[Finding]:
        if self._turns and self._has_grown:
            old, new = self._turns
            yield Finding(
                code=TURNS_GREW,
                severity="blocks_ship",
                message=f"A conversation took {new:.1f} turns with the change and {old:.1f} without.",
                fix="A patient user may have pulled a worse agent through: read them in whatifd view. If the "
                "further turns are meant, allow them.\ndecision:\n"
                f"  max_turn_growth: {ceil(10 * new / old - 9) / 10:g}",
            )


def _mean_turns(pairs: Sequence[Pair]) -> tuple[float, float] | None:
    """The control's and the candidate's, if both had a conversation that came to an end."""
    old, new = mean_turns(replays_of(pairs, "control")), mean_turns(replays_of(pairs, "candidate"))
    return (old, new) if old and new else None
