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
        if self.is_rejudged and key in self._outputs:
            return [Attempt(output=self._outputs[key]) for _ in given]
        return [Attempt(given=scores or {"": Missing.UNKNOWN}) for scores in given]

    @cached_property
    def _outputs(self) -> dict[CaseKey, ReplayOutput]:
        try:
            report = BaseReport.load(full_reports(self._folder, self.run_id)[0])
        except WhatifdError:
            return {}
        if report.methodology.control.repeats > 1:  # Its report kept only each case's worst output.
            return {}
        outputs = {
            (row.trace_id, row.turn, row.step): ReplayOutput(
                arm.text,
                [ToolSpan(call.name, call.args, call.output, error=call.error) for call in arm.tool_calls],
            )
            for row in report.traces
            if row.candidate is not None and row.evidence
            # A revisit repeats some cases, and the worst of those repeats would be too easy to match.
            if (arm := row.evidence.first_repeat.get("candidate") or row.evidence.candidate)
        }
        # To drop only the altered outputs would leave their cases with no control, and hide harm to them.
        return {} if _REDACTED.search(repr(outputs)) else outputs
