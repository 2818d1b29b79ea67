"""Patches: those that led to a file, and one between two folders."""

from pathlib import Path

from whatifd.git.repository import ask, git

# Whatever the user's settings say.
_PLAIN = ("--no-color", "--no-ext-diff", "--no-textconv", "--no-renames")


def commits_since(root: Path, base: str) -> list[str]:
    """The oldest first."""
    return (ask(root, "rev-list", "--reverse", f"{base}..HEAD") or "").split()


def patches_since(root: Path, base: str, file: str) -> list[tuple[str | None, str]]:
    """Each commit since `base` that edits the file, with its patch, the oldest first.

    What is not committed comes last, under `None`. A shallow clone may lack some of the commits.
    """
    only = ("-U0", *_PLAIN, "--", f":(literal){file}")
    log = ask(root, "log", "--reverse", "--no-merges", "--format=%x00%H", "-p", f"{base}..HEAD", *only) or ""
    patches: list[tuple[str | None, str]] = [
        (entry.split()[0], entry) for entry in log.split("\0") if entry.strip()
    ]
    uncommitted = ask(root, "diff-index", "-p", "HEAD", *only)
    return [*patches, (None, uncommitted)] if uncommitted else patches


def patch_between(folder: Path) -> bytes:
    """What `git apply` needs to turn the files in the folder's `a` into those in its `b`."""
    return git(folder, "diff", "--no-index", "--binary", "--no-prefix", "-U3", *_PLAIN, "a", "b", may_exit=1)
