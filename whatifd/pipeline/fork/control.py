"""Choosing the control, and saying truthfully what it was."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from whatifd import git
from whatifd.config import Config
from whatifd.pipeline.fork.replayer import Replayer
from whatifd.replay.runner import RunnerAbsentError
from whatifd.store.project import Project
from whatifd.types.errors import ConfigError
from whatifd.types.methodology import ControlMethod, ControlMode

_DESCRIPTIONS = {
    "builtin": "The recorded request, sent again without the change. Your own code was not tested.",
    "ref": "The runner as it is at the base commit.",
    "replay": "Today's runner, given the control's or the recorded values for the changed keys.",
    "recorded": "The recorded outputs. No control was replayed.",
    "baseline": "The scores of the baseline run. No control was replayed.",
}


@dataclass(frozen=True, kw_only=True)
class Control:
    """The choice of control.

    Attributes:
        is_named: The user chose the mode, which is then taken as verified.
        ref: The base commit, or the baseline run.
        changed: The project's files that differ from the base commit, where that was looked up.
    """

    mode: ControlMode
    is_named: bool
    ref: str | None = None
    changed: Sequence[Path] | None = None
    note: str | None = None

    @property
    def is_replayed(self) -> bool:
        return self.mode in ("builtin", "ref", "replay")

    def method(self, *, unknown_keys: Sequence[str], model: str | None, repeats: int) -> ControlMethod:
        """`unknown_keys` are the changed keys whose earlier value some case does not tell."""
        description = _DESCRIPTIONS[self.mode]
        if self.mode == "baseline" and self.ref is None:
            description = "The recorded outputs or expected answers, since there is no baseline run yet."
        doubtful = list(unknown_keys) if self.mode in ("builtin", "replay") else []
        if doubtful:
            description += f" Some traces do not record {', '.join(doubtful)}, so the default applied there."
        if model:
            description += f" Its model was {model}, whatever the traces record."
        if self.mode == "recorded" and self.is_named:
            description += " Naming this mode declares the agent deterministic."
        verified = self.is_named or not (doubtful or self.mode == "recorded")
        return ControlMethod(
            mode=self.mode, verified=verified, description=description, ref=self.ref, repeats=repeats
        )


def choose_control(config: Config, project: Project, *, find_base: bool = False) -> Control:
    """The first mode that applies. With `find_base`, the changed files are looked up in any mode."""
    named, is_builtin = config.control.mode, config.target.kind == "builtin"
    is_named = named != "auto" or bool(config.control.ref)
    must_be_ref = named == "ref" or bool(config.control.ref)
    may_be_ref = must_be_ref or (named == "auto" and (git.in_pull_request() or _has_no_settings(config)))
    base = (
        git.base_commit(config.folder, config.control.ref)
        if (may_be_ref or find_base) and not is_builtin
        else None
    )
    changed = list(filter(project.is_code, git.changed_files(config.folder, base))) if base else None
    if must_be_ref and not base:
        raise ConfigError(
            f"control: there is no base commit to run, since {config.folder} is not in a git "
            "repository with a "
            "default branch. Name one under control.ref, or use mode: replay."
        )
    if may_be_ref and base and (must_be_ref or changed or git.in_pull_request()):
        return Control(mode="ref", is_named=is_named, ref=base, changed=changed)
    if named in ("recorded", "baseline"):
        return Control(mode=named, is_named=True, changed=changed)
    if is_builtin:
        return Control(mode="builtin", is_named=is_named, changed=[])
    return Control(mode="replay" if is_named else _without_ref(config), is_named=is_named, changed=changed)


async def start_at_base(
    config: Config, control: Control, replayer: Replayer, cleanup: AsyncExitStack
) -> Control:
    """Start the base commit's runner, or move on to the next mode where the base has none."""
    assert control.ref is not None
    checkout = cleanup.enter_context(git.checkout(config.folder, control.ref))
    cleanup.push_async_callback(replayer.close)  # Before the checkout goes.
    try:
        await replayer.open("control", checkout).start()
    except RunnerAbsentError:
        if control.is_named:
            raise
        await replayer.close("control")
        note = f"The base commit {control.ref[:10]} has no such runner, so it could not be the control."
        return replace(control, mode=_without_ref(config), ref=None, note=note)
    return control


def base_prompt(config: Config, control: Control) -> str | None:
    """What `change.system_prompt_file` held at the base commit, if the change edits that file."""
    file = config.change.system_prompt_file
    if not (file and control.mode == "ref" and control.ref and file in (control.changed or ())):
        return None
    content = git.read_at(config.folder, control.ref, file)
    return None if content is None else content.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def _has_no_settings(config: Config) -> bool:
    return config.change.is_empty and not config.control.model_dump(
        exclude={"mode", "ref"}, exclude_defaults=True
    )


def _without_ref(config: Config) -> ControlMode:
    return "recorded" if _has_no_settings(config) else "replay"
