"""The cases that earlier runs of an experiment had and this one lacks, as under another seed or window."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from statistics import fmean

import numpy as np

from whatifd.base.estimate import TOLERANCE
from whatifd.base.hashing import digest
from whatifd.stats import Sample, numbered
from whatifd.store.repeats import CaseMove
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.outcome import ArmScores, Missing, Outcome


def move_of(outcome: Outcome, gates: Collection[str]) -> CaseMove:
    """The parts of a dict score are gates where their metric is."""
    gated = {
        name: scores
        for name, scores in (outcome.metrics or {}).items()
        if name in gates or name.rpartition(".")[0] in gates
    }
    deltas = {name: _delta(scores) for name, scores in {"": outcome.scores, **gated}.items()}
    known = {name: delta for name, delta in deltas.items() if delta is not None}
    return CaseMove(digest(outcome.cluster)[:16], outcome.weight, known)


def passes_together(runs: Sequence[Mapping[str, CaseMove]], policy: DecisionPolicy) -> bool:
    """Whether the runs' cases, each counted once, rule out harm on the suite score and on each gate."""
    return all(
        _passes(runs, name, policy) for name in {n for run in runs for m in run.values() for n in m.deltas}
    )


def _passes(runs: Sequence[Mapping[str, CaseMove]], name: str, policy: DecisionPolicy) -> bool:
    cases = defaultdict(list)
    for case, move in (item for run in runs for item in run.items() if name in item[1].deltas):
        cases[case].append(move)
    delta = Sample.of(
        np.array([fmean(move.deltas[name] for move in moves) for moves in cases.values()]),
        numbered(moves[0].cluster for moves in cases.values()),
        np.array([moves[0].weight for moves in cases.values()]),
    )
    is_within = delta.mean >= -policy.max_mean_drop - TOLERANCE
    return is_within and delta.above(-policy.critical_mean_drop, 1 - policy.confidence)


def _delta(scores: ArmScores) -> float | None:
    """With errors as 0, and an arm with no known score as its rechecks, or else against the change."""
    control = _mean(scores.control, scores.control_again)
    candidate = _mean(scores.candidate, scores.candidate_again)
    return None if control is None else (candidate or 0) - control


def _mean(*tries: Sequence[float | Missing]) -> float | None:
    for scores in tries:
        if known := [0 if isinstance(s, Missing) else s for s in scores if s is not Missing.UNKNOWN]:
            return fmean(known)
    return None
