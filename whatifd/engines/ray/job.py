"""A run's config and project, and setting them up in a node's process."""

import io
import os
import pickle
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whatifd.config import Config
from whatifd.engines.ray.packing import Files, Parcel
from whatifd.git.repository import git
from whatifd.replay.workers.startup.sitecustomize import ORIGINAL_VARIABLE


@dataclass(frozen=True, kw_only=True)
class Job:
    """All paths are the driver's. `parcel` is without its `files`, which are sent once to each node.

    Attributes:
        variant: The name of the variant whose runner is wanted, or `None` for model calls and scorers.
        config: From `freeze`.
    """

    variant: str | None
    config: bytes
    parcel: Parcel
    cwd: Path
    tree: Path
    checkout: Path | None
    python: str | None


def freeze(config: Config) -> bytes:
    """A pickle whose paths are turned to the node's copy when it is read."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> str | None:
            return str(value.parent.resolve() / value.name) if isinstance(value, Path) else None

    search_path = [str(folder.resolve()) for folder in config.folders]
    Pickler(buffer := io.BytesIO()).dump(config.model_copy(update={"search_path": search_path}))
    return buffer.getvalue()


class Copy:
    """The driver's files under `folder`, each at its whole original path, so that relative ones hold."""

    def __init__(self, folder: str, job: Job) -> None:
        self._folder, self._job = folder, job

    def place(self, path: Path | str) -> Path:
        return Path(f"{self._folder}{path}")

    def enter(self, files: Files) -> Config:
        """Write the files, give this process the job's environment, and return the config for the copy."""
        job = self._job
        for name, (mode, content) in (files | job.parcel.dotenv_files).items():
            self.place(name).parent.mkdir(parents=True, exist_ok=True)
            self.place(name).write_bytes(content)
            self.place(name).chmod(mode & 0o777)
        config = self._config()
        for folder in (self.place(job.cwd), config.folder):
            folder.mkdir(parents=True, exist_ok=True)
        os.chdir(self.place(job.cwd))
        os.environ.update({name: self._moved_list(value) for name, value in job.parcel.env.items()})
        if os.environ.get("CUDA_VISIBLE_DEVICES") == "":  # Ray hides the GPUs from an actor that books none.
            del os.environ["CUDA_VISIBLE_DEVICES"]
        self._set_import_path()
        if job.checkout:
            git(self.place(job.tree), "init", "--quiet")  # The control's checks ask git about the tree.
            if job.tree.exists():
                os.environ[ORIGINAL_VARIABLE] = str(job.tree)
        return config

    def _set_import_path(self) -> None:
        """The copy comes ahead of anything installed on the node, which may be an older version."""
        job = self._job
        copied = [moved for entry in job.parcel.import_path if (moved := self._moved(entry)) != entry]
        sys.path[:] = dict.fromkeys([*copied, *map(self._moved, sys.path)])
        inherited = [*copied, self._moved_list(os.environ.get("PYTHONPATH", ""))]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, inherited))

    def _config(self) -> Config:
        place = self.place

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, path: str) -> Path:
                return place(path)

        config: Config = Unpickler(io.BytesIO(self._job.config)).load()
        target = config.target
        if target.is_program:
            target = target.model_copy(update={"runner": self._moved_command(target.runner)})
        search_path = [str(place(folder)) for folder in config.search_path]
        return config.model_copy(update={"search_path": search_path, "target": target})

    def _moved_command(self, runner: str) -> str:
        kind, _, command = runner.partition(":")
        try:
            words = [word.rpartition("=") for word in shlex.split(command)]
        except ValueError:
            return runner  # Starting it will say what is wrong.
        return f"{kind}:" + shlex.join(
            option + equals + self._moved(value) for option, equals, value in words
        )

    def _moved_list(self, paths: str) -> str:
        return os.pathsep.join(map(self._moved, paths.split(os.pathsep)))

    def _moved(self, text: str) -> str:
        """The copy's path for one that travelled. Any other text comes back as it is."""
        if not text.startswith(os.sep):
            return text
        for path in (text, os.path.realpath(text)):
            is_inside = any(Path(path).is_relative_to(root) for root in self._job.parcel.roots)
            if is_inside and os.path.lexists(self.place(path)):
                return str(self.place(path))
        return text
