"""Each run's scores, kept for later runs of the same experiment.

They hold no trace content, so CI keeps them. A file's name has its experiment, its run and its series. The
runs of a series are those of one config, whatever was edited between them.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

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
class RunSummary:
    """One run's verdict, and what it tested.

    Attributes:
        starts_again: The scores of the runs before it no longer add to later ones.
        accepts_harm: The user set aside all that its series saw before it.
        asked_to_accept: `history.accept_earlier_harm` was set, whether or not that took effect.
        is_kept: False for one of the candidates that `compare` or `explain` tried.
        branch: A hash of its name. With `commit`, it tells one line of work from another.
        parts: Hashes of each sentence, setting and line of code in its change.
    """

    version: int = VERSION
    created: float
    verdict: VerdictState
    starts_again: bool
    accepts_harm: bool = False
    asked_to_accept: bool = False
    is_kept: bool = True
    series: str = ""
    branch: str | None = None
    commit: str | None = None
    parts: frozenset[str] = frozenset()


@dataclass(frozen=True, kw_only=True)
class RunScores(RunSummary):
    """With each case's repeats.

    Attributes:
        rechecks: As many of a case's rechecks as both arms had.
        by_probe: A probe held it back, on cases that are not among these.
        falls: The cases that fell furthest, the probes' too.
    """

    cases: dict[str, ArmRepeats]
    rechecks: dict[str, ArmRepeats] = field(default_factory=dict)
    moves: dict[str, CaseMove] = field(default_factory=dict)
    by_probe: bool = False
    falls: list[Fall] = field(default_factory=list)

    @property
    def found_harm(self) -> bool:
        return self.verdict == "dont_ship" or self.by_probe


_Stored = TypeVar("_Stored", bound=RunSummary)


def save_scores(project: Path, experiment: str, run: str, scores: RunScores) -> None:
    path = open_home(project, FOLDER) / f"{experiment}-{run}.{scores.series}.json"
    write_whole(path, msgspec.json.encode(scores).decode())


def earlier_scores(project: Path, experiment: str, run: str, *, max_age_s: float) -> list[RunScores]:
    """Those of the experiment's other runs, newest first: the last 20, and any before them that saw harm."""
    paths = (home_of(project) / FOLDER).glob(f"{experiment}-*.json")
    every = [_read(path, RunScores) for path in paths if _run_of(path) != run]
    recent = [scores for scores in every if scores.created > time.time() - max_age_s]
    recent.sort(key=lambda scores: scores.created, reverse=True)
    # A run that started again is kept too, since it sets that harm aside.
    lasting = [s for s in recent[_MOST_RUNS:] if s.found_harm or s.starts_again]
    return [*recent[:_MOST_RUNS], *lasting]


@dataclass(frozen=True)
class StoredRun:
    """`project` is the folder of its config. The candidates of one comparison share a `run`."""

    project: Path
    path: Path
    run: str
    summary: RunSummary

    @property
    def experiment(self) -> str:
        return self.path.name.partition("-")[0]

    def scores(self) -> RunScores:
        return _read(self.path, RunScores)


def stored_runs(projects: Iterable[Path], *, max_age_s: float) -> list[StoredRun]:
    """Of every config in those folders, newest first."""
    oldest = time.time() - max_age_s
    every = (
        StoredRun(project, path, _run_of(path), _read(path, RunSummary))
        for project in projects
        for path in (home_of(project) / FOLDER).glob("*.json")
        if path.stat().st_mtime > oldest
    )
    recent = [each for each in every if each.summary.created > oldest]
    return sorted(recent, key=lambda each: each.summary.created, reverse=True)


def _run_of(path: Path) -> str:
    return path.name.partition(".")[0].partition("-")[2]


def _read(path: Path, kind: type[_Stored]) -> _Stored:
    try:
        scores = msgspec.json.decode(path.read_bytes(), type=kind)
        if scores.version == VERSION:
            return scores
    except (OSError, msgspec.MsgspecError):
        pass
    raise WhatifdError(
        f"{path} holds an earlier run's scores, but is damaged or from a later whatifd. Upgrade whatifd, or "
        "delete the file to go on without them."
    )
