"""The scores of one case, as the verdict takes them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Literal

Resource = Literal["latency", "token", "cost", "turn"]


class Missing(Enum):
    """Stands where an arm has no score."""

    ERROR = "error"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True, kw_only=True)
class Scores:
    """What a `delta_fn` may return: scores in 0..1, higher is better, `None` for one that is unknown.

    Give `recorded` and `control` where you have both. Where no trace has both, one serves as both.
    """

    candidate: float | None
    control: float | None = None
    recorded: float | None = None


@dataclass(slots=True, kw_only=True)
class ArmScores:
    """One metric's scores in 0..1 for one case, with an entry for each repeat.

    `recorded` is `None` where there is no separate recorded score, and `Missing.UNKNOWN` where
    there is a recording that could not be scored. With `delta_only`, only the difference between the
    arms is known: `control` is 0 and `candidate` is in -1..1. `control_again` and
    `candidate_again` hold the rechecks: replays that the verdict asked for, to settle a doubt.
    With `is_recording_waived` there is a recording that was not worth scoring, and `recorded` is `None`.
    """

    recorded: float | Missing | None
    control: tuple[float | Missing, ...]
    candidate: tuple[float | Missing, ...]
    delta_only: bool = False
    control_again: tuple[float | Missing, ...] = ()
    candidate_again: tuple[float | Missing, ...] = ()
    is_recording_waived: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Causes:
    """Why a case lacks scores.

    Attributes:
        control, candidate: A label, such as a tool or an exception. Only equal labels offset each other.
        lost: An outage or the judge is to blame, so running again can fill the gap.
        same_output: Both arms gave one output, so no harm can hide in its missing score.
    """

    control: str = ""
    candidate: str = ""
    lost: bool = False
    same_output: bool = False


@dataclass(slots=True, kw_only=True)
class Outcome:
    """One case's result.

    Attributes:
        cluster: Cases that share it are resampled together.
        scores: The suite score: the weighted mean of the metrics.
        metrics: Each named metric, where there are several.
        slices: The groups that the case is in, such as `tag:billing`, `tool:refund` or
            `metadata.plan:pro`.
        use: The control's and the candidate's mean seconds, tokens, dollars and turns, where both are known.
        weight: The case's share of its trace.
        content: A hash of the trace's conversation, by which copies under other ids are known.
    """

    trace_id: str
    cohort: str
    cluster: str
    scores: ArmScores
    turn: int | None = None
    step: int | None = None
    metrics: dict[str, ArmScores] | None = None
    slices: tuple[str, ...] = ()
    use: dict[Resource, tuple[float, float]] | None = None
    weight: float = 1.0
    content: str | None = None
    causes: Causes | None = None

    @property
    def key(self) -> tuple[str, int | None, int | None]:
        return self.trace_id, self.turn, self.step


Arm = Literal["recorded", "control", "candidate"]


CaseKey = tuple[str, int | None, int | None]
"""A trace id, a turn and a step."""


def case_label(trace_id: str, turn: int | None, step: int | None) -> str:
    """A case's name. The first turn goes without saying."""
    return trace_id + (f" turn {turn}" if turn else "") + ("" if step is None else f" step {step}")


def shares_of(cases: Iterable[CaseKey]) -> dict[CaseKey, float]:
    """Each case's share of its trace. Turns count alike, and a turn's last step carries half of it."""
    traces: defaultdict[str, defaultdict[int | None, list[CaseKey]]] = defaultdict(lambda: defaultdict(list))
    for key in cases:
        traces[key[0]][key[1]].append(key)
    shares = {}
    for turns in traces.values():
        for keys in turns.values():
            *calls, answer = sorted(keys, key=lambda key: key[2] or 0)
            shares.update({key: 0.5 / len(calls) / len(turns) for key in calls})
            shares[answer] = (0.5 if calls else 1) / len(turns)
    return shares
