"""Branches, base commits and temporary checkouts. Nothing here changes a ref, the index or a file."""

from whatifd.git.base import base_commit, before_edits, current_branch, in_pull_request, may_hide_a_push
from whatifd.git.diffs import commits_since, patch_between, patches_since
from whatifd.git.files import (
    add_ignored,
    changed_files,
    checkout,
    files_holding,
    folders_holding,
    project_files,
    read_at,
    tree_of,
)
from whatifd.git.repository import head_commit, is_in_history, repo_root

__all__ = [
    "add_ignored",
    "base_commit",
    "before_edits",
    "changed_files",
    "checkout",
    "commits_since",
    "current_branch",
    "files_holding",
    "folders_holding",
    "head_commit",
    "in_pull_request",
    "is_in_history",
    "may_hide_a_push",
    "patch_between",
    "patches_since",
    "project_files",
    "read_at",
    "repo_root",
    "tree_of",
]
