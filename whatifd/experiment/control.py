"""Choosing the control, and saying truthfully what it was."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from whatifd import git
from whatifd.config import Config
from whatifd.config.target import find_python
from whatifd.errors import ConfigError
from whatifd.experiment.edits.files import CodeEdits
from whatifd.experiment.edits.wrapping import UnpairedTools
from whatifd.replay.request import could_change_the_answer
from whatifd.store.project import Project
from whatifd.types.methodology import ControlMethod, ControlMode

_DESCRIPTIONS = {
    "builtin": "The recorded request, sent again without the change. Your own code was not tested.",
    "ref": "The runner as it is at the base commit.",
    "replay": "Today's runner, given the control's or the recorded values for the changed keys.",
    "recorded": "The recorded outputs. No control was replayed.",
    "baseline": "The scores of the baseline run. No control was replayed.",
}


@dataclass(frozen=True)
class Unsent:
    """For each arm, how many cases lack each part of their recorded request."""

    control: Counter[str]
    candidate: Counter[str]

    @property
    def matters(self) -> bool:
        return could_change_the_answer(self.control) or could_change_the_answer(
            self.candidate, on_a_new_model=True
        )

    def __str__(self) -> str:
        arms = {"either arm": self.control & self.candidate}
        arms |= {"the control": self.control - self.candidate, "the candidate": self.candidate - self.control}
        return "".join(f" Not sent for {arm}: {_listed(names)}." for arm, names in arms.items() if names)


def _listed(names: Counter[str]) -> str:
    return ", ".join(
        f"{name} ({count:,} case{'s' if count > 1 else ''})" for name, count in names.most_common()
    )


@dataclass(frozen=True, kw_only=True)
class Control:
    """The choice of control.

    Attributes:
        is_named: The user chose the mode, and so vouches for the values that the control is given.
        ref: The base commit, or the baseline run.
        changed: The project's files that differ from the base commit, where that was looked up.
        edits: How they differ. `None` in a pull request whose base could not be found.
        lacks_runner: The base commit could not be the control, since it has no such runner.
        unpaired_tools: Tools that only one arm would take from the recording.
    """

    mode: ControlMode
    is_named: bool
    ref: str | None = None
    changed: Sequence[Path] | None = None
    edits: CodeEdits | None
    lacks_runner: bool = False
    unpaired_tools: UnpairedTools | None = None

    @property
    def is_replayed(self) -> bool:
        return self.mode in ("builtin", "ref", "replay")

    def method(
        self,
        *,
        unknown_keys: Sequence[str],
        model: str | None,
        repeats: int,
        holds_edits: bool,
        unsent: Unsent | None = None,
    ) -> ControlMethod:
        """`unknown_keys` are the changed keys for which the control's default may already hold the change."""
        description = _DESCRIPTIONS[self.mode]
        if self.mode == "baseline" and self.ref is None:
            description = "The recorded outputs or expected answers, since there is no baseline run yet."
        doubtful = list(unknown_keys) if self.is_replayed else []
        if doubtful:
            description += f" Some traces do not record {', '.join(doubtful)}, so the default applied there."
        if model:
            description += f" Its model was {model}, whatever the traces record."
        if holds_edits:
            description += " It shares edits with the candidate."
        if self.mode == "recorded" and self.is_named:
            description += " Naming this mode declares the agent deterministic."
        description += str(unsent or "")
        verified = not holds_edits and (self.is_named or not (doubtful or self.mode == "recorded"))
        verified &= not (unsent and unsent.matters)
        return ControlMethod(
            mode=self.mode, verified=verified, description=description, ref=self.ref, repeats=repeats
        )


def choose_control(config: Config, project: Project, *, find_base: bool = False) -> Control:
    """The first mode that applies. With `find_base`, a runner's base must be found in any mode."""
    named, is_builtin = config.control.mode, not config.target.runs_users_code
    is_named = named != "auto" or bool(config.control.ref)
    must_be_ref = named == "ref" or bool(config.control.ref)
    may_be_ref = named in ("auto", "ref") and not is_builtin
    _check_interpreters(config)
    base, is_lost = None, False
    try:
        base = git.base_commit(config.folder, config.control.ref, before_push=find_base)
    except ConfigError:
        if may_be_ref or (find_base and not is_builtin):
            raise
        is_lost = True
    if must_be_ref and not base:
        raise ConfigError(
            f"control: there is no base commit to run, since {config.folder} is not in a git repository "
            "with a default branch. Name one under control.ref, or use mode: replay."
        )
    changed = list(filter(project.is_code, git.changed_files(config.folder, base))) if base else None
    edits = CodeEdits(config, base, changed or [])
    control = partial(
        Control, is_named=is_named, changed=[] if is_builtin else changed, edits=None if is_lost else edits
    )
    # The base's copy lacks ignored files, so a stray note is no reason to run a `change` against it.
    differs = changed and (_has_no_settings(config) or edits.may_matter())
    if may_be_ref and base and (must_be_ref or differs or git.in_pull_request()):
        return control(mode="ref", ref=base)
    if named in ("recorded", "baseline"):
        return control(mode=named)
    return control(mode="builtin" if is_builtin else "replay" if is_named else mode_without_ref(config))


def _check_interpreters(config: Config) -> None:
    if not config.control.python:
        return
    names = (config.control.python, config.target.python or sys.executable)
    control, candidate = (find_python(name, config.folders) for name in names)
    if control and candidate and _environment(control) == _environment(candidate):
        raise ConfigError(
            "control.python: the candidate runs in this environment too, so it holds the change. Name one "
            "that has the base commit's packages, or remove this."
        )


def _environment(python: str) -> Path:
    home = Path(python).parents[1]
    return (home if (home / "pyvenv.cfg").exists() else Path(python)).resolve()


def _has_no_settings(config: Config) -> bool:
    return config.change.is_empty and not config.control.model_dump(
        exclude={"mode", "ref", "accept_gap"}, exclude_defaults=True
    )


def mode_without_ref(config: Config) -> ControlMode:
    return "recorded" if _has_no_settings(config) else "replay"
