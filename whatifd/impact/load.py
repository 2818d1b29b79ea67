"""Finding the candidate's manifest, and the baseline's."""

import json
import os
import re
from functools import partial
from pathlib import Path

from whatifd import git
from whatifd.base.home import home_of, open_home, write_whole
from whatifd.config.documents import read_text
from whatifd.errors import ConfigError, WhatifdError
from whatifd.history.store import file_name_of
from whatifd.impact.factory.launch import run_factory
from whatifd.impact.manifest import Manifest
from whatifd.impact.manifest_diff import EarlierManifest
from whatifd.impact.parse import Parser
from whatifd.replay.workers.startup.sitecustomize import BaseCode

_ENDINGS = (".yaml", ".yml", ".json")
_ID = re.compile(r"[0-9a-f]{6,16}")


class Manifests:
    """One experiment's manifests. `folders` are where paths and modules resolve, the project's first."""

    def __init__(
        self, reference: str, *, folders: list[Path], experiment: str, timeout_s: float, env: dict[str, str]
    ) -> None:
        self._reference, self._folders = reference, folders
        self._run_factory = partial(run_factory, folders=folders, timeout_s=timeout_s, env=env)
        self._recorded = home_of(folders[0]) / "manifests" / file_name_of(experiment)
        self.files: list[Path] = []
        self.notes: list[str] = []
        self.candidate = self._load(reference)

    def baseline(self, named: str | None) -> EarlierManifest | None:
        """The one that the user names, else that of the pull request's base, else the last recorded."""
        if named is None:
            return self._at_base() or self._last_recorded()
        if named.startswith("python:") or named.lower().endswith(_ENDINGS) or self._find(named):
            return EarlierManifest(self._load(named), "file", named)
        if manifest := self._by_id(named.lower()):
            return EarlierManifest(manifest, "id", f"the recorded manifest {manifest.hash}")
        try:
            commit = git.base_commit(self._repository_folder, named)
        except ConfigError:
            commit = None
        if commit is None:
            raise ConfigError(
                f"The baseline {named!r} is neither a file nor a git ref that this clone has or can fetch, "
                "nor the id of a manifest that was recorded here. Check the name; whatifd runs lists the ids."
            )
        return EarlierManifest(self._load_at(commit), "ref", f"the manifest at {named} ({commit[:8]})")

    @property
    def has_record(self) -> bool:
        return self._recorded.exists()

    def record(self, *, deployed: bool) -> Path:
        """Keep the candidate as the last resort. Only a `deployed` one can excuse a refused call."""
        self.record_by_id()
        self._write(self._recorded, deployed=deployed)
        return self._recorded

    def record_by_id(self) -> None:
        """Keep the candidate for a later run that names it. No run takes it as a baseline unasked."""
        self._write(self._recorded.parent / "ids" / f"{self.candidate.hash}.json", deployed=False)

    def _write(self, path: Path, *, deployed: bool) -> None:
        open_home(self._folders[0], "manifests")
        kept = {"schema_version": 1, "deployed": deployed, "manifest": self.candidate.to_mapping()}
        write_whole(path, json.dumps(kept, indent=1))

    def _by_id(self, start: str) -> Manifest | None:
        if not _ID.fullmatch(start):
            return None
        paths = list((self._recorded.parent / "ids").glob(f"{start}*.json"))
        if len(paths) > 1:
            raise ConfigError(
                f"{len(paths)} recorded manifests have an id that starts with {start}. Give more of it."
            )
        if paths:
            return self._read_recorded(paths[0])[0]
        last = self._last_recorded()  # An earlier release kept only this one.
        return last.manifest if last and last.manifest.hash.startswith(start) else None

    def _find(self, name: str) -> Path | None:
        paths = (folder / name for folder in self._folders)
        return next(filter(os.path.isfile, paths), None)  # Path.is_file raises for a name that is too long.

    @property
    def _repository_folder(self) -> Path:
        path = self._find(self._reference)
        return path.resolve().parent if path else self._folders[0]

    def _read(self, path: Path) -> str:
        self.files.append(path)
        return read_text(path)

    def _load(self, reference: str) -> Manifest:
        if reference.startswith("python:"):
            raw = self._run_factory(reference)
            return Parser(reference, self._folders[0], self._read).manifest(raw)
        if (path := self._find(reference)) is None:
            raise ConfigError(
                f"There is no manifest {reference!r} in {' or '.join(map(str, self._folders))}. Name a YAML "
                "or JSON file, or a python:module:factory."
            )
        parser = Parser(reference, path.parent, self._read)
        return parser.manifest(parser.document(path))

    def _load_at(self, commit: str) -> Manifest:
        folder, name = self._repository_folder, f"{self._reference} at {commit[:8]}"

        def read(path: Path) -> str:
            content = git.read_at(folder, commit, path)
            if content is None:
                raise ConfigError(f"The commit {commit[:8]} has no {path.name}. Name another baseline.")
            return content.decode("utf-8-sig", errors="replace")

        if path := self._find(self._reference):
            parser = Parser(name, path.parent, read)
            return parser.manifest(parser.document(path))
        with git.checkout(folder, commit) as copy:
            tree = git.repo_root(folder) or folder
            try:
                raw = self._run_factory(self._reference, base=BaseCode(str(tree), str(copy.resolve())))
            except ConfigError as error:
                raise ConfigError(
                    f"At the commit {commit[:8]}: {str(error).replace(str(copy), '.')}"
                ) from None
            # The factory may name its files by their full paths in the copy.
            return Parser(name, copy / folder.resolve().relative_to(tree), read_text).manifest(raw)

    def _at_base(self) -> EarlierManifest | None:
        folder = self._repository_folder
        try:
            commit = git.base_commit(folder)
            # With nothing of its own, this commit may be the one that brought the change.
            is_own_base = commit is not None and commit == git.head_commit(folder)
            if commit is None or (is_own_base and not git.changed_files(folder, commit)):
                return None
            manifest = self._load_at(commit)
        except WhatifdError as error:
            self.notes.append(
                f"The manifest at the base is unknown. {error}".replace("control.ref", "impact.baseline")
            )
            return None
        if is_own_base and manifest == self.candidate:
            return None
        return EarlierManifest(manifest, "base", f"the manifest at the base commit {commit[:8]}")

    def _last_recorded(self) -> EarlierManifest | None:
        if not self.has_record:
            return None
        manifest, deployed = self._read_recorded(self._recorded)
        return EarlierManifest(manifest, "recorded", "the last recorded manifest", trusted=deployed)

    def _read_recorded(self, path: Path) -> tuple[Manifest, bool]:
        """A manifest, and whether it was deployed."""
        try:
            kept = json.loads(read_text(path))
            version, deployed, raw = kept["schema_version"], kept["deployed"], kept["manifest"]
        except (ValueError, KeyError, TypeError):
            version = None
        if version != 1:
            raise ConfigError(
                f"{path} is damaged, or from a newer whatifd. Delete it, or replace it with "
                "whatifd manifest --record."
            )
        return Parser(str(path), self._folders[0], read_text).manifest(raw), deployed is True
