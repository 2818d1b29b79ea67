"""What `change` was at an earlier commit."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from whatifd import git
from whatifd.config import Config
from whatifd.config.documents import parse_document
from whatifd.config.target import ChangeConfig
from whatifd.errors import ConfigError
from whatifd.experiment.change import candidate_of
from whatifd.replay.variant import Edits

# An old config that is not valid has no change that could have shipped.
_INVALID = (ConfigError, AttributeError, TypeError, ValueError)
_MOST_EDITS = 10  # Each costs a checkout.


def change_at(config: Config, commit: str) -> Edits | None:
    """That of the commit's config. Failing that, today's with its files as they were, as after `--set`."""
    root = git.repo_root(config.folder)
    assert root
    folder, written = next(_written(config, commit), (config.folder, None))
    files = _files(config)
    if not (written or files):
        return Edits() if written is not None and config.target.runs_users_code else None
    with git.checkout(config.folder, commit) as copy, suppress(*_INVALID):

        def as_it_was(path: Path) -> Path:
            path, here = path.resolve(), root.resolve()
            return copy / path.relative_to(here) if path.is_relative_to(here) else path

        change = config.change.model_copy(update={key: as_it_was(path) for key, path in files.items()})
        if written:
            folders = [*map(as_it_was, [folder, *config.folders]), *config.folders]
            change = ChangeConfig.model_validate(written, context={"folders": folders})
        return candidate_of(config.model_copy(update={"change": change})).edits
    return None


def change_before(config: Config, head: str, edits: Edits | None) -> Edits | None:
    """What `change` was before the push, or else before it became `edits`."""
    before = git.base_commit(config.folder, before_push=True)
    if before and before != head:
        return change_at(config, before)
    root = git.repo_root(config.folder)
    files = (path.resolve() for path in (config.path, *_files(config).values()) if path)
    inside = [path for path in files if root and path.is_relative_to(root)]
    commits = git.before_edits(config.folder, inside, most=_MOST_EDITS) if inside else ()
    return next((old for commit in commits if (old := change_at(config, commit)) != edits), None)


def _files(config: Config) -> dict[str, Path]:
    return {key: value for key, value in config.change if isinstance(value, Path)}


def _written(config: Config, commit: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    """The config's folder and its `change`. If it is new, a fixed set's config that is gone stands for it."""
    if not (own := config.path):
        return
    paths = [own]
    if git.read_at(config.folder, commit, own) is None:
        changed = git.changed_files(config.folder, commit)
        paths = [path for path in changed if path.suffix in (".yaml", ".yml", ".json") and not path.exists()]
    for path in paths:
        with suppress(*_INVALID):
            text = (git.read_at(config.folder, commit, path) or b"").decode("utf-8-sig")
            data = parse_document(text, name=path.name).data
            if path == own or data.get("source").get("fixed_set"):
                yield path.parent, data.get("change") or {}
