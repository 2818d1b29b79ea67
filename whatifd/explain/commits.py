"""The order in which edits are tried: by commit, then by file, then by line."""

from functools import cache, partial

from whatifd import git
from whatifd.changes.records import Edit
from whatifd.changes.split import SplitChange


def commits_of(split: SplitChange, base: str | None) -> dict[int, str]:
    """The last commit that edited each edit's longest line, by position. Uncommitted ones are left out."""
    if not (base and split.root):
        return {}
    patches = cache(partial(git.patches_since, split.root, base))
    found = {n: _last_commit(edit, patches(edit.file)) for n, edit in enumerate(split.edits) if edit.file}
    return {n: commit for n, commit in found.items() if commit}


def paths_of(split: SplitChange, commits: dict[int, str], base: str | None) -> dict[int, tuple[object, ...]]:
    """In the order of the work, since what was committed together is likeliest to run together."""
    order = git.commits_since(split.root, base) if commits and split.root and base else []
    ranks = {commit: rank for rank, commit in enumerate(order)}
    free = [n for n in range(len(split.edits)) if n not in split.fixed]
    free.sort(key=lambda n: ranks.get(commits.get(n, ""), len(ranks)))
    return {n: (commits.get(n), split.edits[n].file or split.edits[n].kind) for n in free}


def _last_commit(edit: Edit, patches: list[tuple[str | None, str]]) -> str | None:
    longest = max((edit.text or "").splitlines(), key=len, default="").strip() if edit.line else ""
    sign = "-" if edit.action == "removed" else "+"
    for commit, patch in reversed(patches):
        if any(line.startswith(sign) and longest in line for line in patch.splitlines()):
            return commit
    return patches[-1][0] if patches else None
