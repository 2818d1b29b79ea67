"""A candidate that runs in a checkout of its own, and not in the working tree."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from whatifd import git
from whatifd.config import Config
from whatifd.experiment.control import Control
from whatifd.experiment.edits.files import CodeEdits
from whatifd.replay.code import Code
from whatifd.store.project import Project, files_under


def control_for(code: Code, choice: Control, config: Config) -> Control:
    """The same control, with the edits that this code has, so that the checks ask whether those ran."""
    if code.checkout is None:
        return choice
    root = git.repo_root(config.folder)
    if not (choice.mode == "ref" and choice.ref and root and code.fingerprint):
        raise ValueError("A candidate's own checkout needs a fingerprint, and a ref control.")
    checkout, base = code.checkout, choice.ref
    # A link into the working tree is no edit, and may be too large to read.
    files = (path for path in files_under(checkout) if not path.resolve().is_relative_to(root))
    copied = {root / path.relative_to(checkout) for path in files}

    def own(path: Path) -> bytes | None:
        return _read(checkout / path.relative_to(root))

    known = {*copied, *(git.project_files(root) or ())}
    suspects = {*(choice.changed or ()), *(path for path in known if own(path) != _read(path))}
    changed = [
        path
        for path in sorted(filter(Project(config).is_code, suspects))
        if own(path) != git.read_at(root, base, path)
    ]
    return replace(choice, changed=changed, edits=_CheckoutEdits(config, base, changed, checkout))


class _CheckoutEdits(CodeEdits):
    def __init__(self, config: Config, base: str, changed: Sequence[Path], checkout: Path) -> None:
        super().__init__(config, base, changed)
        self._checkout = checkout

    def _content(self, path: Path, *, at_base: bool = False) -> bytes:
        if not at_base and path.is_relative_to(self._root):
            path = self._checkout / path.relative_to(self._root)
        return super()._content(path, at_base=at_base)


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
