"""The labels' part in a fork."""

from typing import TypeVar

from whatifd.base.hashing import digest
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
        names, arms = [ending.change], ending.arms
        # The edits name the change too, since CI may merge them into a base that has moved on.
        if arms.config.target.runs_users_code and arms.choice.edits and (hunks := arms.choice.edits.hunks):
            names.append(digest(arms.edits, [(h.path, h.old.split(), h.new.split()) for h in hunks]))
        return Contribution(sections={"labels": Labels(change=names)})

    def amend(self, report: _Report) -> _Report:
        return with_labels(report, load_labels(self._project))
