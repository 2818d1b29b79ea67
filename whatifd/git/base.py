"""The current branch, and the commit that it is compared with."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from whatifd.errors import ConfigError
from whatifd.git.repository import GitError, ask, commit_of, git, git_path, head_commit

_BRANCHES = ("GITHUB_HEAD_REF", "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_BRANCH", "CIRCLE_BRANCH")
_TARGET_BRANCHES = ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME")
_TARGET_COMMITS = ("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", "CI_MERGE_REQUEST_DIFF_BASE_SHA")
_EVENTS = ("GITHUB_EVENT_NAME", "CI_COMMIT_BEFORE_SHA")
_REMOTE_SETTINGS = r"^(http\.|credential\.|url\.|core\.sshcommand|remote\.origin\.(url|proxy)$)"
_DEPTHS = (20, 500, 20_000)
_FETCH_ALL = "Fetch the whole history (git fetch --unshallow; in GitHub Actions, fetch-depth: 0)"


def current_branch(folder: Path) -> str | None:
    """The branch under test, as CI names it or else as git does. `None` on a detached commit."""
    pushed = os.environ.get("GITHUB_REF_NAME") if os.environ.get("GITHUB_REF_TYPE") == "branch" else None
    return _first_set(*_BRANCHES) or pushed or ask(folder, "symbolic-ref", "--quiet", "--short", "HEAD")


def in_pull_request() -> bool:
    """Whether CI says that this is a pull or merge request."""
    return bool(_first_set(*_TARGET_BRANCHES, "CI_MERGE_REQUEST_IID", "CIRCLE_PULL_REQUEST"))


def base_commit(folder: Path, ref: str | None = None, *, before_push: bool = False) -> str | None:
    """The named ref, else the pull request's base, else the merge base with the default branch.

    A commit that a shallow clone lacks is fetched from `origin`. Gives `None` outside a repository, or
    where there is no default branch. Raises `ConfigError` where a named or pull request's base is not found.
    After a push to the default branch that base is the commit itself, and `before_push` asks for the commit
    that the branch had before.
    """
    head = head_commit(folder)
    found = _base_of(folder, head, ref) if head else None
    if head and found == head and before_push and (before := _before_push()):
        return _base_of(folder, head, before)
    return found


def before_edits(folder: Path, files: Iterable[Path], *, most: int) -> Iterator[str]:
    """The commit before each of the last that edited those files, the newest first. Fetches like a base."""
    paths = [f":(literal){file}" for file in files]
    edits = ask(folder, "rev-list", "--first-parent", f"--max-count={most}", "HEAD", "--", *paths) or ""
    for commit in edits.split():
        for parent in _parents(folder, commit)[:1]:
            if found := base_commit(folder, parent):
                yield found


def may_hide_a_push(folder: Path, base: str) -> bool:
    """Whether the base is the commit itself, in a CI service that does not say what was pushed."""
    is_unknown = _first_set("CI", "JENKINS_URL", "TF_BUILD") and not _first_set(*_EVENTS)
    return bool(is_unknown) and base == head_commit(folder)


def _before_push() -> str | None:
    before = os.environ.get("CI_COMMIT_BEFORE_SHA", "")
    if os.environ.get("GITHUB_EVENT_NAME") == "push":
        try:
            before = str(json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())["before"])
        except (KeyError, OSError, TypeError, ValueError):
            raise ConfigError(
                "Cannot read what was pushed from GITHUB_EVENT_PATH. Name the commit before the push under "
                "control.ref."
            ) from None
    return before if before.strip("0") else None  # All zeros: a new branch, or no push.


def _base_of(folder: Path, head: str, ref: str | None) -> str | None:
    if wanted := ref or _first_set(*_TARGET_COMMITS) or _merged_into(folder, head):
        found = commit_of(folder, wanted) or commit_of(folder, f"origin/{wanted}") or _fetch(folder, wanted)
        if not found:
            raise ConfigError(
                f"The base {wanted!r} is not in this clone, and could not be fetched from origin. "
                f"{_FETCH_ALL}, or name another base under control.ref."
            )
        return found
    target = _first_set(*_TARGET_BRANCHES, "CI_DEFAULT_BRANCH")
    names = [target] if target else ["HEAD", "main", "master", "trunk"]
    refs = [f"refs/remotes/origin/{name}" for name in names] + [f"refs/heads/{name}" for name in names]
    tip = next(filter(None, (commit_of(folder, name) for name in refs)), None)
    found = ask(folder, "merge-base", head, tip) if tip else None
    if not found and (in_pull_request() or git_path(folder, "shallow").exists()):
        found = _fetch(folder, target or "HEAD", merge_base_with=head)
    if not found and in_pull_request():
        raise ConfigError(
            f"Cannot find where this pull request left {target or 'the default branch'}. {_FETCH_ALL}, "
            "or name the base under control.ref."
        )
    return found


def _first_set(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


def _merged_into(folder: Path, head: str) -> str | None:
    """GitHub checks out a pull request merged into its base, which is then the first parent."""
    if not os.environ.get("GITHUB_REF", "").endswith("/merge") or os.environ.get("GITHUB_SHA") != head:
        return None
    parents = _parents(folder, head)
    return parents[0] if len(parents) == 2 else None


def _parents(folder: Path, commit: str) -> list[str]:
    """Also those that a shallow clone lacks."""
    header = (ask(folder, "cat-file", "commit", commit) or "").partition("\n\n")[0]
    return [line.split()[1] for line in header.splitlines() if line.startswith("parent ")]


def _fetch(folder: Path, ref: str, *, merge_base_with: str | None = None) -> str | None:
    """Fetch a ref, or its merge base with a commit. The clone gains that commit's objects, and no more."""
    shallow = git_path(folder, "shallow")
    edges = shallow.read_text(encoding="utf-8").split() if merge_base_with and shallow.exists() else []
    wanted = [f"+{ref.removeprefix('origin/')}:refs/base", *edges]
    try:
        with _scratch_repository(folder) as env:
            for depth in _DEPTHS if merge_base_with else (1,):
                git(folder, "fetch", "--no-tags", f"--depth={depth}", "--", "origin", *wanted, env=env)
                question = ["merge-base", merge_base_with] if merge_base_with else ["rev-parse", "--verify"]
                try:
                    found = git(folder, *question, "refs/base^{commit}", env=env).decode().strip()
                except GitError:
                    continue
                objects = git(folder, "rev-list", "--objects", "--no-walk", found, env=env)
                pack = git(folder, "pack-objects", "--local", "--stdout", env=env, stdin=objects)
                git(folder, "unpack-objects", "-q", stdin=pack)
                return found
    except GitError:  # Its text may quote a remote's address, with a token in it.
        pass
    return None


@contextmanager
def _scratch_repository(folder: Path) -> Iterator[dict[str, str]]:
    """The environment for an empty repository that can read this clone's objects and reach its remote."""
    settings = (ask(folder, "config", "--null", "--get-regexp", _REMOTE_SETTINGS) or "").split("\0")[:-1]
    settings += ["gc.auto\n0", "maintenance.auto\nfalse"]
    with tempfile.TemporaryDirectory(prefix="whatifd-fetch-") as scratch:
        git(folder, "init", "--bare", scratch)
        if (shallow := git_path(folder, "shallow")).exists():
            Path(scratch, "shallow").write_bytes(shallow.read_bytes())
        Path(scratch, "objects/info/alternates").write_bytes(bytes(git_path(folder, "objects")))
        env = {"GIT_DIR": scratch, "GIT_CONFIG_COUNT": str(len(settings))}
        for index, setting in enumerate(settings):
            key, _, value = setting.partition("\n")
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        # git reads a header once from each place that sets it, so the user's own files are left out.
        yield env | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
