"""Reading what a `delta_fn` returned as scores."""

import math
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Literal

import numpy as np

from whatifd.base.estimate import TOLERANCE
from whatifd.base.faults import Fault
from whatifd.verdict.observed import Failure
from whatifd.verdict.outcome import Arm, ArmScores, Missing, Scores

_NO_CHANGE = (0.0,)


class ScoreReader:
    """Turns each result into scores, and notes in `failures` why any is missing.

    Attributes:
        has_both: Some trace has a recorded and a control score. One that lacks its control is then a gap,
            since its recording would bring back the drift that a control is there to cancel.
        has_control: Some trace has a control score.
        has_recorded: Some trace has a recorded score.
    """

    def __init__(self, results: Sequence[object]) -> None:
        given = {(r.recorded is not None, r.control is not None) for r in results if isinstance(r, Scores)}
        self.has_both = (True, True) in given
        self.has_recorded = any(recorded for recorded, _ in given)
        self.has_control = any(control for _, control in given)
        self.failures: list[Failure] = []

    def read(self, trace_id: str, result: object) -> ArmScores:
        if isinstance(result, Scores):
            return self._scores(trace_id, result)
        # Nothing says that the control failed too, so a missing delta counts against the candidate.
        delta: float | Missing
        if isinstance(result, Fault):
            delta = self._missing(trace_id, "candidate", "replay", result)
        elif isinstance(result, bool | np.bool_):
            delta = self._unknown(
                trace_id, "candidate", "delta_invalid", "a bool, which is a score and not a delta"
            )
        else:
            delta = self._number(trace_id, "candidate", result, low=-1)
        return ArmScores(recorded=None, control=_NO_CHANGE, candidate=(delta,), delta_only=True)

    def _scores(self, trace_id: str, scores: Scores) -> ArmScores:
        recorded, control = scores.recorded, scores.control
        if control is None and not self.has_both:
            recorded, control = None, recorded
        return ArmScores(
            recorded=None if recorded is None else self._number(trace_id, "recorded", recorded),
            control=(self._number(trace_id, "control", control),),
            candidate=(self._number(trace_id, "candidate", scores.candidate),),
        )

    def _number(self, trace_id: str, arm: Arm, value: object, low: float = 0.0) -> float | Missing:
        if type(value) is float and low <= value <= 1:
            return value
        if value is None:
            return self._unknown(trace_id, arm, "delta_unknown", "")
        if not isinstance(value, int | Real | Decimal | np.bool_):
            return self._unknown(trace_id, arm, "delta_invalid", f"a {type(value).__name__}, not a number")
        number = float(min(max(value, -2), 2) if isinstance(value, int) else value)
        if math.isnan(number):
            return self._unknown(trace_id, arm, "delta_invalid", "NaN")
        if not low - TOLERANCE <= number <= 1 + TOLERANCE:
            return self._unknown(trace_id, arm, "delta_invalid", f"outside {low:g}..1")
        return min(max(number, low), 1.0)

    def _unknown(self, trace_id: str, arm: Arm, code: str, summary: str) -> Missing:
        return self._missing(trace_id, arm, "score", Fault(kind="unknown", code=code, summary=summary))

    def _missing(self, trace_id: str, arm: Arm, stage: Literal["replay", "score"], fault: Fault) -> Missing:
        kind, code, summary = fault.kind, fault.code, fault.summary
        self.failures.append(
            Failure(trace_id=trace_id, arm=arm, stage=stage, code=code, kind=kind, summary=summary)
        )
        return Missing(kind)


def control_of(result: object) -> float | Missing:
    """The control's score in a further call on a trace. One that fails is no failure of the change."""
    if isinstance(result, Scores) and result.control is not None:
        return ScoreReader([result]).read("", result).control[0]
    return Missing.UNKNOWN
