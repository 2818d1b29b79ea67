"""History's part in a fork: the baseline run as a control, the comparison with it, and the record."""

from whatifd.config import Config
from whatifd.experiment.features import Contribution, Ending, Feature
from whatifd.history.control import BaselineControl
from whatifd.history.run_history import open_history
from whatifd.report.data import ReportData
from whatifd.types.manifest import RunManifest


class HistoryFeature(Feature):
    def __init__(self, config: Config, runtime: RunManifest) -> None:
        self._line = open_history(config, runtime)
        self._control = None
        if config.control.mode == "baseline" and self._line.baseline:
            self.earlier_scores = self._control = BaselineControl(
                config, self._line, self._line.baseline.run_id
            )

    def contribute(self, ending: Ending) -> Contribution:
        if not ending.is_sample:
            return Contribution()
        rejudged = bool(self._control and self._control.is_rejudged)
        history, findings = self._line.compare(
            ending.outcomes, ending.runtime, rejudged=rejudged, undrawn=ending.undrawn
        )
        return Contribution(findings=findings, sections={"history": history})

    def record(self, report: ReportData, *, complete: bool) -> None:
        self._line.record(report, complete=complete)
