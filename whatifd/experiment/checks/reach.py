"""Harm to the few cases that a part of the change reaches.

The other cases score alike in both arms, and pull the cohort's mean to zero. A small group can also fall
by chance, so one that fell is replayed again before it is judged.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import ceil, fsum, sqrt
from statistics import fmean, variance

from whatifd.base.estimate import TOLERANCE
from whatifd.experiment.arms import Arms
from whatifd.experiment.results import Pair, Score
from whatifd.experiment.suite import Suite
from whatifd.models.names import inspect_name
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.outcome import Arm, CaseKey, Missing, Outcome
from whatifd.verdict.records import Finding

_ARMS: tuple[Arm, ...] = ("control", "candidate")
_RECHECKS_OF_A_GROUP, _MOST_OF_A_CASE = 32, 12
_BROKEN = 0.5


class Group:
    """The cases that one part of the change reached. `drop` is how far their mean fell."""

    def __init__(self, outcomes: Sequence[Outcome], policy: DecisionPolicy) -> None:
        self._outcomes, self._policy = outcomes, policy
        pairs = [(outcome.weight, *pair) for outcome in outcomes if (pair := _pair(outcome))]
        total = fsum(weight for weight, _, _ in pairs) or 1
        self.drop = fsum(weight * (fmean(old) - fmean(new)) for weight, old, new in pairs) / total
        self._error = sqrt(fsum(w**2 * (_noise(old) + _noise(new)) for w, old, new in pairs)) / total

    @property
    def has_fallen(self) -> bool:
        """The limit allows for the noise that replays of one case show, up to `max_slice_drop`."""
        least = self._policy.critical_mean_drop
        limit = min(least + 2 * self._error, max(least, self._policy.max_slice_drop))
        return self.drop > limit + TOLERANCE

    @property
    def rechecks(self) -> int:
        """How many rechecks each case needs in each arm. An unlucky control may hide a broken group."""
        below_recordings = [
            outcome.scores.recorded - fmean(_known(outcome.scores.candidate) or [0])
            for outcome in self._outcomes
            if isinstance(outcome.scores.recorded, float | int)
        ]
        if (
            self.drop > self._policy.critical_mean_drop + TOLERANCE
            or fmean(below_recordings or [0]) > _BROKEN
        ):
            return min(_MOST_OF_A_CASE, ceil(_RECHECKS_OF_A_GROUP / len(self._outcomes)))
        return 0


def reach_rechecks(arms: Arms, results: Sequence[Pair], suite: Suite) -> list[tuple[CaseKey, Arm]]:
    """The replays that the first doubtful group still lacks."""
    for _, reached, group in _groups(arms, results, suite) if arms.choice.is_replayed else ():
        count = group.rechecks
        if lacking := [
            (r.key, arm) for r in reached for arm in _ARMS for _ in range(len(r.again[arm]), count)
        ]:
            return lacking
    return []


def reach_findings(arms: Arms, results: Sequence[Pair], suite: Suite) -> Iterator[Finding]:
    total = len(_baseline(results))
    for key, reached, group in _groups(arms, results, suite):
        extent = f"change.{key} reached only {len(reached):,} of the {total:,} baseline cases"
        narrow = "narrow selection.baseline_cohort.filter to the traces that the change reaches."
        if group.has_fallen:
            yield Finding(
                code="changed_cases_fell",
                severity="blocks_ship",
                message=f"{extent}, and those moved by {-group.drop:+.3f}, which the cohort's mean hides.",
                fix=f"Read them in whatifd view, and mend the change. For more evidence, {narrow}",
                cohort="baseline",
            )
        elif key.startswith("prompt_edits") or 2 * len(reached) < total:
            yield Finding(
                code="change_partly_applied",
                severity="degrades_trust",
                message=f"{extent}, which dilutes its effect.",
                fix=f"To measure it, {narrow}",
            )


def _groups(arms: Arms, results: Sequence[Pair], suite: Suite) -> Iterator[tuple[str, list[Pair], Group]]:
    """Each key of `change` that reached some of the baseline cases, but not all."""
    baseline, reached = _baseline(results), defaultdict[str, list[Pair]](list)
    for result in baseline:
        for key, setting in _keys_that_differ(arms, result):
            if _may_have_read(result, setting):
                reached[key].append(result)
    for key, group in reached.items():
        if len(group) < len(baseline):
            yield key, group, Group([suite.outcome(result) for result in group], arms.config.decision)


def _baseline(results: Sequence[Pair]) -> list[Pair]:
    return [result for result in results if result.case.cohort == "baseline" and not result.is_new]


def _keys_that_differ(arms: Arms, result: Pair) -> Iterator[tuple[str, str]]:
    """Each key of `change` that makes the arms differ in this case, with the setting that carries it."""
    change, case = arms.edits, result.case
    for position in sorted(arms.matched_edits(case)):
        yield f"prompt_edits[{position}]", "system_prompt"
    old, new = (arms.variant(arm).settings(case) for arm in _ARMS)
    if old.system_prompt != new.system_prompt and not change.prompt_edits:
        yield change.prompt_key, "system_prompt"
    if change.model and (inspect_name(old.model or "") or old.model) != (
        inspect_name(change.model) or change.model
    ):
        yield "model", "model"
    if change.tools is not None and change.tools != arms.original.tools(case):
        yield "tools_file", "tools"
    for key, value in change.overrides.items():
        if old.overrides.get(key) != value and arms.candidate.takes(case, key):
            yield f"overrides.{key}", f"overrides.{key}"


def _may_have_read(result: Pair, setting: str) -> bool:
    reads = (attempt.replay.keys_read if attempt.replay else None for attempt in result.candidate)
    return any(read is None or setting in read for read in reads)


def _pair(outcome: Outcome) -> tuple[list[float], list[float]] | None:
    """The control's scores and the candidate's. An arm with no score at all counts against the change."""
    scores = outcome.scores
    old = _known([*scores.control, *scores.control_again])
    new = _known([*scores.candidate, *scores.candidate_again])
    if new and not old:
        old = _known([] if scores.recorded is None else [scores.recorded])
    return (old, new or [0]) if old else None


def _known(scores: Sequence[Score]) -> list[float]:
    """With errors as 0, and without unknown scores. Empty where there is no real score."""
    real = [score for score in scores if not isinstance(score, Missing)]
    return real and real + [0] * scores.count(Missing.ERROR)


def _noise(scores: list[float]) -> float:
    """The variance of their mean."""
    return variance(scores) / len(scores) if len(scores) > 1 else 0
