"""History's part in a fork: the baseline run as a control, the comparison with it, and the record."""

from collections.abc import Collection

from whatifd.config import Config
from whatifd.experiment.features import Contribution, Ending, Feature
from whatifd.history.agent import Agent, agent_of
from whatifd.history.control import BaselineControl
from whatifd.history.run_history import RunHistory
from whatifd.report.data import ReportData
from whatifd.types.manifest import RunManifest
from whatifd.verdict.outcome import CaseKey


class HistoryFeature(Feature):
    def __init__(self, config: Config, runtime: RunManifest) -> None:
        self._history = RunHistory(config, runtime)
        self._control, self._agent = None, Agent()
        self._left_out: Collection[CaseKey] = ()
        if config.control.mode == "baseline" and (baseline := self._history.baseline):
            repeats = None if config.source.fixed_set else config.target.repeats
            self._control = BaselineControl(self._history, baseline.run_id, config.folder, repeats)
        self.earlier_scores = self._control

    def contribute(self, ending: Ending) -> Contribution:
        self._agent, self._left_out = agent_of(ending), ending.further_turns
        if not ending.is_sample:
            return Contribution()
        rejudged = bool(self._control and self._control.is_rejudged)
        history, findings = self._history.compare(
            [outcome for outcome in ending.outcomes if outcome.key not in self._left_out],
            ending.runtime,
            rejudged=rejudged,
            undrawn=ending.undrawn,
        )
        return Contribution(findings=findings, sections={"history": history})

    def record(self, report: ReportData, *, complete: bool) -> None:
        rows = [row for row in report.traces if (row.trace_id, row.turn, row.step) not in self._left_out]
        self._history.record(report.model_copy(update={"traces": rows}), complete=complete, agent=self._agent)
