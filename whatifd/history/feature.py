"""History's part in a fork: the baseline run as a control, the comparison with it, and the record."""

from whatifd.config import Config
from whatifd.experiment.features import Contribution, Ending, Feature
from whatifd.history.agent import Agent, agent_of
from whatifd.history.control import BaselineControl
from whatifd.history.run_history import RunHistory
from whatifd.report.data import ReportData
from whatifd.types.manifest import RunManifest


class HistoryFeature(Feature):
    def __init__(self, config: Config, runtime: RunManifest) -> None:
        self._history = RunHistory(config, runtime)
        self._control, self._agent = None, Agent()
        if config.control.mode == "baseline" and (baseline := self._history.baseline):
            repeats = None if config.source.fixed_set else config.target.repeats
            self._control = BaselineControl(self._history, baseline.run_id, config.folder, repeats)
        self.earlier_scores = self._control

    def contribute(self, ending: Ending) -> Contribution:
        self._agent = agent_of(ending)
        if not ending.is_sample:
            return Contribution()
        rejudged = bool(self._control and self._control.is_rejudged)
        history, findings = self._history.compare(
            ending.outcomes, ending.runtime, rejudged=rejudged, undrawn=ending.undrawn
        )
        return Contribution(findings=findings, sections={"history": history})

    def record(self, report: ReportData, *, complete: bool) -> None:
        self._history.record(report, complete=complete, agent=self._agent)
