"""Whether the scorer could see the harm in a conversation that the simulated user left early."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from whatifd.experiment.arms import Arms
from whatifd.experiment.results import Attempt, CaseResults, Pair
from whatifd.experiment.session import Session
from whatifd.experiment.suite import Suite
from whatifd.replay.transcript import whole_output
from whatifd.scoring.identity import applies_rubric
from whatifd.stats.signs import is_apart
from whatifd.verdict.outcome import Missing
from whatifd.verdict.records import Finding

_MOST_CUT = 20
_STANDARD_ERRORS = 1.96


class EarlyEnds:
    """A scorer that only looks for faults passes a conversation that stops before the turn that has one.

    So where the candidate's are the shorter, the recordings are cut to that length, and must then score less.
    The built-in judge is spared this, since it is shown all that the recorded user wanted.
    """

    def __init__(self, session: Session, arms: Arms) -> None:
        self._session, self._arms = session, arms
        self._shortened = 0
        self._cut: list[CaseResults] = []

    async def complete(self, pairs: Sequence[Pair]) -> None:
        config, control = self._arms.config, self._arms.control.variant
        metrics = (metric for metric in config.scorer.all_metrics if metric.weight or metric.gate)
        shortened = _shortened(pairs, tolerance=config.decision.max_mean_drop / 2)
        self._cut, self._shortened = [], len(shortened)
        if not shortened or any(applies_rubric(config, metric) for metric in metrics):
            return
        for pair in shortened[:_MOST_CUT]:
            if whole := pair.case.recorded:
                cut = Attempt(whole_output(whole.turns[: _turns(pair.candidate[0])]))
                self._cut.append(
                    CaseResults(pair.case, pair.recorded or Attempt(whole), {control.name: [cut]})
                )
        await self._session.finish([self._session.plan(result, [control]) for result in self._cut])

    def findings(self, suite: Suite) -> Iterator[Finding]:
        scores = [[suite.score(attempt) for attempt in result.attempts] for result in self._cut]
        drops = [
            old - new for old, new in scores if not (isinstance(old, Missing) or isinstance(new, Missing))
        ]
        if scores and fmean(drops or [0]) < self._arms.config.decision.critical_mean_drop:
            yield Finding(
                code="early_end_not_scored",
                severity="blocks_ship",
                message=f"With the change {self._shortened:,} conversations ended sooner, and the scorer "
                "rates a recording that is cut off there as it does the whole. Harm in the later turns could "
                "not show.",
                fix="Score whether the goal was met. Put your present scorer and the built-in judge under "
                "scorer.metrics:\n- {name: judge, gate: true}",
            )


def _shortened(pairs: Sequence[Pair], *, tolerance: float) -> list[Pair]:
    """Those whose candidate ended before its recording, if it tends to end before the control."""
    ended = [pair for pair in pairs if _turns(pair.candidate[0])]
    lengths = [(_turns(p.control[0]) or len(p.case.turns), _turns(p.candidate[0])) for p in ended]
    if not is_apart([(new - old) / max(old, new) for old, new in lengths], -tolerance, 1, _STANDARD_ERRORS):
        return []
    return [pair for pair in ended if _turns(pair.candidate[0]) < len(pair.case.turns)]


def _turns(attempt: Attempt) -> int:
    return len(attempt.output.turns) if attempt.output else 0
