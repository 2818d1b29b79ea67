"""The standing of the edits to each file, by what kind of file it is and how much of it could be seen."""

import posixpath
import re
from collections.abc import Iterator, Sequence, Set
from functools import cache, cached_property, partial
from pathlib import Path

from whatifd.experiment.edits import kinds, tokens
from whatifd.experiment.edits.data import data_edits
from whatifd.experiment.edits.defaults import renamed_variables, unused_defaults
from whatifd.experiment.edits.files import CodeEdits
from whatifd.experiment.edits.handlers import unfitted
from whatifd.experiment.edits.hunks import Hunk, by_line, lines_of
from whatifd.experiment.edits.observed import Edit, Observed, names_tool
from whatifd.experiment.edits.outline import imported_as
from whatifd.experiment.edits.python import Modules
from whatifd.experiment.edits.safeguards import RETRY
from whatifd.experiment.edits.scripts import (
    Script,
    catches_less,
    hunk_edit,
    line_edit,
    script_standings,
    tool_edits,
)
from whatifd.experiment.edits.tool_loop import loop_edits
from whatifd.experiment.edits.weakened import weakened


class Project:
    def __init__(self, edits: CodeEdits, seen: Observed) -> None:
        self._edits, self._seen = edits, seen

    def standings(self, path: Path) -> Iterator[Edit]:
        edits, seen = self._edits, self._seen
        file, shown = edits.mark_of(path), edits.name(path)
        whole = Edit(shown, "assumed", edits.text(path, at_base=True), edits.text(path))
        if not path.exists():
            # A deleted file is missed only by a control that has it.
            is_seen = seen.is_whole and bool(seen.control)
            is_used = _is_opened(file, path, seen.control) or (not is_seen and edits.may_be_used(path))
            yield Edit(shown, "ran" if is_used else "unrun" if self._would_use(path) else "untested")
        elif file in self._modules.outlines and file in self._modules.at_base:
            yield from self._modules.standings(file, shown)
        elif file in self._scripts:
            yield from list(self._script_standings(path, whole)) or [Edit(shown, "inert")]
        elif _is_opened(file, path, seen.candidate):
            yield from data_edits(whole, self._hunks(path))  # It may have been read for a tool.
        elif self._would_use(path):
            yield Edit(shown, "inert" if self._runs_alike(path) else "unrun")
        # Native code opens files unseen.
        elif (seen.is_whole and whole.new) or not edits.may_be_used(path):
            yield Edit(shown, "untested")
        else:
            hunks = self._hunks(path)
            if tokens.is_code(file):
                narrowed = (hunk_edit(hunk, "unrun") for hunk in hunks if catches_less(hunk))
                yield from [*map(line_edit, self.lines(path)), *narrowed] or [Edit(shown, "inert")]
            else:
                yield from data_edits(whole, self._hunks(path))
            if not kinds.is_prose(path):
                yield from tool_edits(hunks, whole.new, seen)

    def _script_standings(self, path: Path, whole: Edit) -> Iterator[Edit]:
        file, marks, hunks = self._edits.mark_of(path), self._seen.control, self._hunks(path)
        control = Script(file, whole.old, marks) if f"{file}::" in marks else None
        judge = partial(
            script_standings, old=control, new=self._scripts[file], loaded=self._scripts, seen=self._seen
        )
        for hunk, edit in zip(hunks, judge(hunks), strict=True):
            if edit.standing == "assumed" and (lines := self.lines(path, [hunk])):
                yield from map(line_edit, lines, (each.standing for each in judge(lines)))
            else:
                yield edit

    def lines(self, path: Path, hunks: Sequence[Hunk] = ()) -> list[Hunk]:
        """The edited lines that change something, one by one, in those hunks or in all."""
        lines = [line for hunk in hunks or self._hunks(path) for line in by_line(hunk)]
        real = tokens.real_hunks(lines, self._edits.text(path, at_base=True), self._edits.text(path))
        return [line for line in real if not (tokens.only_adds_imports(line) or tokens.only_closes(line))]

    def may_be_built_in(self, path: Path) -> bool:
        """Whether it was not seen in use, and so could reach the agent by way of a build, or not at all."""
        edits, seen = self._edits, self._seen
        marks = seen.candidate if path.exists() else seen.control
        if seen.is_whole or _is_opened(edits.mark_of(path), path, marks):
            return False
        if seen.bypasses_relay:
            return True
        if path.suffix == ".py":
            return not any(file.endswith(".py") for file in seen.loaded)
        if tokens.is_script(path.name) and self._scripts:
            scripts = ((Path(file), script.text) for file, script in self._scripts.items())
            return any(kinds.may_be_built_from(file, text, path) for file, text in scripts)
        return not kinds.is_data(path) or edits.is_named(path)

    def may_serve_tools(self, path: Path) -> bool:
        """Whether it was used, is in a language that names a tool, or is named by the code."""
        if _is_opened(self._edits.mark_of(path), path, self._seen.candidate):
            return True
        return path.suffix in self._tool_languages if _is_code(path) else self._edits.is_named(path)

    def loop_edits(self, used: list[Path]) -> list[Path]:
        """Those whose loop differs both as it is written and without what changes nothing."""
        edits = self._edits
        code = list(filter(_is_code, used))
        if all(map(self._runs_alike, code)):
            return []
        files = {edits.mark_of(path): path for path in code}
        new = self._agents_code(used)
        old = new | {file: self._code(path, at_base=True) for file, path in files.items()}
        if found := loop_edits(old, new, self._seen):
            plain = {file: self._plain_texts(path) for file, path in files.items()}
            old, new = (new | {file: texts[side] for file, texts in plain.items()} for side in (0, 1))
            found &= loop_edits(old, new, self._seen)
        return [path for file, path in files.items() if file in found and path.exists()]

    def unfitted_tools(self, used: list[Path]) -> Iterator[tuple[Path, str]]:
        """Each tool or parameter that the code may not take, with the first of those files that names it."""
        edits, seen = self._edits, self._seen
        for what, word in unfitted(self._agents_code(used) if seen.new_tools else {}, seen):
            texts = ((path, f"{edits.text(path, at_base=True)} {edits.text(path)}") for path in used)
            yield from [(path, what) for path, text in texts if names_tool(text, [word])][:1]

    def dormant_values(self, used: list[Path], loops: list[Path]) -> Iterator[tuple[Path, str]]:
        """Each edit that counts only under an error or in another environment, with its file."""
        edits = self._edits
        code = {edits.mark_of(path): path for path in used if _is_code(path)}
        texts = self._agents_code(used) if code else {}
        new = {file: edits.statements(file, text) for file, text in texts.items()}
        old = {file: edits.statements(file, self._code(path, at_base=True)) for file, path in code.items()}
        renamed = {file: edits.statements(file, self._as_named_today(path)) for file, path in code.items()}
        hidden = (
            *unused_defaults(old, new, edits.folder, self._seen),
            *renamed_variables(old, new, edits.folder),
        )
        yield from ((code[file], what) for file, what in hidden)
        for file, kind in sorted(weakened(renamed, new)):
            if kind != RETRY or code[file] not in loops:  # A tool loop's bound is no count of retries.
                yield code[file], f"the {kind}"

    def _agents_code(self, used: list[Path]) -> dict[str, str]:
        edits, seen = self._edits, self._seen
        others = {*seen.loaded, *(() if seen.is_whole else edits.code_holding("tool"))}
        files = {*map(edits.mark_of, filter(_is_code, used)), *others}
        return {file: self._code(edits.folder / file) for file in sorted(files)}

    def _code(self, path: Path, *, at_base: bool = False) -> str:
        edits = self._edits
        outline = edits.outline(edits.mark_of(path), at_base=at_base) if path.suffix == ".py" else None
        return outline.code if outline else edits.text(path, at_base=at_base)

    def _as_named_today(self, path: Path) -> str:
        """Its code at the base commit, with today's name for each that was renamed and is gone."""
        before, after = self._code(path, at_base=True), self._code(path)
        if path.suffix != ".py":
            return tokens.with_new_names(before, after) if tokens.is_script(path.name) else before
        kept, renamed = set(re.findall(r"\w+", after)), self._modules.as_named_today
        return re.sub(r"\w+", lambda word: word[0] if word[0] in kept else renamed(word[0]), before)

    def _plain_texts(self, path: Path) -> tuple[str, str]:
        before = self._code(path, at_base=True)
        if path.suffix == ".py":
            return self._modules.as_named_today(before), self._code(path)
        lines = lines_of(before)
        for hunk in reversed(self._hunks(path)):
            lines[hunk.old_lines.start - 1 : hunk.old_lines.stop - 1] = [hunk.new]
        return before, "".join(lines)

    def _hunks(self, path: Path) -> list[Hunk]:
        edits = self._edits
        return tokens.real_hunks(edits.hunks_of(path), edits.text(path, at_base=True), edits.text(path))

    def _runs_alike(self, path: Path) -> bool:
        modules, file = self._modules, self._edits.mark_of(path)
        if file not in modules.at_base or not (outline := self._edits.outline(file)):
            return False
        if file not in modules.outlines:
            outlines = {**modules.outlines, file: outline}
            modules = Modules(outlines, modules.at_base, self._seen, lambda name: True)
        return modules.runs_alike(file)

    def _would_use(self, path: Path) -> bool:
        """Whether code within the agent's reach, which did not run, imports or names such a file."""
        name = f"{imported_as(str(path))}.py" if path.suffix == ".py" else path.name
        return path not in self._edits.experiment and name in self._wanted

    @cached_property
    def _wanted(self) -> set[str]:
        """With what the modules among them, which were never loaded, import and name in turn."""
        reach = self._modules.reach
        pending = [*reach.for_tools, *(reach.passed_over if self._seen.is_whole else ())]
        wanted: set[str] = set()
        for name in pending:
            if name.endswith(".py") and name not in wanted:
                for file in self._edits.modules_named(name.removesuffix(".py")):
                    if file not in self._seen.loaded and (outline := self._edits.outline(file)):
                        pending += [*outline.uses, *(f"{word}.py" for word in outline.imports)]
            wanted.add(name)
        return wanted

    @cached_property
    def _tool_languages(self) -> set[str]:
        return self._edits.suffixes_holding(sorted(self._seen.tools))

    @cached_property
    def _modules(self) -> Modules:
        """Those that were imported, and where more may have run, those that were edited or hold a tool."""
        edits, files = self._edits, {file for file in self._seen.loaded if not tokens.is_script(file)}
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
        files, marks = filter(tokens.is_script, self._seen.loaded), self._seen.candidate
        return {file: Script(file, self._edits.text(self._edits.folder / file), marks) for file in files}


def _is_code(path: Path) -> bool:
    return path.suffix == ".py" or tokens.is_code(path.name)


def _is_opened(file: str, path: Path, marks: Set[str]) -> bool:
    is_one_of_many = path.suffix != ".py" and f"{posixpath.dirname(file)}/" in marks
    return file in marks or f"{file}::" in marks or is_one_of_many
