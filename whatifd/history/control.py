"""A baseline run as the control."""

import re
from functools import cached_property
from pathlib import Path

from whatifd.contract import ReplayOutput, ToolSpan
from whatifd.errors import WhatifdError
from whatifd.experiment.results import Attempt
from whatifd.history.run_history import RunHistory
from whatifd.replay.case import Case
from whatifd.report.result import BaseReport
from whatifd.store.reports import full_reports
from whatifd.verdict.outcome import CaseKey, Missing

_REDACTED = re.compile(r"\[(key|credential)\]")


class BaselineControl:
    """Gives the baseline's scores. Where the judge has changed, it gives its outputs, to be judged again."""

    def __init__(self, history: RunHistory, run_id: str, folder: Path, repeats: int | None) -> None:
        """Without `repeats`, it gives all that the baseline has of each case."""
        self._history, self.run_id, self._folder, self._repeats = history, run_id, folder, repeats

    @property
    def is_rejudged(self) -> bool:
        return not self._history.same_judge and bool(self._outputs)

    def attempts(self, case: Case) -> list[Attempt] | None:
        """One for each repeat, or `None` for a case that the baseline lacks."""
        key = case.trace.trace_id, case.turn, case.step
        repeats = self._repeats or self._history.repeats_of(key)
        given = [self._history.control_scores(key, repeat) for repeat in range(repeats)]
        if given[0] is None:
            return None
        # Any other run may have become the baseline with outputs that no metric read and nobody accepted.
        accepted = self._shown.get(key) if self._history.is_pinned else None
        if self.is_rejudged and key in self._outputs:
            return [Attempt(output=self._outputs[key], accepted=accepted) for _ in given]
        return [Attempt(given=scores or {"": Missing.UNKNOWN}, accepted=accepted) for scores in given]

    @cached_property
    def _report(self) -> BaseReport | None:
        try:
            return BaseReport.load(full_reports(self._folder, self.run_id)[0])
        except WhatifdError:
            return None

    @cached_property
    def _shown(self) -> dict[CaseKey, ReplayOutput]:
        return {
            (row.trace_id, row.turn, row.step): ReplayOutput(
                arm.text,
                [ToolSpan(call.name, call.args, call.output, error=call.error) for call in arm.tool_calls],
            )
            for row in (self._report.traces if self._report else ())
            if row.candidate is not None and row.evidence
            # A revisit repeats some cases, and the worst of those repeats would be too easy to match.
            if (arm := row.evidence.first_repeat.get("candidate") or row.evidence.candidate)
        }

    @cached_property
    def _outputs(self) -> dict[CaseKey, ReplayOutput]:
        # After repeats, its report kept only each case's worst output.
        if not self._report or self._report.methodology.control.repeats > 1:
            return {}
        # To drop only the altered outputs would leave their cases with no control, and hide harm to them.
        return {} if _REDACTED.search(repr(self._shown)) else self._shown
