"""Which edits make a new experiment: not those to comments, or to prose, tests and modules that no code
names.

Otherwise an edit to a README would give a harmful change a fresh chance to pass.
"""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

_WRITTEN_BY_RUNS = (".jsonl", ".ndjson", ".csv", ".db", ".sqlite", ".sqlite3", ".pkl", ".out")
_ASIDE = re.compile(
    r".*\.(md|mdx|rst|txt|adoc|png|jpe?g|gif|svg|ipynb)"
    r"|(.*/)?(tests?|docs?|\.github|\.gitlab|\.circleci|\.vscode|\.idea)/.*"
    r"|(.*/)?(readme|licen[cs]e|changelog|codeowners|notice|todo|\.git[\w.-]+|\.editorconfig|\.pre-commit.*"
    r"|conftest\.py|test_\w+\.py|\w+_test\.(py|go)|[\w.-]+\.(test|spec)\.[jt]sx?)",
    re.IGNORECASE,
)
# These name a README or the tests for the sake of other tools.
_PACKAGING = re.compile(
    r"pyproject\.toml|setup\.(py|cfg)|package(-lock)?\.json|.*\.(lock|ini)|noxfile\.py|Makefile|Dockerfile"
    r"|MANIFEST\.in|mkdocs\.yml|Cargo\.toml"
)
_STRING_OR_COMMENT = re.compile(
    r'''("""(?:\\.|[^\\])*?"""|\'\'\'(?:\\.|[^\\])*?\'\'\'|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')'''
    r"|[ \t]*(?:#[^\n]*)?(\n)(?:[ \t]*(?:#[^\n]*)?\n)*",
    re.DOTALL,
)
_MODULE = re.compile(r"\.(py|[cm]?[jt]sx?)")
_SLASHED = re.compile(r"\.([cm]?[jt]sx?|go|java|kt|cs)")
# A comment starts a line or follows a space, as the slashes in an address do not. Go's directives are code.
_STRING_OR_SLASHES = re.compile(
    r'''("""(?:\\.|[^\\])*?"""|`(?:\\.|[^`\\])*`|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')'''
    r"|(?:\s+(?://(?!go:)[^\n]*|/\*(?:(?!\*/).)*\*/))*[ \t]*(\n)(?:[ \t]*\n)*",
    re.DOTALL,
)
_IMPORT = re.compile(r"^[ \t]*(?:from|import) +(.+)", re.MULTILINE)
# A CI job or a branch is often named "tests" or "docs", without meaning that folder.
_NAMES_A_JOB = re.compile(r"(^|_)(JOB|SESSION|STAGE|WORKFLOW|REF|BRANCH)(_|$)")
_LARGEST_TEXT = 2**20


def lasting_files(files: Collection[Path], root: Path, starts: Collection[str]) -> set[Path]:
    """The files that code could depend on. `starts` name the code: a runner, and each `score_fn`."""
    files = {path for path in files if path.suffix not in _WRITTEN_BY_RUNS}
    places = {path: Path(os.path.relpath(path, root)) for path in files}
    aside = {path for path in files if _ASIDE.fullmatch(places[path].as_posix())}
    names = {name for start in starts for name in (*_words(start), *re.findall(r"\w+", start))}
    modules = {path for path in files - aside if _MODULE.fullmatch(path.suffix)}
    # A command such as `npm start` does not say where the agent's imports begin.
    if all(any(places[path].stem in re.findall(r"[\w-]+", start) for path in modules) for start in starts):
        aside |= modules
    values = (value for name, value in os.environ.items() if not _NAMES_A_JOB.search(name))
    names |= {Path(value).name for value in values if _is_below(value, root)}
    found = files - aside
    while aside:
        names.update(*map(_names_in, found))
        found = {path for path in aside if not names.isdisjoint(_names_of(places[path]))}
        if not found:
            break
        aside -= found
    return files - aside


def without_comments(path: Path) -> str | None:
    """Code without its comments and blank lines. `None` for other files, where a `#` may be a heading."""
    is_python = path.suffix == ".py"
    text = _text(path) if is_python or _SLASHED.fullmatch(path.suffix) else None
    return text and (_STRING_OR_COMMENT if is_python else _STRING_OR_SLASHES).sub(r"\1\2", f"\n{text}\n")


def _is_below(value: str, root: Path) -> bool:
    path = os.path.normpath(root / value)
    return path.startswith(f"{root}{os.sep}") and os.path.exists(path)  # noqa: PTH110 (never raises)


def _names_of(place: Path) -> Iterable[str]:
    return (*place.parts, place.stem, f"*{place.suffix}", *place.suffixes[-1:])


def _names_in(path: Path) -> set[str]:
    if _PACKAGING.fullmatch(path.name):
        return set()
    code = without_comments(path)
    if code is None or path.suffix != ".py":
        return _words(code or _text(path) or "")
    modules = re.findall(r"\w+", " ".join(_IMPORT.findall(code)))
    strings = (string for string, _ in _STRING_OR_COMMENT.findall(code))
    return {*modules, *_words(" ".join(strings))}


def _words(text: str) -> set[str]:
    """The parts of whatever could be a path: a word with a slash or a dot in it, or one alone in quotes."""
    alone = re.findall(r"""["'`=]([\w-]+)(?=["'`]|$)|: ([\w-]+)$""", text, re.MULTILINE)
    paths = (word for word in re.findall(r"[\w./\\*-]+", text) if "." in word or "/" in word)
    return {*map("".join, alone), *(part for path in paths for part in re.split(r"[/\\]", path))}


def _text(path: Path) -> str | None:
    with suppress(OSError, UnicodeDecodeError):
        if path.stat().st_size <= _LARGEST_TEXT:
            return path.read_text(encoding="utf-8")
    return None
