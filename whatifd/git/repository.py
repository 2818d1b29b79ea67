"""Running git."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from whatifd.errors import WhatifdError

_TIMEOUT_S = 300
# A git hook sets these for its own repository, and they would override the folder that we name.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class GitError(WhatifdError):
    """A git command failed."""


def git(
    folder: Path, *arguments: str, env: Mapping[str, str] | None = None, stdin: bytes = b"", may_exit: int = 0
) -> bytes:
    """What a git command prints. Raises `GitError` unless it exits with 0 or `may_exit`."""
    inherited = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), "-c", "core.splitIndex=false", *arguments],
            env={**inherited, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", **(env or {})},
            input=stdin,
            capture_output=True,
            timeout=_TIMEOUT_S,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GitError(f"Cannot run git ({type(error).__name__}). Check that it is installed.") from None
    if done.returncode not in (0, may_exit):
        raise GitError(f"git {arguments[0]} failed in {folder}: {os.fsdecode(done.stderr).strip()}")
    return done.stdout


def ask(folder: Path, *arguments: str) -> str | None:
    """What a git command prints, or `None` if it fails or prints nothing."""
    try:
        return os.fsdecode(git(folder, *arguments)).removesuffix("\n") or None
    except GitError:
        return None


def git_path(folder: Path, name: str) -> Path:
    """The place of a file in the repository's `.git`, also from a linked worktree."""
    return (folder / os.fsdecode(git(folder, "rev-parse", "--git-path", name)).removesuffix("\n")).resolve()


def commit_of(folder: Path, ref: str) -> str | None:
    """The commit that a ref names, if this clone has it."""
    return ask(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")


def head_commit(folder: Path) -> str | None:
    """The commit that is checked out, or `None` where there is none."""
    return commit_of(folder, "HEAD")


def is_in_history(folder: Path, commit: str) -> bool:
    """Whether the commit is the one checked out, or an ancestor that this clone has."""
    return ask(folder, "merge-base", "--end-of-options", commit, "HEAD") == commit


def repo_root(folder: Path) -> Path | None:
    """The top of the working tree, or `None` outside a repository."""
    root = ask(folder, "rev-parse", "--show-toplevel")
    return Path(root).resolve() if root else None
