"""The edits since the base commit, held against what the replays used."""

import posixpath
import re
from collections.abc import Set
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path

from whatifd.config.target import TargetConfig
from whatifd.experiment.edits import kinds
from whatifd.experiment.edits.files import CodeEdits
from whatifd.experiment.edits.observed import Observed, Standings, words_of
from whatifd.experiment.edits.python import Modules
from whatifd.experiment.edits.scripts import Script, script_standings, tool_edits
from whatifd.experiment.edits.tool_loop import loop_edits

_NODE = re.compile(r"\.[cm]?[jt]sx?$")


@dataclass
class Coverage:
    """The edits by name, such as `prompt.txt` or `refund in tools.py`.

    Attributes:
        ran: Those that the runner used. Where that cannot be seen, those that it may have used.
        inert: Those in a module that was imported, which change nothing that we can see: a comment, or a
            name that nothing uses.
        unrun: Those that production would run, as far as we can tell, and no replay did.
        unproved: Those that may only serve the tools that the relay answered, and that showed no effect.
        waived: Those of the last two kinds, and of the next, that `target.tested_elsewhere` names.
        untested: Those that nothing used, and that an ordinary turn does not lead to.
        stray: The same, for documents, tests and the experiment's own files.
    """

    ran: list[str] = field(default_factory=list)
    inert: list[str] = field(default_factory=list)
    unrun: list[str] = field(default_factory=list)
    unproved: list[str] = field(default_factory=list)
    waived: list[str] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)
    stray: list[str] = field(default_factory=list)


def coverage_of(edits: CodeEdits, seen: Observed, target: TargetConfig) -> Coverage:
    coverage, project = Coverage(), _Project(edits, seen)
    standings = {path: list(project.standings(path)) for path in edits.files}
    if seen.hides_tools:
        used = [path for path, found in standings.items() if any(s != "untested" for _, s in found)]
        for path in project.loop_edits(used):
            standings[path].append((f"the tool loop in {edits.name(path)}", "unrun"))
    for path, found in standings.items():
        is_proved = not seen.hides_tools or project.shows_effect(path)
        for name, standing in dict(found).items():
            kind: str = {"assumed": "ran" if is_proved else "unproved"}.get(standing, standing)
            if kind == "untested" and edits.is_aside(path):
                kind = "stray"
            elif kind in ("unrun", "unproved", "untested") and _is_waived(name, edits.name(path), target):
                kind = "waived"
            getattr(coverage, kind).append(name)
    return coverage


def _is_waived(name: str, file: str, target: TargetConfig) -> bool:
    globs = (posixpath.normpath(entry.strip()) for entry in target.tested_elsewhere)
    is_in_glob = any(fnmatchcase(file, glob) or f"{file}/".startswith(f"{glob}/") for glob in globs)
    return is_in_glob or name in target.tested_elsewhere


class _Project:
    def __init__(self, edits: CodeEdits, seen: Observed) -> None:
        self._edits, self._seen = edits, seen

    def standings(self, path: Path) -> Standings:
        edits, seen = self._edits, self._seen
        file, shown = edits.mark_of(path), edits.name(path)
        if not path.exists():
            # A deleted file is missed only by a control that has it.
            is_seen = seen.is_whole and bool(seen.control)
            is_used = _is_opened(file, path, seen.control) or (not is_seen and edits.may_be_used(path))
            yield shown, "ran" if is_used else "unrun" if self._modules.would_use(path.name) else "untested"
        elif file in self._modules.outlines and file in self._modules.at_base:
            yield from self._modules.standings(file, shown)
        elif file in self._scripts:
            was = Script(file, edits.text(path, at_base=True), seen.control)
            control = was if f"{file}::" in seen.control else None
            yield from script_standings(
                shown, edits.hunks_of(path), control, self._scripts[file], self._scripts
            )
        elif _is_opened(file, path, seen.candidate):
            yield shown, "assumed"  # It may have been read for a tool.
        elif self._modules.would_use(path.name):
            yield shown, "unrun"
        # Native code opens files unseen.
        elif not (seen.is_whole and edits.text(path)) and edits.may_be_used(path):
            yield shown, "assumed"
            if not kinds.is_prose(path):
                yield from tool_edits(edits.hunks_of(path), edits.text(path), seen)
        else:
            yield shown, "untested"

    def loop_edits(self, used: list[Path]) -> list[Path]:
        edits = self._edits
        code = [path for path in used if not kinds.is_prose(path)]
        edited = {path: (edits.text(path, at_base=True), edits.text(path)) for path in code}
        others = [edits.text(edits.folder / file) for file in self._seen.loaded if edited]
        return [path for path in loop_edits(edited, others) if path.exists()]

    def shows_effect(self, path: Path) -> bool:
        written = (words_of(hunk.new) - words_of(hunk.old) for hunk in self._edits.hunks_of(path))
        return self._seen.requests_differ or any(words & self._seen.new_words for words in written)

    @cached_property
    def _modules(self) -> Modules:
        """Those that were imported, and where more may have run, those that were edited or hold a tool."""
        edits, files = self._edits, {file for file in self._seen.loaded if not _NODE.search(file)}
        if not self._seen.is_whole:
            edited = [path for path in edits.files if path.suffix == ".py" and edits.may_be_used(path)]
            files.update(map(edits.mark_of, edited))
            files |= edits.modules_holding([f"def {tool}(" for tool in self._seen.tools if edited])

        @cache
        def is_used_outside(name: str) -> bool:
            others = (edits.outline(file) for file in edits.modules_holding([name]) - files)
            return any(outline and name in outline.uses for outline in others)

        outlines = {file: outline for file in sorted(files) if (outline := edits.outline(file))}
        changed = (edits.mark_of(path) for path in edits.files if path.suffix == ".py")
        at_base = {file: outline for file in changed if (outline := edits.outline(file, at_base=True))}
        return Modules(outlines, at_base, self._seen, is_used_outside)

    @cached_property
    def _scripts(self) -> dict[str, Script]:
        files = (file for file in self._seen.loaded if _NODE.search(file))
        marks = self._seen.candidate
        return {file: Script(file, self._edits.text(self._edits.folder / file), marks) for file in files}


def _is_opened(file: str, path: Path, marks: Set[str]) -> bool:
    return (
        file in marks
        or f"{file}::" in marks
        or (path.suffix != ".py" and f"{posixpath.dirname(file)}/" in marks)
    )
