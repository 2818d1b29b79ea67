"""The edits since the base commit, held against what the runner's workers used."""

import os
import re
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from whatifd import git
from whatifd.config import Config
from whatifd.errors import SourceError
from whatifd.experiment.edits import dependencies, kinds
from whatifd.experiment.edits.hunks import Hunk, hunks_between
from whatifd.experiment.edits.outline import Outline, Part, Place, differ
from whatifd.replay.case import UNSEEN_CODE
from whatifd.traces.paths import find_files

Standing = Literal["ran", "inert", "untested", "stray"]
# With more unexplained files than this, one of them is taken to matter.
_MOST_SEARCHES = 50


@dataclass
class Coverage:
    """The edits by name, such as `prompt.txt` or `refund in tools.py`.

    Attributes:
        ran: Those that the runner used. Where that cannot be seen, those that it may have used.
        inert: Those in a module that was imported, which change nothing that we can see: a comment, or a
            name that nothing uses.
        untested: Those that nothing used.
        stray: The same, for documents, tests and the experiment's own files.
    """

    ran: list[str] = field(default_factory=list)
    inert: list[str] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)
    stray: list[str] = field(default_factory=list)


class CodeEdits:
    """`changed` are the files that differ from the commit `base`. Each is read once, when first needed."""

    def __init__(self, config: Config, base: str | None, changed: Sequence[Path]) -> None:
        self._config, self.base, self._changed = config, base, changed
        self._folder = config.folder.resolve()
        self._root = (git.repo_root(self._folder) if changed else None) or self._folder
        self._outlines: dict[tuple[Path, bool], Outline | None] = {}
        self._named: dict[Path, bool] = {}

    @cached_property
    def packages(self) -> list[str]:
        """The files in which the list of packages changed."""
        return [self._name(path) for path in self._package_lists]

    @cached_property
    def packages_not_installed(self) -> list[str]:
        if self._config.target.kind != "python" or self._config.target.python:
            return []
        texts = self._package_lists.values()
        return sorted({name for old, new in texts for name in dependencies.not_installed(old, new)})

    @cached_property
    def hunks(self) -> list[Hunk]:
        """The edits to text files, apart from tests, documents and the experiment's own files."""
        return [hunk for path in self._files if not self._is_aside(path) for hunk in self.hunks_of(path)]

    def hunks_of(self, path: Path) -> list[Hunk]:
        return list(hunks_between(self._name(path), self.text(path, at_base=True), self.text(path)))

    def text(self, path: Path, *, at_base: bool = False) -> str:
        """Empty for a file that is missing or binary."""
        content = self._content(path, at_base=at_base)
        return "" if b"\0" in content[:8192] else content.decode(errors="replace")

    def may_matter(self) -> bool:
        """Whether the runner may use any edit, as far as can be told before it runs."""
        # A Python worker would show that it read a prose file after all. An exec runner would not.
        if self._config.target.kind in ("exec", "command") and not all(map(self._is_aside, self._files)):
            return True
        return bool(self.packages) or any(map(self._may_be_used, self._files))

    def coverage(self, candidate: Set[str] | None, control: Set[str] = frozenset()) -> Coverage:
        """Each arm's set is the union of its `Replay.code_ran`. The control's speaks for what was deleted."""
        coverage = Coverage()
        if not self._files:
            return coverage
        seen = _Seen(self, candidate or set(), control, is_whole=candidate is not None)
        for path in self._files:
            for name, standing in dict(self._standings(path, seen)).items():
                is_aside = standing == "untested" and self._is_aside(path)
                getattr(coverage, "stray" if is_aside else standing).append(name)
        return coverage

    def outline(self, name: str, *, at_base: bool = False) -> Outline | None:
        key = ((self._folder / name).resolve(), at_base)
        if key not in self._outlines:
            try:
                self._outlines[key] = Outline(self._content(key[0], at_base=at_base))
            except (SyntaxError, ValueError, RecursionError):
                self._outlines[key] = None
        return self._outlines[key]

    def is_used_outside(self, name: str, modules: Set[str]) -> bool:
        """Whether any of the project's other modules uses the name."""
        paths = (path for path in git.files_holding(self._root, [name]) if path.suffix == ".py")
        files = {os.path.relpath(path, self._folder) for path in paths if not self._is_aside(path)}
        return any((outline := self.outline(file)) and name in outline.uses for file in files - modules)

    def _standings(self, path: Path, seen: "_Seen") -> Iterator[tuple[str, Standing]]:
        name, shown = os.path.relpath(path.resolve(), self._folder), self._name(path)
        marks = seen.candidate if path.exists() else seen.control
        if f"{name}::" not in marks:
            is_opened = name in marks or (path.suffix != ".py" and f"{os.path.dirname(name)}/" in marks)  # noqa: PTH120
            # Native code opens files unseen, and a deleted file is missed only by a control that has it.
            is_seen = seen.is_whole and _is_text(path) if path.exists() else seen.has_base
            yield shown, "ran" if is_opened or (not is_seen and self._may_be_used(path)) else "untested"
            return
        old, new = self.outline(name, at_base=True), self.outline(name)
        if not (old and new and path.exists()):
            yield shown, "ran"
            return
        edited = sorted(
            part for part in {*old.parts, *new.parts} if differ(old.parts.get(part), new.parts.get(part))
        )
        if not edited:
            yield shown, "inert"
        standings = {part: seen.standing(name, part, old, new) for part in edited}
        for part, standing in standings.items():
            if part.kind != "name":
                label = f"{part.name} in {shown}" if part.name else shown
                is_branch = standing == "untested" and f"{name}::{part.name}" in seen.candidate
                yield f"a branch of {label}" if is_branch else label, standing
            elif standing not in ("inert", standings.get(Part("body", part.name))) or (
                Part("body", part.name) not in standings
            ):
                yield f"the definition of {part.name} in {shown}", standing

    @cached_property
    def _files(self) -> list[Path]:
        return [path for path in self._changed if path not in self._package_lists]

    @cached_property
    def _package_lists(self) -> dict[Path, tuple[str, str]]:
        lists = {}
        for path in self._changed:
            if dependencies.lists_packages(self._relative(path)):
                old, new = (self._content(path, at_base=at).decode(errors="replace") for at in (True, False))
                if dependencies.packages_differ(path, old, new):
                    lists[path] = old, new
        return lists

    @cached_property
    def _experiment(self) -> set[Path]:
        """The files that whatifd itself reads: traces, the change, and scorers."""
        config = self._config
        references = filter(None, (metric.score_fn for metric in config.scorer.all_metrics))
        modules = {ref.split(":")[1] for ref in references} - {
            config.target.runner.partition(":")[2].split(":")[0]
        }
        files = {folder / f"{name.replace('.', '/')}.py" for name in modules for folder in config.folders}
        with suppress(SourceError):  # Reading the traces will say what is wrong.
            files.update(file.path for file in find_files(config.source.path, config.folders))
        return {path.resolve() for path in (*files, *config.files)}

    def _is_aside(self, path: Path) -> bool:
        relative = path.relative_to(self._folder if path.is_relative_to(self._folder) else self._root)
        if dependencies.lists_packages(relative) and path.suffix not in (".py", ".json"):
            return (
                True  # Settings for linters and the like. The scripts in package.json may start the runner.
            )
        return path in self._experiment or kinds.is_test(relative) or kinds.is_paperwork(relative)

    def _may_be_used(self, path: Path) -> bool:
        if not self._config.target.runs_users_code:
            return False
        if not (self._is_aside(path) or kinds.is_prose(self._relative(path))):
            return True
        if path not in self._named:
            self._named[path] = len(self._named) >= _MOST_SEARCHES or self._is_named(path)
        return self._named[path]

    def _is_named(self, path: Path) -> bool:
        """Whether the runner, its environment or its code names the file, its folder or all of its kind."""
        if path.stem in re.split(r"[\s:./]", self._config.target.runner):
            return True
        if any(Path(value).name == path.name for value in os.environ.values()):
            return True
        folders = [] if path.parent == self._folder else list(self._relative(path).parent.parts[-2:])
        words = [path.stem, *folders]
        names = "|".join(map(re.escape, words))
        kind = [start + path.suffix for start in "*}\"'"] if kinds.is_prose(path) else []
        pattern = "|".join(
            [*map(re.escape, [path.name, *kind]), rf"[\"'`/]({names})[\"'`/]", rf"(from|import) ({names})\b"]
        )
        return any(
            re.search(pattern, self._content(other).decode(errors="replace"))
            for other in git.files_holding(self._root, [*words, *kind])
            if not (self._is_aside(other) or kinds.is_prose(other) or self._is_not_run(other))
        )

    def _is_not_run(self, path: Path) -> bool:
        config = self._config.path and self._config.path.resolve()
        return path == config or dependencies.lists_packages(self._relative(path))

    def _content(self, path: Path, *, at_base: bool = False) -> bytes:
        if at_base:
            return (git.read_at(self._root, self.base, path) if self.base else None) or b""
        try:
            return path.read_bytes()
        except OSError:
            return b""

    def _relative(self, path: Path) -> Path:
        return path.relative_to(self._root)

    def _name(self, path: Path) -> str:
        return self._relative(path).as_posix()


class _Seen:
    """What the workers used. `is_whole` says that the candidate can have used no more."""

    def __init__(self, edits: CodeEdits, candidate: Set[str], control: Set[str], *, is_whole: bool) -> None:
        self.candidate, self.control = candidate, control
        self.is_whole = is_whole and UNSEEN_CODE not in candidate
        self.has_base = self.is_whole and bool(control)
        self._edits = edits

    def standing(self, file: str, part: Part, old: Outline, new: Outline) -> Standing:
        if part.kind == "body" and part not in new.parts:
            return "ran" if f"{file}::{part.name}" in self.control else "inert"
        if part.kind != "name":
            is_reached = self._reached(file, Place(part.name), new) and differ(
                old.parts.get(part),
                new.parts.get(part),
                lambda line: self._reached(file, Place(part.name, line), new),
            )
            return "ran" if is_reached else "untested"
        if f"{file}::{part.name}" in self.candidate:
            return "ran"
        name = part.name.rpartition(".")[2]
        is_local = name in new.imported
        users = [
            self._reached(module, place, other)
            for module, other in ({file: new} if is_local else self._modules).items()
            for place in other.uses.get(name, ())
        ]
        if any(users):
            return "ran"
        if users:
            return "untested"
        if not is_local and self._edits.is_used_outside(name, self._modules.keys()):
            return "untested" if self.is_whole else "ran"
        return "inert"

    def _reached(self, file: str, place: Place, outline: Outline) -> bool:
        is_marked = f"{file}::{place.branch or place.function}" in self.candidate
        return is_marked or not (self.is_whole or place.function in outline.tools)

    @cached_property
    def _modules(self) -> dict[str, Outline]:
        files = (mark.removesuffix("::") for mark in self.candidate if mark.endswith("::"))
        return {file: outline for file in files if (outline := self._edits.outline(file))}


def _is_text(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return b"\0" not in file.read(8192)
    except OSError:  # A submodule, for one.
        return False
