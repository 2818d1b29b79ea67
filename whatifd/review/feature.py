"""The labels' part in a fork."""

from typing import TypeVar

from whatifd.config import Config
from whatifd.experiment.features import Contribution, Ending, Feature
from whatifd.report.data import ReportData
from whatifd.review.labelled import with_labels
from whatifd.review.records import Labels
from whatifd.review.store import load_labels

_Report = TypeVar("_Report", bound=ReportData)


class LabelsFeature(Feature):
    def __init__(self, config: Config) -> None:
        self._project = config.folder
        load_labels(self._project)  # Fail on a damaged file before paying.

    def contribute(self, ending: Ending) -> Contribution:
        return Contribution(sections={"labels": Labels(change=ending.change)})

    def amend(self, report: _Report) -> _Report:
        return with_labels(report, load_labels(self._project))
