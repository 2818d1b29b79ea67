"""The files and environment variables that travel to the nodes."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from whatifd import git
from whatifd.base.credentials import credentials
from whatifd.config import Config
from whatifd.errors import ConfigError, SourceError
from whatifd.store.project import Project, files_under
from whatifd.traces.paths import find_files

Files = dict[str, tuple[int, bytes]]
"""Each file's mode and content, under its absolute path on this machine."""

MAX_BYTES = 500 * 2**20
_LARGE_TRACE_FILE_BYTES = 2**20
_OF_THIS_MACHINE = re.compile(
    r"_|PATH|HOME|USER|LOGNAME|SHELL|SHLVL|TERM|HOSTNAME|DISPLAY|(OLD)?PWD|TE?MP(DIR)?|LANG|VIRTUAL_ENV"
    r"|PYTHON(PATH|HOME)|\w+_PROXY|\w+_(VISIBLE_DEVICES|NUM_THREADS|CA_BUNDLE|HOME|CACHE)"
    r"|(RAY|LD|DYLD|LC|XDG|DBUS|SSH|SSL|GIT|CONDA|PYENV|UV|PIP|KUBERNETES)_\w+",
    re.IGNORECASE,
)
_READ_BY_MODEL_CLIENTS = re.compile(
    r"\w+_API_KEY|HF_TOKEN|(ANTHROPIC|OPENAI|AZURE|AZUREAI|AWS|GOOGLE|LANGFUSE)_\w+"
)


@dataclass(frozen=True, kw_only=True)
class Parcel:
    """A project, ready to send.

    Attributes:
        roots: The folders that the files came from.
        import_path: The folders that Python imports from, besides the config's.
        env: Like `dotenv_files`, it holds keys, and is kept out of Ray's object store, which spills to disk.
    """

    files: Files
    dotenv_files: Files
    roots: list[Path]
    import_path: list[str]
    env: dict[str, str]


class _Contents(Project):
    """What the store's keys take to be the user's code is what travels."""

    def command_files(self) -> Iterator[Path]:
        """An interpreter that lies outside the project is the node's own to provide."""
        tree = working_tree(self._config)
        for path in super().command_files():
            if path.is_relative_to(tree) or path.parent.name != "bin":
                yield path

    def paths(self) -> set[Path]:
        config = self._config
        if self.everything is None:
            raise ConfigError(
                f"The project at {config.folder} is too large to send to a Ray cluster. "
                "Give the agent a folder or repository of its own."
            )
        schemas = (metric.check.json_schema_file for metric in config.scorer.all_metrics if metric.check)
        named = (config.change.system_prompt_file, config.change.tools_file, config.target.tools_file)
        return {
            *self.everything - _large_trace_files(config),
            *self.watched(config.target.watch or [], key="target.watch"),
            *self.watched(config.scorer.watch or [], key="scorer.watch"),
            *filter(None, (*schemas, *named)),
            *filter(None, (rating.policy_file for rating in (config.scorer, *config.scorer.metrics))),
        }


def pack(config: Config, checkout: Path | None = None) -> Parcel:
    """The project as it is now and, for a control at the base commit, its checkout."""
    contents, tree = _Contents(config), working_tree(config)
    paths, outside = contents.paths(), [path.resolve() for path in contents.outside_code()]
    if checkout:
        traces = _large_trace_files(config)
        paths |= {path for path in files_under(checkout) if tree / path.relative_to(checkout) not in traces}
    files = _read(path for path in paths if ".whatifd" not in path.parts)
    dotenv_files = {name: files.pop(name) for name in list(files) if _is_dotenv(Path(name))}
    roots = {tree, *outside, *(folder.resolve() for folder in config.folders)} - {Path.home(), Path("/")}
    return Parcel(
        files=files,
        dotenv_files=dotenv_files,
        roots=sorted(roots),
        import_path=[*map(os.path.realpath, sys.path), *map(str, outside)],
        env=_environment(config, files),
    )


def working_tree(config: Config) -> Path:
    return git.repo_root(config.folder) or config.folder.resolve()


def _is_dotenv(path: Path) -> bool:
    return path.name.startswith(".env") or path.suffix == ".env"


def _large_trace_files(config: Config) -> set[Path]:
    with suppress(SourceError):  # Reading the traces will say what is wrong.
        paths = (file.path.resolve() for file in find_files(config.source.path, config.folders))
        return {path for path in paths if path.stat().st_size > _LARGE_TRACE_FILE_BYTES}
    return set()


def _read(paths: Iterable[Path]) -> Files:
    try:
        stats = {path: path.stat() for path in paths}
        if (size := sum(stat.st_size for stat in stats.values())) > MAX_BYTES:
            largest = max(stats, key=lambda path: stats[path].st_size)
            raise ConfigError(
                f"The project is {size >> 20:,} MB, and at most {MAX_BYTES >> 20} MB is sent to a Ray "
                f"cluster. Add large files, such as {largest}, to .gitignore."
            )
        return {str(path): (stat.st_mode, path.read_bytes()) for path, stat in stats.items()}
    except OSError as error:
        raise ConfigError(
            f"Cannot send {error.filename} to the Ray cluster: {error.strerror}. "
            "Make it readable, or add it to .gitignore."
        ) from None


def _environment(config: Config, files: Files) -> dict[str, str]:
    """A secret stays here unless a model's client reads it, or the project's code names it."""
    secrets, tree = credentials(), working_tree(config)
    ci_files = tuple(f"{os.sep}{name}" for name in (".github", ".gitlab", ".circleci"))
    texts = [
        content
        for name, (_, content) in files.items()
        if not any(part in name.removeprefix(str(tree)) for part in ci_files)
    ]

    def is_needed(name: str) -> bool:
        return bool(_READ_BY_MODEL_CLIENTS.fullmatch(name)) or any(os.fsencode(name) in t for t in texts)

    return {
        name: value
        for name, value in os.environ.items()
        if not _OF_THIS_MACHINE.fullmatch(name)
        and (not any(secret in value for secret in secrets) or is_needed(name))
    }
