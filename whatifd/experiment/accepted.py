"""The changes that were accepted before this one. A fix that lives in `change` is in no control.

The base commit has the one that was merged. Where git cannot tell, those that last shipped stand for it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, Field

from whatifd import git
from whatifd.base.hashing import digest
from whatifd.base.home import home_of, open_home, write_whole
from whatifd.base.record import Record
from whatifd.base.stored import read_stored
from whatifd.experiment.arms import Arms
from whatifd.experiment.merged_change import change_at, change_before
from whatifd.experiment.other_cases import move_of
from whatifd.replay.variant import Edits
from whatifd.types.manifest import RunManifest
from whatifd.verdict.outcome import Outcome

FOLDER = "shipped"
_TURN = re.compile(r"-turn-\d+(-\d+)?$")


class Shipped(Record):
    """An experiment's last Ship on one branch and one set of cases.

    Attributes:
        cases: The ids of a fixed set's traces. A sample has none, since it is not held to earlier fixes.
        fixed: The ids of the traces that it did better on.
    """

    schema_version: Literal[1] = 1
    experiment: str
    branch: str | None
    run_id: str
    started_at: AwareDatetime
    edits: Edits
    cases: list[str] = Field(default_factory=list)
    fixed: list[str]

    @property
    def place(self) -> Path:
        """Its path from the project's folder."""
        return home_of(Path()) / FOLDER / f"{digest(self.experiment, self.branch, self.cases)[:16]}.json"

    def replaces(self, other: "Shipped") -> bool:
        """Whether that was this set before it grew."""
        is_own = (self.experiment, self.branch) == (other.experiment, other.branch)
        return is_own and bool(other.cases) and set(other.cases) < set(self.cases)


@dataclass(frozen=True)
class Accepted:
    """`shipped` is `None` for the base commit's change."""

    edits: Edits
    shipped: Shipped | None = None

    @property
    def name(self) -> str:
        return f"the change of run {self.shipped.run_id}" if self.shipped else "the base commit's change"


def keep_shipped(arms: Arms, runtime: RunManifest, outcomes: Sequence[Outcome]) -> None:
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
            cases=sorted({outcome.trace_id for outcome in outcomes if config.source.fixed_set}),
            fixed=sorted(fixed),
        )
        open_home(config.folder, FOLDER)
        write_whole(config.folder / shipped.place, shipped.model_dump_json())
        for old in filter(shipped.replaces, load_shipped(config.folder)):
            (config.folder / old.place).unlink(missing_ok=True)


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
    if base and base == git.head_commit(config.folder) and (edits := change_before(config, base, merged)):
        every.append(Accepted(edits))
    every += [Accepted(each.edits, each) for each in _last_ships(shipped, config.experiment, trace_ids)]
    found, known = [], [*known, arms.edits]
    for each in every:
        if each.edits not in known:
            known.append(each.edits)
            found.append(each)
    return found


def _last_ships(shipped: Sequence[Shipped], experiment: str, trace_ids: Iterable[str]) -> Iterator[Shipped]:
    """For each case, the experiment's last Ship on it, and any since that fixed the trace that it is from."""
    left = set(trace_ids)
    for each in shipped:
        own = left.intersection(each.cases if each.experiment == experiment else ())
        if own or {*left, *(_TURN.sub("", name) for name in left)}.intersection(each.fixed):
            yield each
        left -= own
