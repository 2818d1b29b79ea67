"""Harm that is known of an offer before its verdict, and that its sample may miss."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta

from whatifd.base.home import home_of
from whatifd.experiment.features import Contribution, Ending, Feature
from whatifd.experiment.results import Pair
from whatifd.explain.symptoms import hints_at_harm
from whatifd.report.result import BaseReport
from whatifd.review.change_names import change_names
from whatifd.verdict.records import Finding

_FORK = "For a verdict on all the evidence, apply this and run whatifd fork."


class HarmRemains(Feature):
    """That many of the search's cases still do badly."""

    def __init__(self, cases: int) -> None:
        self._cases = cases

    def findings(self, pairs: Sequence[Pair]) -> Iterable[Finding]:
        still = "still does" if self._cases == 1 else "still do"
        yield Finding(
            code="harm_not_explained",
            severity="blocks_ship",
            message=f"{self._cases} of the cases that got worse {still}, and no edit was found to cause it.",
            fix=f"Read the run's worse cases in whatifd view. {_FORK}",
        )


class BlockedBefore(Feature):
    """An offer has its own draws, so it would be a fresh chance for a change that `fork` has blocked."""

    def __init__(self, kind: type[BaseReport]) -> None:
        self._kind = kind

    def contribute(self, ending: Ending) -> Contribution:
        blocked = (r for r in self._forks(ending) if r.verdict_state != "ship" and hints_at_harm(r))
        if not (report := next(blocked, None)):
            return Contribution()
        run_id = report.runtime.run_id
        finding = Finding(
            code="offer_blocked_before",
            severity="blocks_ship",
            message=f"Run {run_id} tested this very change, and did not pass it.",
            fix=f"Read that run with whatifd view {run_id}. {_FORK}",
        )
        return Contribution(findings=[finding])

    def _forks(self, ending: Ending) -> Iterator[BaseReport]:
        """The recent kept runs of the same change, under the same scorer."""
        config, now = ending.arms.config, ending.runtime
        names = [name.encode() for name in change_names(ending)]
        oldest = now.started_at - timedelta(days=config.trust_floor.max_cache_age_days)
        for path in sorted((home_of(config.folder) / "evidence").glob("*.json"), reverse=True):
            if any(map(path.read_bytes().__contains__, names)):  # Far quicker than opening each report.
                then = (report := self._kind.load(path)).runtime
                scorers = {(each.fingerprints.judge, each.fingerprints.rubric) for each in (then, now)}
                if len(scorers) == 1 and then.started_at > oldest:
                    yield report
