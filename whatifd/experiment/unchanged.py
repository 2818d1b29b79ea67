"""Whether `--if-changed` may skip a run."""

import yaml

from whatifd import git
from whatifd.config import Config
from whatifd.experiment.change import candidate_of
from whatifd.experiment.control import Control
from whatifd.experiment.merged_change import change_at
from whatifd.store.project import Project


def agent_is_unchanged(config: Config, project: Project, control: Control) -> bool:
    """Whether the code, its packages, its manifest and the runner's command are as at the base commit."""
    if control.changed is None or control.edits is None:
        return not config.target.runs_users_code
    base = control.edits.base
    if base and _settings_differ(config, base):
        return False
    if base and config.target.runs_users_code and git.may_hide_a_push(config.folder, base):
        return False
    if config.target.runs_users_code and control.edits.packages:
        return False
    watched = config.target.watch and project.watched(config.target.watch, key="target.watch")
    return not any(not watched or path in watched or not path.exists() for path in control.changed)


def _settings_differ(config: Config, base: str) -> bool:
    changed = set(git.changed_files(config.folder, base))
    # A saved case may be older than the base's fix, so going back to what it recorded is a change too.
    is_fixed, change = config.source.fixed_set, config.change
    named = filter(None, (change.system_prompt_file, change.tools_file))
    if is_fixed and any(file.resolve() in changed for file in named):
        return True
    manifest = config.impact.manifest if config.impact else None
    if manifest and any((folder / manifest).resolve() in changed for folder in config.folders):
        return True
    path = config.path and config.path.resolve()
    if not (path and path in changed):
        return False
    if not (old := git.read_at(config.folder, base, path)):  # It is new, or was renamed.
        return is_fixed and change_at(config, base) not in (None, candidate_of(config).edits)
    return _settings(old, is_fixed) != _settings(path.read_bytes(), is_fixed)


def _settings(content: bytes, with_change: bool) -> object:
    try:
        written = yaml.safe_load(content)
        target = written.get("target") or {}
        return target.get("runner"), target.get("python"), with_change and written.get("change")
    except (yaml.YAMLError, AttributeError):
        return None
