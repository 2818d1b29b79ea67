"""Each run's scores, kept for later runs of the same experiment.

They hold no trace content, so CI keeps them. A file's name has its experiment, its run and its series. The
runs of a series are those of one config, whatever was edited between them.
"""

import time
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from whatifd.base.home import home_of, open_home, write_whole
from whatifd.errors import WhatifdError
from whatifd.verdict.outcome import Arm, CaseKey, Missing
from whatifd.verdict.records import VerdictState

FOLDER = "repeats"
VERSION = 1
_MOST_RUNS = 20


@dataclass(frozen=True)
class Repeat:
    """One replay's suite score, under the name "", and each metric's. `origin` tells one that was reused."""

    origin: str
    scores: dict[str, float | Missing]
    cause: str = ""


ArmRepeats = dict[Arm, list[Repeat]]


@dataclass(frozen=True)
class CaseMove:
    """A baseline case's delta on the suite score, under the name "", and on each gate."""

    cluster: str
    weight: float
    deltas: dict[str, float]


@dataclass(frozen=True)
class Fall:
    """A case that got worse, and the score that fell most: the suite's, as "", or a gate."""

    trace_id: str
    turn: int | None
    step: int | None
    score: str

    @property
    def key(self) -> CaseKey:
        return self.trace_id, self.turn, self.step


@dataclass(frozen=True, kw_only=True)
class RunScores:
    """One run's verdict, and each case's repeats.

    Attributes:
        starts_again: It sets the runs before it aside.
        rechecks: As many of a case's rechecks as both arms had.
        by_probe: A probe held it back, on cases that are not among these.
        falls: The cases that fell furthest, the probes' too.
        is_kept: False for one of the candidates that `compare` or `explain` tried.
        branch: A hash of its name. With `commit`, it tells one line of work from another.
    """

    version: int = VERSION
    created: float
    verdict: VerdictState
    starts_again: bool
    cases: dict[str, ArmRepeats]
    rechecks: dict[str, ArmRepeats] = field(default_factory=dict)
    moves: dict[str, CaseMove] = field(default_factory=dict)
    by_probe: bool = False
    falls: list[Fall] = field(default_factory=list)
    is_kept: bool = True
    branch: str | None = None
    commit: str | None = None

    @property
    def found_harm(self) -> bool:
        return self.verdict == "dont_ship" or self.by_probe


def save_scores(project: Path, experiment: str, run: str, scores: RunScores, *, series: str) -> None:
    path = open_home(project, FOLDER) / f"{experiment}-{run}.{series}.json"
    write_whole(path, msgspec.json.encode(scores).decode())


def earlier_scores(project: Path, experiment: str, run: str, *, max_age_s: float) -> list[RunScores]:
    """Those of the experiment's other runs, newest first: the last 20, and any before them that saw harm."""
    paths = (home_of(project) / FOLDER).glob(f"{experiment}-*.json")
    every = [_read(path) for path in paths if _run_of(path) != run]
    recent = [scores for scores in every if scores.created > time.time() - max_age_s]
    recent.sort(key=lambda scores: scores.created, reverse=True)
    # A run that started again is kept too, since it sets that harm aside.
    lasting = [s for s in recent[_MOST_RUNS:] if s.found_harm or s.starts_again]
    return [*recent[:_MOST_RUNS], *lasting]


def scores_since_ship(
    project: Path, series: str, run: str, *, max_age_s: float, branch: str | None = None
) -> list[RunScores]:
    """Those of the series' other runs since it last shipped or started again, newest first.

    Only a run on this branch ends what this branch saw. A comparison that had a candidate to ship is left
    out, since its others were meant to lose.
    """
    written = {path: path.stat().st_mtime for path in (home_of(project) / FOLDER).glob(f"*.{series}.json")}
    found: list[tuple[str, RunScores]] = []
    has_ended_elsewhere = False
    for path in sorted(written, key=written.__getitem__, reverse=True):
        if _run_of(path) == run:
            continue
        scores = _read(path)
        if scores.created <= time.time() - max_age_s:
            break
        is_own, has_shipped = scores.branch == branch, scores.verdict == "ship" and scores.is_kept
        if not has_shipped and (is_own or not has_ended_elsewhere):
            found.append((_run_of(path), scores))
        if has_shipped or scores.starts_again:
            if is_own:
                break
            has_ended_elsewhere = True
    shipped = {name for name, scores in found if scores.verdict == "ship"}
    return [scores for name, scores in found if name not in shipped]


def _run_of(path: Path) -> str:
    return path.name.partition(".")[0].partition("-")[2]


def _read(path: Path) -> RunScores:
    try:
        scores = msgspec.json.decode(path.read_bytes(), type=RunScores)
        if scores.version == VERSION:
            return scores
    except (OSError, msgspec.MsgspecError):
        pass
    raise WhatifdError(
        f"{path} holds an earlier run's scores, but is damaged or from a later whatifd. Upgrade whatifd, or "
        "delete the file to go on without them."
    )
