"""Harm that labels showed, in a change that has since been edited and is partly still there.

The scorer may be blind to that harm, so no replay can tell a mend from another edit. Only new labels can.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from whatifd.review.harm import sample_of, shows_harm, suggests_harm
from whatifd.review.pairs import OutputPair
from whatifd.review.records import Labels
from whatifd.review.store import LabelFile
from whatifd.review.votes import Vote, votes_on
from whatifd.types.policy import DecisionPolicy

_FEWEST_LABELS = 10


@dataclass(frozen=True)
class _Review:
    """One change's sittings, and their random labels."""

    files: list[LabelFile]
    votes: list[Vote]

    @property
    def parts(self) -> set[str]:
        return {part for file in self.files for part in file.parts}

    @property
    def steadily_worse(self) -> set[str]:
        return {vote.trace_id for vote in self.votes if vote.is_steady and vote.value < 0}


@dataclass(frozen=True, kw_only=True)
class EditedHarm:
    """`votes` are the random labels on this run's change, and `started_at` is when the run began."""

    section: Labels
    pairs: Sequence[OutputPair]
    votes: Sequence[Vote]
    policy: DecisionPolicy
    started_at: datetime

    def unchecked(self, files: Sequence[LabelFile]) -> list[LabelFile]:
        """The sittings that saw harm in a part of this change, which no later labels have cleared."""
        reviews, found = list(self._reviews(files)), []
        for review in reviews:
            shared = review.parts.intersection(self.section.parts)
            if not shared or review.files[0].started_at > self.started_at:
                continue
            if (harm := self._harm(review)) is None or self._clears(self.votes, review, harm):
                continue
            later = (r for r in reviews if r.files[-1].started_at > review.files[0].started_at)
            clean = (r for r in later if self._harm(r) is None and self._clears(r.votes, review, harm))
            if shared.difference(*(each.parts for each in clean)):
                found += review.files
        return found

    def _reviews(self, files: Sequence[LabelFile]) -> Iterator[_Review]:
        """Those of other changes that share a part with this one."""
        own, parts = set(self.section.change), set(self.section.parts)
        left = [f for f in files if not f.picked and own.isdisjoint(f.change) and parts.intersection(f.parts)]
        while left:
            alike = [left[0], *(file for file in left[1:] if set(file.change) & set(left[0].change))]
            left = [file for file in left if file not in alike]
            names = [name for file in alike for name in file.change]
            yield _Review(alike, list(votes_on([], alike, names).sampled.values()))

    def _harm(self, review: _Review) -> float | None:
        """The net wins of its worst cohort, if its labels blocked it."""
        cohorts = {vote.cohort for vote in review.votes}
        groups = [[vote for vote in review.votes if vote.cohort == name] for name in cohorts]
        level = (1 - self.policy.confidence) / 2
        tests = (shows_harm, suggests_harm)
        blocked = [g for g in groups if any(test(g, limit=self._limit, level=level) for test in tests)]
        return min(
            (sample_of(group).mean for group in blocked), default=-1 if review.steadily_worse else None
        )

    def _clears(self, votes: Sequence[Vote], review: _Review, harm: float) -> bool:
        """Whether these labels show no harm, and are enough to have shown that much."""
        differing = [pair for pair in self.pairs if pair.differs and pair.is_sampled]
        to_see = review.steadily_worse & {pair.row.trace_id for pair in differing}
        if to_see - {vote.trace_id for vote in votes if vote.value >= 0}:
            return False
        if len(votes) >= len(differing):
            return sum(vote.value for vote in votes) >= -self._limit * max(len(votes), len(self.pairs))
        if len(votes) < _FEWEST_LABELS:
            return False
        sample = sample_of(votes)
        return sample.mean >= -self._limit and sample.above(harm, 1 - self.policy.confidence)

    @property
    def _limit(self) -> float:
        return min(self.policy.max_mean_drop, self.policy.max_baseline_regression_ratio)
