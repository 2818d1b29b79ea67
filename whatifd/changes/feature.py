"""The change's part in a fork: a section of every report."""

from whatifd.changes.split import SplitChange
from whatifd.experiment.features import Contribution, Ending, Feature


class ChangeFeature(Feature):
    def contribute(self, ending: Ending) -> Contribution:
        split = SplitChange(ending.arms, [pair.case for pair in ending.pairs])
        return Contribution(sections={"change": split.record()})
