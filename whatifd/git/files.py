"""A repository's files, today and at a commit. Lists cover the whole repository, as absolute paths."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path

from whatifd.git.repository import GitError, ask, git, git_path, repo_root

_NEVER_SOURCE = {".whatifd", "__pycache__"}
# Ignored files that both arms share. Other ignored files may be built from today's code.
_SHARED = (".env", ".env.*", "_version.py")
_TOOL_CACHES = {".mypy_cache", ".pytest_cache", ".ruff_cache", ".git"}
_LARGEST_COPY = 10_000_000


def tree_of(folder: Path, commit: str) -> str:
    """The hash of all of a commit's files."""
    return git(folder, "rev-parse", "--verify", "--end-of-options", f"{commit}^{{tree}}").decode().strip()


def project_files(folder: Path) -> list[Path] | None:
    """The files that exist and are tracked or not ignored, or `None` outside a repository."""
    root = repo_root(folder)
    if root is None:
        return None
    files: list[Path] = []
    for path in _paths(root, git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")):
        if path.is_file():
            files.append(path)
        elif (path / ".git").exists() and not path.is_symlink():
            files += project_files(path) or []
    return files


def folders_holding(folder: Path, name: str) -> list[Path]:
    """The repository's folders that have an entry of that name, which git ignores in whole or in part."""
    if (root := repo_root(folder)) is None:
        return []
    paths = (Path(os.fsdecode(each)).parts for each in _list_ignored(root).split(b"\0"))
    return sorted({root.joinpath(*parts[: parts.index(name)]) for parts in paths if name in parts})


def changed_files(folder: Path, commit: str) -> list[Path]:
    """The files that were edited, added or deleted since a commit, whether committed or not."""
    root = repo_root(folder)
    if root is None:
        return []
    with tempfile.TemporaryDirectory(prefix="whatifd-index-") as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}  # git diff rewrites the index that it reads.
        if (index := git_path(root, "index")).exists():
            shutil.copy2(index, env["GIT_INDEX_FILE"])
        edited = git(root, "diff", "-z", "--name-only", "--no-renames", commit, "--", env=env)
    return _paths(root, edited + git(root, "ls-files", "-z", "--others", "--exclude-standard"))


def files_holding(folder: Path, texts: Iterable[str]) -> list[Path]:
    """The text files, tracked or not ignored, that hold any of the texts."""
    root = repo_root(folder)
    if root is None:
        return []
    patterns = [word for text in texts for word in ("-e", text)]
    return _paths(root, os.fsencode(ask(root, "grep", "-zlIF", "--untracked", *patterns) or ""))


def read_at(folder: Path, commit: str, path: Path | str) -> bytes | None:
    """A file's content at a commit, or `None` if it was not there. A relative path starts at `folder`."""
    root, file = repo_root(folder), (folder / path).resolve()
    if root is None or not file.is_relative_to(root):
        return None
    try:
        return git(root, "cat-file", "blob", f"{commit}:{file.relative_to(root).as_posix()}")
    except GitError:
        return None


@contextmanager
def checkout(folder: Path, commit: str) -> Iterator[Path]:
    """A temporary copy of the whole repository at a commit, with links to `.env` and installed packages."""
    root = repo_root(folder)
    if root is None:
        raise GitError(f"{folder} is not in a git repository. Use another control.mode.")
    with tempfile.TemporaryDirectory(prefix="whatifd-base-", ignore_cleanup_errors=True) as scratch:
        copy = Path(scratch).resolve() / (root.name or "repository")
        _export(root, commit, copy)
        for path in _ignored(root):
            _share(path, root, copy)
        yield copy


def add_ignored(root: Path, copy: Path) -> None:
    """Give a checkout the rest of the files that git ignores, so that code runs there as it does in `root`.

    They are copies, since that code may write to them. Only large files are links.
    """
    waiting = _ignored(root)
    while waiting:
        path = waiting.pop()
        target = copy / path.relative_to(root)
        if path.name in _NEVER_SOURCE | _TOOL_CACHES:
            continue
        with suppress(FileNotFoundError, PermissionError):  # The working tree's code cannot read it either.
            target.parent.mkdir(parents=True, exist_ok=True)
            _share(path, root, copy)
            if target.is_symlink() or target.is_file() or path.name == "node_modules":
                continue
            if path.is_dir() and not path.is_symlink():
                target.mkdir(exist_ok=True)
                waiting += path.iterdir()
            elif path.is_file() and path.stat().st_size <= _LARGEST_COPY:
                shutil.copy2(path, target)
            else:
                target.symlink_to(path)


def place_file(source: Path, target: Path, text: str | None = None) -> None:
    """Make `target` what `source` is, which may be nothing. `text` takes the place of its content."""
    if target.is_dir() and not target.is_symlink():
        shutil.rmtree(target)
    elif target.is_symlink() or target.exists():
        target.unlink()  # It may be a link that leads out of the copy.
    if not (source.exists() or source.is_symlink()):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    if text is not None:
        target.write_text(text, encoding="utf-8", errors="replace", newline="")
        shutil.copymode(source, target)
    elif source.is_dir() and not source.is_symlink():  # A submodule.
        shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def _ignored(root: Path) -> list[Path]:
    return _paths(root, _list_ignored(root))


def _list_ignored(root: Path) -> bytes:
    return git(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")


def _paths(root: Path, listing: bytes) -> list[Path]:
    names = sorted({os.fsdecode(name) for name in listing.split(b"\0") if name})
    return [root / name for name in names if _NEVER_SOURCE.isdisjoint(name.split("/"))]


def _export(root: Path, commit: str, copy: Path) -> None:
    copy.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="whatifd-index-") as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}
        git(root, "read-tree", commit, env=env)
        git(root, "checkout-index", "--all", f"--prefix={copy}/", env=env)
        entries = git(root, "ls-files", "-z", "--stage", env=env)
    for entry in os.fsdecode(entries).split("\0"):
        details, _, name = entry.partition("\t")
        if details.startswith("160000") and (root / name / ".git").exists():
            _export(root / name, details.split()[1], copy / name)


def _share(path: Path, root: Path, copy: Path) -> None:
    link = copy / path.relative_to(root)
    if os.path.lexists(link) or not link.parent.is_dir():
        return
    if path.name == "node_modules":
        _link_packages(path, link, root, copy)
    elif any(fnmatch(path.name, pattern) for pattern in _SHARED) or os.path.lexists(path / "pyvenv.cfg"):
        link.symlink_to(path)


def _link_packages(packages: Path, links: Path, root: Path, copy: Path) -> None:
    """Link each installed package. A workspace's own packages are taken from the copy."""
    links.mkdir()
    for package in packages.iterdir():
        real = package.resolve()
        if package.name.startswith("@") and package.is_dir():
            _link_packages(package, links / package.name, root, copy)
        elif real.is_relative_to(root) and "node_modules" not in real.relative_to(root).parts:
            (links / package.name).symlink_to(copy / real.relative_to(root))
        else:
            (links / package.name).symlink_to(real)
