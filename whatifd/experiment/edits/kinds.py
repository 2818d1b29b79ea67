"""What a file is for, going by its path from the top of the repository."""

import re
from pathlib import Path

_TEST = re.compile(
    r"(^|/)(tests?|__tests__|spec)/|(^|/)(test_[^/]*|conftest)\.py$|(_test|\.test|\.spec)\.\w+$"
)
_PAPERWORK = re.compile(
    r"(^|/)(readme|changelog|changes|licen[cs]e|contributing|codeowners|notes?|todo)(\.(md|rst|txt))?$"
    r"|^(docs?|\.github|\.gitlab|\.circleci|\.vscode|\.idea)/|(^|/)\.git\w+$|^\.gitlab-ci\.yml$",
    re.IGNORECASE,
)
# Agent SDKs find these by themselves.
_INSTRUCTIONS = re.compile(r"(^|/)((AGENTS|CLAUDE|GEMINI|SKILL)\.md$|\.\w+/)")


def is_prose(path: Path) -> bool:
    """A text that no program reads unless it is told to."""
    return path.suffix in (".txt", ".md", ".rst") and not _INSTRUCTIONS.search(path.as_posix())


def is_test(path: Path) -> bool:
    return bool(_TEST.search(path.as_posix()))


def is_paperwork(path: Path) -> bool:
    """Documents and repository settings. An agent may still read one."""
    return bool(_PAPERWORK.search(path.as_posix()))
