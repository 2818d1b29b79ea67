"""Which earlier blocks a run must answer for.

A block belongs to its config's later runs, and to any run in the repository that keeps a part of its change.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from whatifd.base.hashing import digest
from whatifd.experiment.arms import Arms
from whatifd.experiment.change_parts import parts_of
from whatifd.replay.case import Case
from whatifd.store.repeats import StoredRun

_UNKNOWN_CODE = "?"


def hashed_parts(arms: Arms, cases: Sequence[Case]) -> frozenset[str]:
    """Where there is nothing else, code with no base commit to compare it with is one part."""
    edits, target = arms.choice.edits, arms.config.target
    files = (path for path in edits.files if not edits.is_aside(path)) if edits else ()
    parts = frozenset(digest(part)[:16] for part in parts_of(arms, cases, files))
    if parts or not target.runs_users_code or (edits and edits.base):
        return parts
    return frozenset([_UNKNOWN_CODE + digest(target.runner)[:16]])


@dataclass(frozen=True, kw_only=True)
class Work:
    """Today's config, branch and change."""

    project: Path
    series: str
    branch: str | None
    experiment: str
    parts: frozenset[str] = frozenset()

    def answers_for(self, blocked: StoredRun, runs: Sequence[StoredRun]) -> bool:
        is_related = self._config_of(blocked) == self._config or self.parts & blocked.summary.parts
        return bool(is_related) and not any(self._lifts(run, blocked) for run in runs)

    def last_asked(self, runs: Sequence[StoredRun]) -> bool:
        """Whether this config's newest run had `history.accept_earlier_harm`. `runs` are newest first."""
        return next((r.summary.asked_to_accept for r in runs if self._config_of(r) == self._config), False)

    def _lifts(self, run: StoredRun, blocked: StoredRun) -> bool:
        new, old = run.summary, blocked.summary
        if self._config_of(run) not in (self._config, self._config_of(blocked)):
            return False
        is_later = new.created > old.created
        if new.accepts_harm and is_later:
            return True
        # A comparison's other candidates were meant to lose.
        follows = run.run == blocked.run or (is_later and new.is_kept)
        is_elsewhere = old.branch == self.branch != new.branch
        return new.verdict == "ship" and follows and not (is_elsewhere or self._goes_back(old.parts, run))

    def _goes_back(self, blocked: frozenset[str], ship: StoredRun) -> bool:
        """It keeps a part of the blocked change that did not ship, or keeps one without what mended it.

        Of code that cannot be taken apart, only the very version that shipped is known not to.
        """
        kept, shipped = self.parts & blocked, ship.summary.parts
        if any(part.startswith(_UNKNOWN_CODE) for part in kept):
            return ship.experiment != self.experiment
        return bool(kept - shipped or (kept and shipped - blocked - self.parts))

    @property
    def _config(self) -> tuple[Path, str]:
        return self.project, self.series

    @staticmethod
    def _config_of(run: StoredRun) -> tuple[Path, str]:
        return run.project, run.summary.series
