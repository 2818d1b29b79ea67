"""The changes that were accepted before this one. A fix that lives in `change` is in no control.

The base commit has the one that was merged. Where git cannot tell, those that last shipped stand for it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime

from whatifd import git
from whatifd.base.hashing import digest
from whatifd.base.home import home_of, open_home, write_whole
from whatifd.base.record import Record
from whatifd.base.stored import read_stored
from whatifd.experiment.arms import Arms
from whatifd.experiment.merged_change import change_at
from whatifd.experiment.other_cases import move_of
from whatifd.git.repository import commit_of
from whatifd.replay.variant import Edits
from whatifd.types.manifest import RunManifest
from whatifd.verdict.outcome import Outcome

FOLDER = "shipped"
_TURN = re.compile(r"-turn-\d+(-\d+)?$")


class Shipped(Record):
    """An experiment's last Ship on one branch. `fixed` has the ids of the traces that it did better on."""

    schema_version: Literal[1] = 1
    experiment: str
    branch: str | None
    run_id: str
    started_at: AwareDatetime
    edits: Edits
    fixed: list[str]

    @property
    def place(self) -> Path:
        """Its path from the project's folder."""
        return home_of(Path()) / FOLDER / f"{digest(self.experiment, self.branch)[:16]}.json"


@dataclass(frozen=True)
class Accepted:
    """`shipped` is `None` for the base commit's change."""

    edits: Edits
    shipped: Shipped | None = None

    @property
    def name(self) -> str:
        return f"the change of run {self.shipped.run_id}" if self.shipped else "the base commit's change"


def keep_shipped(arms: Arms, runtime: RunManifest, outcomes: Iterable[Outcome]) -> None:
    config = arms.config
    gates = [metric.name for metric in config.scorer.all_metrics if metric.gate]
    fixed = {
        outcome.trace_id
        for outcome in outcomes
        if max(move_of(outcome, gates).deltas.values(), default=0) > config.decision.critical_mean_drop
    }
    if fixed or config.source.fixed_set:
        shipped = Shipped(
            **runtime.model_dump(include={"experiment", "branch", "run_id", "started_at"}),
            edits=arms.edits,
            fixed=sorted(fixed),
        )
        open_home(config.folder, FOLDER)
        write_whole(config.folder / shipped.place, shipped.model_dump_json())


def load_shipped(project: Path) -> list[Shipped]:
    """The newest first. Raises `WhatifdError` for a damaged file."""
    files = (read_stored(path, Shipped) for path in (home_of(project) / FOLDER).glob("[!.]*.json"))
    return sorted(files, key=lambda each: each.started_at, reverse=True)


def accepted_changes(arms: Arms, shipped: Sequence[Shipped], trace_ids: Iterable[str]) -> list[Accepted]:
    """Those that neither arm already stands for. Raises `ConfigError` for a base that is not found."""
    config, choice, known = arms.config, arms.choice, [arms.control.variant.edits]
    base = choice.edits.base if choice.edits else git.base_commit(config.folder, config.control.ref)
    merged = change_at(config, base) if base else None
    if merged is not None and (merged != arms.edits or choice.mode == "ref"):
        return [] if merged in known else [Accepted(merged)]
    every = []
    if merged is not None:  # The change is committed to the default branch, or this branch leaves it alone.
        branch = git.current_branch(config.folder)
        shipped = [each for each in shipped if each.branch == branch]
    if base and (before := _before_push(config.folder, base)) and (edits := change_at(config, before)):
        every.append(Accepted(edits))
    every += [Accepted(each.edits, each) for each in _last_ships(shipped, config.experiment, trace_ids)]
    found, known = [], [*known, arms.edits]
    for each in every:
        if each.edits not in known:
            known.append(each.edits)
            found.append(each)
    return found


def _before_push(folder: Path, base: str) -> str | None:
    """Where the base is the very commit under test: the one before the push, or else its parent."""
    if base != git.head_commit(folder):
        return None
    before = git.base_commit(folder, before_push=True)
    return commit_of(folder, f"{base}^") if before == base else before


def _last_ships(shipped: Sequence[Shipped], experiment: str, trace_ids: Iterable[str]) -> Iterator[Shipped]:
    """The experiment's own, and any since that fixed a trace which these cases were saved from."""
    origins = {name for trace_id in trace_ids for name in (trace_id, _TURN.sub("", trace_id))}
    for each in shipped:
        if each.experiment == experiment:
            yield each
            return
        if origins.intersection(each.fixed):
            yield each
