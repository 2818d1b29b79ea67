"""What one try of a turn shows: how far the candidate moved from the control."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from whatifd.base.estimate import TOLERANCE
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.outcome import ArmScores, Causes, Missing, Outcome

SUITE = ""
"""The name of the suite score among the gates' names."""


@dataclass(frozen=True)
class Reading:
    """Both mappings are by gate, with the suite score under `SUITE`.

    Attributes:
        moves: With whatever is not known counted against the change.
        measured: Only where both arms were scored, so that it is as often up as down if they are alike.
        has_room: Harm would have shown: the candidate did well, or the control did.
        is_lost: An outage or the judge left it unknown.
        is_broken: Both arms failed where production did not, so harm could hide in it.
    """

    moves: Mapping[str, float]
    measured: Mapping[str, float] = field(default_factory=dict)
    has_room: bool = True
    is_lost: bool = False
    is_broken: bool = False


class _Move(NamedTuple):
    cautious: float
    measured: float | None = None
    has_room: bool = True
    is_lost: bool = False


@dataclass(frozen=True)
class Reader:
    """Reads outcomes under one policy.

    Attributes:
        doubts_control: The control may hold the change, so the recordings count too.
        checks_control: The control is replayed, and must not fail where production did not.
    """

    policy: DecisionPolicy
    gates: Sequence[str] = ()
    doubts_control: bool = False
    checks_control: bool = False

    @property
    def names(self) -> list[str]:
        return [SUITE, *self.gates]

    @property
    def limit(self) -> float:
        """A move that is larger than this counts."""
        return max(self.policy.max_slice_drop, self.policy.practical_delta_epsilon) + TOLERANCE

    def passes_alone(self, outcome: Outcome) -> bool:
        """Whether the candidate scored so well that no control could show a fall past the limit."""
        return all(self._is_high(_mean(self._scores(outcome, name).candidate)) for name in self.names)

    def needs_recording(self, outcome: Outcome) -> bool:
        """Whether both arms scored so low that the recording could be far above them."""
        bests = (_best(self._scores(outcome, name)) for name in self.names)
        return self.checks_control and not all(map(self._is_high, bests))

    def read(self, steps: Sequence[Outcome]) -> Reading:
        """One turn's reading, from the outcome of the turn or of each of its steps."""
        moves = {
            name: [self._move(self._scores(step, name), step.causes or Causes()) for step in steps]
            for name in self.names
        }
        every = [move for each in moves.values() for move in each]
        is_lost = any(move.is_lost for move in every)
        return Reading(
            moves={name: _of_turn([move.cautious for move in each]) for name, each in moves.items()},
            measured={
                name: _of_turn(known)
                for name, each in moves.items()
                if (known := [move.measured for move in each if move.measured is not None])
            },
            has_room=not is_lost and any(move.has_room for move in every),
            is_lost=is_lost,
            is_broken=self.checks_control and not is_lost and self._is_broken(steps),
        )

    def _is_broken(self, steps: Sequence[Outcome]) -> bool:
        gaps = (fmean(_gap(self._scores(step, name), step.causes) for step in steps) for name in self.names)
        return max(gaps) > self.limit

    def _scores(self, outcome: Outcome, name: str) -> ArmScores:
        return (outcome.metrics or {}).get(name, outcome.scores)

    def _is_high(self, score: float | None) -> bool:
        return score is not None and score >= 1 - self.limit

    def _move(self, scores: ArmScores, causes: Causes) -> _Move:
        old, new = _mean(scores.control), _mean(scores.candidate)
        recorded = None if isinstance(scores.recorded, Missing) else scores.recorded
        if old is None and new is None:
            # A gap in the candidate alone gets no second try: a call that the recording lacks may be the
            # harm.
            old, new = _mean(scores.control_again), _mean(scores.candidate_again)
        if old is not None and new is not None:
            best = max(old, recorded or 0) if self.doubts_control else old
            return _Move(new - best, new - old, has_room=max(best, new) > self.limit)
        if causes.same_output or (old is None and new is None and not causes.lost):
            return _Move(0, has_room=False)
        if new is not None and self._is_high(new):
            # The control's own gaps offset the candidate's. One that was never replayed offsets nothing.
            return _Move(new if causes.control and not causes.lost else 0)
        stand_ins = (old, _mean(scores.control_again), recorded, 1.0)
        best = next(score for score in stand_ins if score is not None)
        return _Move((new or 0) - best, has_room=best > self.limit, is_lost=causes.lost)


def _mean(scores: Sequence[float | Missing]) -> float | None:
    """With errors as 0, and without unknown scores."""
    known = [0 if isinstance(score, Missing) else score for score in scores if score is not Missing.UNKNOWN]
    return fmean(known) if known else None


def _best(scores: ArmScores) -> float:
    arms = (*scores.control, *scores.control_again), (*scores.candidate, *scores.candidate_again)
    return max(_mean(arm) or 0 for arm in arms)


def _gap(scores: ArmScores, causes: Causes | None) -> float:
    """How far both arms are below the recording. Without one, only a lack of any answer is a gap."""
    every = (*scores.control, *scores.control_again, *scores.candidate, *scores.candidate_again)
    if all(isinstance(score, Missing) for score in every) and causes and causes.same_output:
        return 0
    if scores.recorded is None or isinstance(scores.recorded, Missing):
        return all(isinstance(score, Missing) for score in every)
    return scores.recorded - _best(scores)


def _of_turn(moves: Sequence[float]) -> float:
    """The largest fall and the largest gain together, so that good steps do not dilute a broken one."""
    return min(0, *moves) + max(0, *moves)
