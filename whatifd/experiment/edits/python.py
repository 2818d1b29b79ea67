"""Edits to Python modules, held against the functions and blocks that ran."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from difflib import SequenceMatcher
from functools import cached_property

from whatifd.experiment.edits.observed import Observed, Standing, Standings, names_tool
from whatifd.experiment.edits.outline import Outline, Part, Place, Step

_TOOL_DECORATOR = re.compile(r"replayable|(\b|_)tool(\b|_)")
_WORST_FIRST: tuple[Standing, ...] = ("unrun", "untested", "assumed", "ran", "inert")
_BEST_FIRST: tuple[Standing, ...] = ("ran", "assumed", "unrun", "untested", "inert")


class Modules:
    """The candidate's modules, by file. Code is linked to the code that it uses by names alone.

    `at_base` has the edited ones as they were. `is_used_outside` says whether any of the project's other
    modules uses a name.
    """

    def __init__(
        self,
        outlines: Mapping[str, Outline],
        at_base: Mapping[str, Outline],
        seen: Observed,
        is_used_outside: Callable[[str], bool],
    ) -> None:
        self.outlines, self.at_base, self._seen, self._is_used_outside = (
            outlines,
            at_base,
            seen,
            is_used_outside,
        )

    def standings(self, file: str, shown: str) -> Standings:
        parts = sorted({*self.at_base[file].parts, *self.outlines[file].parts})
        edited = {part: standing for part in parts if (standing := self._standing(file, part))}
        if not edited:
            yield shown, "inert"
        for part, standing in edited.items():
            body = edited.get(Part("body", part.name))
            if part.kind != "name":
                label = f"{part.name} in {shown}" if part.name else shown
                is_branch = standing in ("unrun", "untested") and self._has_mark(file, part.name)
                yield f"a branch of {label}" if is_branch else label, standing
            elif not body or standing not in ("inert", body):
                yield f"the definition of {part.name} in {shown}", standing

    def would_use(self, file_name: str) -> bool:
        """Whether code within the agent's reach, which did not run, imports or names such a file."""
        is_passed_over = self._seen.is_whole and file_name in self._passed_over
        return is_passed_over or file_name in self._for_tools

    def _standing(self, file: str, part: Part) -> Standing | None:
        """`None` for a part that was not edited, or that only moved to another module."""
        origin = file if _steps(self.at_base, file, part) else self._moved_from(part) or file
        old, new = _steps(self.at_base, origin, part), _steps(self.outlines, file, part)
        is_imported = not new or part.name in self.outlines[file].imported
        copies = [
            _steps(self.outlines, other, part)
            for other in self.at_base
            if not _steps(self.at_base, other, part)
        ]
        if _same(old, new) or (is_imported and any(copy and _same(old, copy) for copy in copies)):
            return None
        if part.kind == "name":
            standing = self._name_standing(file, part.name)
            inner = ([step for step in steps if step.place.block] for steps in (old, new))
            is_cut_short = standing in ("ran", "assumed") and "unrun" in self._step_standings(
                file, origin, *inner
            )
            return "unrun" if is_cut_short else standing
        if part.kind == "body" and not new:
            return "ran" if f"{file}::{part.name}" in self._seen.control else "inert"
        return min(self._step_standings(file, origin, old, new), key=_WORST_FIRST.index)

    def _moved_from(self, part: Part) -> str | None:
        for file, was in self.at_base.items():
            now = self.outlines.get(file)
            if was.parts.get(part) and not (now and now.parts.get(part) and part.name not in now.imported):
                return file
        return None

    def _step_standings(self, file: str, origin: str, old: list[Step], new: list[Step]) -> Iterator[Standing]:
        def ran_at_base(step: Step) -> bool:
            return f"{origin}::{step.place.block or step.place.function}" in self._seen.control

        texts = [step.text for step in old], [step.text for step in new]
        for tag, old_start, old_end, start, end in SequenceMatcher(
            None, *texts, autojunk=False
        ).get_opcodes():
            before, after = old[old_start:old_end], new[start:end]
            if tag == "equal":
                for was, step in zip(before, after, strict=True):
                    if was.condition != step.condition:
                        yield "ran" if ran_at_base(was) else self._at(file, step.place)
                continue
            yield from (self._at(file, step.place) for step in after)
            for step in before:
                # Without the base's marks, a deleted block is taken for one that ran.
                is_known = f"{origin}::" in self._seen.control and not ran_at_base(step)
                yield self._at(file, step.place._replace(block="deleted" if is_known else ""))

    def _at(self, file: str, place: Place) -> Standing:
        if self._has_mark(file, place.block or place.function):
            return "ran"
        if self._has_mark(file, place.function):
            return "untested" if place.is_aside else "unrun"
        if names_tool(_short(place.function), self._seen.new_tools):
            return "untested"  # Production does not lean on it yet, and a call to it has no recorded result.
        if self._serves_tool(file, place) or _called_as(place.function) in self._passed_over:
            return "unrun"
        return "untested" if self._seen.is_whole else "assumed"

    def _name_standing(self, file: str, name: str) -> Standing:
        if self._has_mark(file, name):
            return "ran"
        users = list(self._users(file, name, set()))
        found = {"inert", *(self._at(*user) for user in users)}
        standing = next(standing for standing in _BEST_FIRST if standing in found)
        if standing == "ran" and any(self._serves_tool(*user) for user in users):
            return "assumed"
        is_local = name in self.outlines[file].imported
        if standing == "inert" and not is_local and self._is_used_outside(_short(name)):
            return "untested" if self._seen.is_whole else "assumed"
        return standing

    def _users(self, file: str, name: str, visited: set[tuple[str, str]]) -> Iterator[tuple[str, Place]]:
        """The places that use a name, directly or through other definitions."""
        if (file, name) in visited:
            return
        visited.add((file, name))
        for module in [file] if name in self.outlines[file].imported else self.outlines:
            outline = self.outlines[module]
            for place in outline.uses.get(_short(name), ()):
                if not place.defines or (place.block and not self._has_mark(module, place.block)):
                    yield module, place
                elif self._has_mark(module, place.defines):
                    yield module, Place(place.defines)
                elif place.defines in outline.computed and not self._is_used(_short(place.defines)):
                    yield module, Place()
                else:
                    yield from self._users(module, place.defines, visited)

    def _is_used(self, name: str) -> bool:
        return any(name in outline.uses for outline in self.outlines.values())

    def _has_mark(self, file: str, label: str) -> bool:
        return f"{file}::{label}" in self._seen.candidate

    def _is_tool(self, file: str, function: str) -> bool:
        heading = self.outlines[file].headings.get(function, "")
        is_named = names_tool(f"{_short(function)} {heading}", self._seen.tools)
        return is_named or bool(_TOOL_DECORATOR.search(heading))

    def _serves_tool(self, file: str, place: Place) -> bool:
        """Whether it is in a tool that did not run, or in a function that only such code has called."""
        function = place.function
        is_tools = self._is_tool(file, function) or _called_as(function) in self._for_tools
        return bool(function) and is_tools and not self._has_mark(file, function)

    @cached_property
    def _for_tools(self) -> set[str]:
        def is_in_tool(file: str, place: Place) -> bool:
            is_new = names_tool(_short(place.function), self._seen.new_tools)
            return self._is_tool(file, place.function) and not (
                is_new or self._has_mark(file, place.function)
            )

        return self._needed_by(is_in_tool)

    @cached_property
    def _passed_over(self) -> set[str]:
        """What the code that ran could go on to use."""

        def leads_on(file: str, place: Place) -> bool:
            return self._has_mark(file, place.function) and not (place.is_aside or place.defines)

        return self._needed_by(leads_on)

    def _needed_by(self, is_start: Callable[[str, Place], bool]) -> set[str]:
        """The names that some places use, and those that their definitions and functions use in turn."""
        pending: list[str] = []
        needs: defaultdict[str, list[str]] = defaultdict(list)
        for file, place, names in self._places:
            if is_start(file, place):
                pending += names
            elif not place.is_aside and (place.defines or not self._has_mark(file, place.function)):
                needs[_called_as(place.defines or place.function)] += names
        needed: set[str] = set()
        while pending:
            needed.add(name := pending.pop())
            pending += needs.pop(name, ())
        return needed

    @cached_property
    def _places(self) -> list[tuple[str, Place, list[str]]]:
        names: defaultdict[tuple[str, Place], list[str]] = defaultdict(list)
        for file, outline in self.outlines.items():
            for name, places in outline.uses.items():
                for place in places:
                    names[file, place].append(name)
        return [(*where, used) for where, used in names.items()]


def _steps(outlines: Mapping[str, Outline], file: str, part: Part) -> list[Step]:
    return outlines[file].parts.get(part, []) if file in outlines else []


def _same(old: list[Step], new: list[Step]) -> bool:
    return [(step.text, step.condition) for step in old] == [(step.text, step.condition) for step in new]


def _short(name: str) -> str:
    return name.rpartition(".")[2]


def _called_as(function: str) -> str:
    """The name by which code would use a function. Python calls a special method for its class's user."""
    owner, _, name = function.rpartition(".")
    return _short(owner) if name.startswith("__") and name.endswith("__") else name
