"""Which of the candidate's Python code leads to which, going by names and imports."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from whatifd.experiment.edits.observed import Observed, names_tool
from whatifd.experiment.edits.outline import Outline, Place

_TOOL_DECORATOR = re.compile(r"replayable|(\b|_)tool(\b|_)")

Needed = Mapping[str, set[str]]
"""Names, each with the modules that use it."""


class Reach:
    def __init__(self, outlines: Mapping[str, Outline], seen: Observed) -> None:
        self._outlines, self._seen = outlines, seen

    def has_mark(self, file: str, label: str) -> bool:
        return f"{file}::{label}" in self._seen.candidate

    def is_tool(self, file: str, function: str) -> bool:
        heading = self._outlines[file].headings.get(function, "")
        is_named = names_tool(f"{short(function)} {heading}", self._seen.tools)
        return is_named or bool(_TOOL_DECORATOR.search(heading))

    def serves_tool(self, file: str, place: Place) -> bool:
        """Whether it is in a tool that did not run, or in a function that only such code has called."""
        function = place.function
        is_tools = self.is_tool(file, function) or self.is_among(self.for_tools, file, function)
        return bool(function) and is_tools and not self.has_mark(file, function)

    def is_among(self, needed: Needed, file: str, function: str) -> bool:
        return any(self._may_mean(module, file, function) for module in needed.get(_called_as(function), ()))

    def users(self, file: str, name: str) -> Iterator[tuple[str, Place]]:
        """The places that use a name, directly or through other definitions."""
        pending = [(file, name)]
        for definition in pending:
            for module, place in self._direct_users(*definition):
                if not place.defines or (place.block and not self.has_mark(module, place.block)):
                    yield module, place
                elif self.has_mark(module, place.defines):
                    yield module, Place(place.defines)
                elif place.defines in self._outlines[module].computed and not self._is_used(place.defines):
                    yield module, Place()
                elif (module, place.defines) not in pending:
                    pending.append((module, place.defines))

    def only_feeds_tools(self, file: str, function: str, visited: tuple[tuple[str, str], ...] = ()) -> bool:
        """Whether a function ran only on import, for a value that only tools go on to use."""

        def feeds(module: str, place: Place) -> bool:
            if self.has_mark(module, place.function) and place.function:
                is_new = (module, place.function) not in visited
                return is_new and self.only_feeds_tools(module, place.function, (*visited, (file, function)))
            return self.serves_tool(module, place)

        direct = self._direct_users(file, function)
        ran = [(module, place) for module, place in direct if self.has_mark(module, place.function)]
        is_called = any(place.function or place.defines in self._outlines[m].computed for m, place in ran)
        users = list(self.users(file, function)) if is_called and not self.is_tool(file, function) else []
        return bool(users) and all(feeds(*user) for user in users)

    @cached_property
    def for_tools(self) -> Needed:
        def is_in_tool(file: str, place: Place) -> bool:
            is_new = names_tool(short(place.function), self._seen.new_tools)
            return self.is_tool(file, place.function) and not (is_new or self.has_mark(file, place.function))

        return self._needed_by(is_in_tool)

    @cached_property
    def passed_over(self) -> Needed:
        """What the code that ran could go on to use."""
        return self._needed_by(
            lambda file, place: self.has_mark(file, place.function) and not (place.is_aside or place.defines)
        )

    @cached_property
    def for_handlers(self) -> Needed:
        """What its `except` handlers could go on to use."""
        return self._needed_by(lambda file, place: place.is_handler and self.has_mark(file, place.function))

    def _direct_users(self, file: str, name: str) -> Iterator[tuple[str, Place]]:
        for module, outline in self._outlines.items():
            if (places := outline.uses.get(_called_as(name))) and self._may_mean(module, file, name):
                yield from ((module, place) for place in places)

    def _may_mean(self, module: str, file: str, name: str) -> bool:
        """Whether a module's use of a name can be of the definition in `file`."""
        outline, called = self._outlines[module], _called_as(name)
        is_imported = called in outline.imports or "*" in outline.imports
        return module == file or called in outline.attributes or is_imported

    def _is_used(self, name: str) -> bool:
        return any(short(name) in outline.uses for outline in self._outlines.values())

    def _needed_by(self, is_start: Callable[[str, Place], bool]) -> Needed:
        """The names that some places use, and those that their definitions and functions use in turn."""
        pending: list[tuple[str, str]] = []
        needs: defaultdict[str, list[tuple[str, str, list[str]]]] = defaultdict(list)
        for (file, place), names in self._places.items():
            if is_start(file, place):
                pending += [(file, name) for name in names]
            elif not place.is_aside and (place.defines or not self.has_mark(file, place.function)):
                owner = place.defines or place.function
                needs[_called_as(owner)].append((file, owner, names))
        needed: dict[str, set[str]] = {}
        for module, name in pending:
            if module not in needed.setdefault(name, set()):
                needed[name].add(module)
                for file, owner, names in needs.get(name, ()):
                    pending += [(file, each) for each in names if self._may_mean(module, file, owner)]
        return needed

    @cached_property
    def _places(self) -> dict[tuple[str, Place], list[str]]:
        names: defaultdict[tuple[str, Place], list[str]] = defaultdict(list)
        for file, outline in self._outlines.items():
            for name, places in outline.uses.items():
                for place in places:
                    names[file, place].append(name)
        return names


def short(name: str) -> str:
    return name.rpartition(".")[2]


def _called_as(function: str) -> str:
    """The name by which code would use a function. Python calls a special method for its class's user."""
    owner, _, name = function.rpartition(".")
    return short(owner) if owner and name.startswith("__") and name.endswith("__") else name
