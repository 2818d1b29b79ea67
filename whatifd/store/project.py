"""What identifies a user's code: the content of the project's files, and the installed packages."""

import hashlib
import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from glob import iglob
from pathlib import Path
from urllib.parse import unquote, urlsplit

from whatifd import git
from whatifd.base.hashing import digest
from whatifd.base.home import OUTPUT_DESCRIPTORS
from whatifd.config import Config
from whatifd.config.target import find_python
from whatifd.errors import ConfigError
from whatifd.store.lasting import lasting_files, without_comments

MAX_FILES = 50_000
MAX_BYTES = 2 * 2**30

_NOT_CODE = re.compile(
    r"\.(git|hg|whatifd|nox|tox|venv|hypothesis|cache|\w+_cache|DS_Store)|__pycache__|node_modules|.*\.log"
    r"|nohup\.out|core\.\d+|\..+\.[0-9a-f]{8}\.tmp"  # What a killed run leaves behind.
)
# Where git ignores a file, or it lies outside the project, only these kinds count.
_CODE_OR_PROMPT = re.compile(r"\.(py|so|[cm]?[jt]s|md|txt|j2|jinja2?|prompt|ya?ml|toml|json|env)$")
_REPORT = re.compile(
    rb'\s*\{\s*"schema_version": ?\d+,.{0,300}"(verdict_state|structural_verdict)"'
    rb"|## \S+ (Ship|Don't Ship|Inconclusive): `"
    rb"|(Source|Ship|Don't Ship|Inconclusive): .*\nCohort +Scored +Recorded "
    rb'|\W*trace_id","cohort","turn","step","recorded"'
    rb'|.{0,600}<testsuite name="whatifd'
    rb"|.{0,600}form-action 'none'.>\s*<title>((Ship|Don\S+t Ship|Inconclusive): |Impact on )",
    re.DOTALL,
)


class Project:
    """`reports` are the files that this run will write."""

    def __init__(self, config: Config, reports: Iterable[Path] = ()) -> None:
        self._config = config
        self._own = {path.resolve() for path in (config.path, *reports) if path}
        self._hashes: dict[Path, str] = {}
        self._lasting: dict[tuple[str, ...] | None, dict[Path, str]] = {}

    def identity(self, watch: list[str] | None, *, key: str, without: Iterable[Path] = ()) -> str | None:
        """A hash of the watched files, or of all. `None` where the project is too large to read."""
        files = self.everything if watch is None else self.watched(watch, key=key)
        if files is None:
            return None
        hashes = {
            os.path.relpath(path, self._config.folder): self._hash(path) for path in files - set(without)
        }
        return digest(hashes, self.packages)

    def lasting_identity(self, watch: list[str] | None, *, key: str) -> str | None:
        """Like `identity`, but the same after an edit that cannot have mended the agent or the scorer."""
        texts = self._lasting_texts(watch, key)
        return None if texts is None else digest(self._by_place(texts), self.packages)

    def shared_identity(self, watch: list[str] | None, *, key: str) -> str | None:
        """Like `lasting_identity`, but the same in any clone: without packages, or files that git ignores."""
        if (texts := self._lasting_texts(watch, key)) is None:
            return None
        shared = texts if self._listed is None else texts.keys() & self._listed
        return digest(self._by_place({path: texts[path] for path in shared}))

    def _by_place(self, texts: dict[Path, str]) -> dict[str, str]:
        return {os.path.relpath(path, self._config.folder): text for path, text in texts.items()}

    def _lasting_texts(self, watch: list[str] | None, key: str) -> dict[Path, str] | None:
        if (known := None if watch is None else tuple(watch)) in self._lasting:
            return self._lasting[known]
        files = self.everything if watch is None else self.watched(watch, key=key)
        if files is None:
            return None
        config = self._config
        if watch is None:
            starts = [metric.score_fn for metric in config.scorer.all_metrics if metric.score_fn]
            starts += [config.target.runner] if config.target.runs_users_code else []
            root = (git.repo_root(config.folder) or config.folder).resolve()
            files = lasting_files(files, root, starts)
        self._lasting[known] = {path: without_comments(path) or self._hash(path) for path in files}
        return self._lasting[known]

    def watched(self, globs: list[str], *, key: str) -> set[Path]:
        files: set[Path] = set()
        for pattern in globs:
            matches = [
                folder / name
                for folder in self._config.folders
                for name in iglob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207 (takes absolute ones)
                if (folder / name).exists()
            ]
            if not matches:
                raise ConfigError(
                    f"{key}: {pattern!r} matches no file, so edits would go unseen. Correct it."
                )
            files.update(
                file.resolve()
                for match in matches
                for file in (files_under(match) if match.is_dir() else [match])
            )
        return {path for path in files if "__pycache__" not in path.parts} - self._own

    def is_code(self, path: Path) -> bool:
        """False for whatifd's own configs and reports, which no agent or scorer depends on."""
        if path in self._own or path.suffix == ".log":
            return False
        if path.suffix not in (".yaml", ".yml", ".json", ".md", ".csv", ".xml", ".html", ".txt"):
            return True
        try:
            with path.open("rb") as file:
                start = file.read(16_384)
        except OSError:
            return True
        sections = (
            set(re.findall(rb"^(\w+):", start, re.MULTILINE)) if path.suffix in (".yaml", ".yml") else set()
        )
        is_config = len(sections) > 2 and {b"source"} <= sections <= set(map(str.encode, Config.model_fields))
        return not (is_config or _REPORT.match(start))

    @cached_property
    def packages(self) -> str:
        config = self._config
        names = (config.target.python, config.control.python)
        pythons = [find_python(name, config.folders) for name in names if name]
        own = [
            (python, sorted(Path(python).parents[1].glob("lib/*/site-packages/*.dist-info")))
            for python in pythons
            if python
        ]
        return digest(sorted(path.name for path in self._distributions), sys.version, *map(str, own))

    @cached_property
    def _distributions(self) -> list[Path]:
        return [path for folder in sys.path if folder for path in Path(folder).glob("*.dist-info")]

    @cached_property
    def _listed(self) -> list[Path] | None:
        return git.project_files(self._config.folder)

    @cached_property
    def everything(self) -> set[Path] | None:
        folder = self._config.folder
        roots = [
            git.repo_root(folder) or folder,
            *(p for p in self._config.folders if p not in (Path.home(), Path("/"))),
        ]
        listed = self._listed
        tracked, top = set(listed or ()), roots[0].resolve()
        files, outputs = set(self.command_files()), list(_own_output())
        size, walked = 0, list[Path]()
        for root in (path.resolve() for path in (*roots, *self.outside_code())):
            if any(root.is_relative_to(other) for other in walked):
                continue
            walked.append(root)
            for seen, path in enumerate(files_under(root)):
                is_listed = root == top and (listed is None or path in tracked)
                if (is_listed or _CODE_OR_PROMPT.search(path.name)) and self.is_code(path):
                    with suppress(OSError):  # It may have gone since, as when another run renames it.
                        status = path.stat()
                        if not any(os.path.samestat(status, output) for output in outputs):
                            files.add(path)
                            size += status.st_size
                if seen > MAX_FILES or size > MAX_BYTES:
                    return None
        return files

    def command_files(self) -> Iterator[Path]:
        """The files that an exec runner names, which may be built or lie outside the project."""
        with suppress(ValueError):  # Starting the runner will say what is wrong with its command.
            kind, _, command = self._config.target.runner.partition(":")
            words = shlex.split(command) if kind == "exec" else []
            for word in [*words, *filter(None, map(shutil.which, words[:1]))]:
                paths = (folder / word for folder in self._config.folders)
                yield from (path.resolve() for path in filter(os.path.isfile, paths))

    def outside_code(self) -> Iterator[Path]:
        """Importable code whose edits change no package's version."""
        yield from (Path(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry)
        for distribution in self._distributions:
            with suppress(OSError, ValueError, KeyError):
                origin = json.loads((distribution / "direct_url.json").read_bytes())
                if origin["dir_info"]["editable"] and not distribution.name.startswith("whatifd-"):
                    yield Path(unquote(urlsplit(origin["url"]).path))

    def _hash(self, path: Path) -> str:
        if path not in self._hashes:
            try:
                with path.open("rb") as file:
                    self._hashes[path] = hashlib.file_digest(file, "sha256").hexdigest()
            except OSError:
                self._hashes[path] = "unreadable"
        return self._hashes[path]


def _own_output() -> Iterator[os.stat_result]:
    """Where stdout and stderr lead, which may be a file in the project."""
    for descriptor in OUTPUT_DESCRIPTORS:
        with suppress(OSError):
            yield os.fstat(descriptor)


def files_under(root: Path) -> Iterator[Path]:
    visited = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        if real in visited or "pyvenv.cfg" in names or "conda-meta" in subfolders:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not _NOT_CODE.fullmatch(name))
        paths = (Path(folder, name) for name in names if not _NOT_CODE.fullmatch(name))
        yield from filter(Path.is_file, paths)
