"""The labels' part in a fork."""

from typing import TypeVar

from whatifd.base.hashing import digest
from whatifd.config import Config
from whatifd.experiment.features import Contribution, Ending, Feature
from whatifd.experiment.results import Pair
from whatifd.report.data import ReportData
from whatifd.review.change_names import change_names
from whatifd.review.change_parts import change_parts
from whatifd.review.labelled import with_labels
from whatifd.review.records import Labels
from whatifd.review.store import load_labels

_Report = TypeVar("_Report", bound=ReportData)


class LabelsFeature(Feature):
    def __init__(self, config: Config) -> None:
        self._project = config.folder
        load_labels(self._project)  # Fail on a damaged file before paying.

    def contribute(self, ending: Ending) -> Contribution:
        is_fixed = ending.arms.config.source.fixed_set
        steady = [digest(pair.key) for pair in ending.pairs if is_fixed and _is_steady(pair)]
        labels = Labels(change=change_names(ending), parts=change_parts(ending), steady=steady)
        return Contribution(sections={"labels": labels})

    def amend(self, report: _Report) -> _Report:
        return with_labels(report, load_labels(self._project))


def _is_steady(pair: Pair) -> bool:
    """Whether each arm gave one output, in several repeats."""
    arms = (
        [
            each.output and (each.output.text, [(c.name, c.args) for c in each.output.tool_spans])
            for each in arm
        ]
        for arm in (pair.control, pair.candidate)
    )
    return len(pair.candidate) > 1 and all(output == outputs[0] for outputs in arms for output in outputs)
