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
_DATA = re.compile(
    r"(\.(jsonl?|ya?ml|toml|ini|cfg|conf|env|example|lock|tf|sql|ipynb|xml|[ct]sv|txt|md|rst|html?|s?css"
    r"|svg|png|jpe?g|gif|webp|ico|pdf|woff2?|log|out))?",
    re.IGNORECASE,
)
_BUILT_PATH = re.compile(r"(^|[/.])(dist|build|out|output|bundle|min|next|generated)[/.]")
_BUILT_TEXT = re.compile(r"sourceMappingURL|__esModule|__toESM|__commonJS|__webpack|^.{1000}", re.MULTILINE)


def is_data(path: Path) -> bool:
    """No compiler takes it in, unless some code names it."""
    return bool(_DATA.fullmatch(path.suffix))


def may_be_built_from(script: Path, text: str, source: Path) -> bool:
    """Whether a script that ran may be what a compiler or bundler made of `source`."""
    is_named = script.stem == source.stem or re.search(rf"(?m)^//.*\b{re.escape(source.name)}$", text)
    is_typed = "ts" in source.suffix and "ts" not in script.suffix
    return bool(is_named or is_typed or _BUILT_PATH.search(script.as_posix()) or _BUILT_TEXT.search(text))


PROSE = (".md", ".txt", ".rst", ".prompt")
"""The suffixes of files whose edits are sentences, as a prompt's are."""


def is_prose(path: Path) -> bool:
    """A text that no program reads unless it is told to."""
    return path.suffix in (".txt", ".md", ".rst") and not _INSTRUCTIONS.search(path.as_posix())


def is_test(path: Path) -> bool:
    return bool(_TEST.search(path.as_posix()))


def is_paperwork(path: Path) -> bool:
    """Documents and repository settings. An agent may still read one."""
    return bool(_PAPERWORK.search(path.as_posix()))
