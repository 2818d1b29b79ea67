"""The files that were edited since the base commit, and which of them a runner may use."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path

from whatifd import git
from whatifd.config import Config
from whatifd.config.target import find_python
from whatifd.errors import SourceError
from whatifd.experiment.edits import dependencies, kinds
from whatifd.experiment.edits.hunks import Hunk, hunks_between
from whatifd.experiment.edits.outline import Outline, imported_as
from whatifd.experiment.edits.statements import statements_of
from whatifd.experiment.edits.tokens import is_code
from whatifd.traces.paths import find_files

# With more unexplained files than this, one of them is taken to matter.
_MOST_SEARCHES = 50


class CodeEdits:
    """`changed` are the files that differ from the commit `base`."""

    def __init__(self, config: Config, base: str | None, changed: Sequence[Path]) -> None:
        self._config, self.base, self._changed = config, base, changed
        self.folder = config.folder.resolve()
        self._root = (git.repo_root(self.folder) if changed else None) or self.folder
        self._outlines: dict[tuple[Path, bool], Outline | None] = {}
        self._at_base: dict[Path, bytes] = {}
        self._named: dict[Path, bool] = {}
        self.statements = cache(statements_of)

    @cached_property
    def packages(self) -> list[str]:
        """The files in which the list of packages changed."""
        return [self.name(path) for path in self._package_lists]

    @cached_property
    def packages_not_installed(self) -> list[str]:
        target = self._config.target
        if target.kind != "python":
            return []
        python = target.python and find_python(target.python, self._config.folders)
        path = [str(p) for p in Path(python).parents[1].glob("lib/*/*-packages")] if python else sys.path
        texts = self._package_lists.values()
        return sorted({name for old, new in texts for name in dependencies.not_installed(old, new, path)})

    @cached_property
    def hunks(self) -> list[Hunk]:
        """The edits to text files, apart from tests, documents and the experiment's own files."""
        return [hunk for path in self.files if not self.is_aside(path) for hunk in self.hunks_of(path)]

    def hunks_of(self, path: Path) -> list[Hunk]:
        return list(hunks_between(self.name(path), self.text(path, at_base=True), self.text(path)))

    def text(self, path: Path, *, at_base: bool = False) -> str:
        """Empty for a file that is missing or binary."""
        content = self._content(path, at_base=at_base)
        return "" if b"\0" in content[:8192] else content.decode(errors="replace")

    def version(self, path: Path) -> str:
        """A short hash of the file, alike under either line ending."""
        return sha256(self._content(path).replace(b"\r\n", b"\n")).hexdigest()[:6]

    @property
    def are_only_tests(self) -> bool:
        is_test = (kinds.is_test(self._relative(path)) and path not in self.experiment for path in self.files)
        return bool(self.files) and all(is_test)

    def may_matter(self) -> bool:
        """Whether the runner may use any edit, as far as can be told before it runs."""
        # A Python worker would show that it read a prose file after all. An exec runner would not.
        if self._config.target.kind in ("exec", "command") and not all(map(self.is_aside, self.files)):
            return True
        return bool(self.packages) or any(map(self.may_be_used, self.files))

    def outline(self, name: str, *, at_base: bool = False) -> Outline | None:
        key = ((self.folder / name).resolve(), at_base)
        if key not in self._outlines:
            try:
                self._outlines[key] = Outline(self._content(key[0], at_base=at_base))
            except (SyntaxError, ValueError, RecursionError):
                self._outlines[key] = None
        return self._outlines[key]

    def modules_holding(self, texts: Sequence[str]) -> set[str]:
        """The project's Python files that hold any of the texts, by their path from the config's folder."""
        paths = git.files_holding(self._root, texts) if texts else []
        return {self.mark_of(path) for path in paths if path.suffix == ".py" and not self.is_aside(path)}

    def code_holding(self, text: str) -> set[str]:
        """The same for code in other languages."""
        paths = git.files_holding(self._root, [text, text.title()])
        return {self.mark_of(path) for path in paths if is_code(path.name) and not self.is_aside(path)}

    def modules_named(self, name: str) -> list[str]:
        """The project's Python files that an import of that word may load."""
        return [self.mark_of(path) for path in self._modules.get(name, ())]

    @cached_property
    def _modules(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in git.project_files(self._root) or ():
            if path.suffix == ".py" and not kinds.is_test(self._relative(path)):
                found.setdefault(imported_as(str(path)), []).append(path)
        return found

    def suffixes_holding(self, texts: Sequence[str]) -> set[str]:
        paths = git.files_holding(self._root, texts) if texts else []
        return {path.suffix for path in paths if not self.is_aside(path)}

    def mark_of(self, path: Path) -> str:
        """A file as `Replay.code_ran` names it."""
        return os.path.relpath(path.resolve(), self.folder)

    @cached_property
    def files(self) -> list[Path]:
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
    def experiment(self) -> set[Path]:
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

    def is_aside(self, path: Path) -> bool:
        relative = path.relative_to(self.folder if path.is_relative_to(self.folder) else self._root)
        if dependencies.lists_packages(relative) and path.suffix not in (".py", ".json"):
            return (
                True  # Settings for linters and the like. The scripts in package.json may start the runner.
            )
        return path in self.experiment or kinds.is_test(relative) or kinds.is_paperwork(relative)

    def may_be_used(self, path: Path) -> bool:
        if not self._config.target.runs_users_code:
            return False
        if not (self.is_aside(path) or kinds.is_prose(self._relative(path))):
            return True
        return self.is_named(path)

    def is_named(self, path: Path) -> bool:
        if path not in self._named:
            self._named[path] = len(self._named) >= _MOST_SEARCHES or self._is_named(path)
        return self._named[path]

    def _is_named(self, path: Path) -> bool:
        """Whether the runner, its environment or its code names the file, its folder or all of its kind."""
        if path.stem in re.split(r"[\s:./]", self._config.target.runner):
            return True
        if any(Path(value).name == path.name for value in os.environ.values()):
            return True
        folders = [] if path.parent == self.folder else list(self._relative(path).parent.parts[-2:])
        words = [path.stem, *folders]
        names = "|".join(map(re.escape, words))
        kind = [start + path.suffix for start in "*}\"'"] if kinds.is_prose(path) else []
        pattern = "|".join(
            [*map(re.escape, [path.name, *kind]), rf"[\"'`/]({names})[\"'`/]", rf"(from|import) ({names})\b"]
        )
        return any(
            re.search(pattern, self._content(other).decode(errors="replace"))
            for other in git.files_holding(self._root, [*words, *kind])
            if not (self.is_aside(other) or kinds.is_prose(other) or self._is_not_run(other))
        )

    def _is_not_run(self, path: Path) -> bool:
        config = self._config.path and self._config.path.resolve()
        return path == config or dependencies.lists_packages(self._relative(path))

    def _content(self, path: Path, *, at_base: bool = False) -> bytes:
        if at_base:
            if self.base and path not in self._at_base:
                self._at_base[path] = git.read_at(self._root, self.base, path) or b""
            return self._at_base.get(path, b"")
        try:
            return path.read_bytes()
        except OSError:
            return b""

    def _relative(self, path: Path) -> Path:
        return path.relative_to(self._root)

    def name(self, path: Path) -> str:
        return self._relative(path).as_posix()
