"""Edits to Python modules, held against the functions and blocks that ran."""

import re
from collections.abc import Callable, Iterator, Mapping
from difflib import SequenceMatcher
from functools import cached_property

from whatifd.experiment.edits.observed import SETTING, WORST_FIRST, Edit, Observed, Standing, names_tool
from whatifd.experiment.edits.outline import FALLBACK, Outline, Part, Place, Step, imported_as
from whatifd.experiment.edits.reach import Reach, short
from whatifd.experiment.edits.renames import Parts, with_new_names

_BEST_FIRST: tuple[Standing, ...] = ("ran", "assumed", "unrun", "untested", "inert")
# As `ast.dump` writes them.
_SENTENCE = re.compile(rf"""Constant\(value=(?!'{SETTING}')(?:'(?:[^'\\]|\\.)+'|"(?:[^"\\]|\\.)+")\)""")
_VALUE = re.compile(r"(?<=id=)'\w+'|(?<=attr=)'\w+'|(?<=Constant\(value=)[^)]*")
_COLLECTION = re.compile(r"value=(?:List|Tuple|Set)\(")
_ERROR_NAME = re.compile(r"(?:id|attr)='(\w+)'")
_LAST_ITEM = re.compile(r", (?:Constant\(value='([\w-]+)'\)|Name\(id='(\w+)'(?:, ctx=Load\(\))?\))(?=\])")
_JUMPS = ("Return(", "Raise(", "Break(", "Continue(")


class Modules:
    """The candidate's modules, by file.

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
        self.outlines, self.at_base, self.reach = outlines, at_base, Reach(outlines, seen)
        self._seen, self._is_used_outside = seen, is_used_outside
        self._now = {file: outline.parts for file, outline in outlines.items()}

    def standings(self, file: str, shown: str) -> Iterator[Edit]:
        parts = sorted({*self._was[file], *self._now[file]})
        edited = {part: standing for part in parts if (standing := self._standing(file, part))}
        if not edited:
            yield Edit(shown, "inert")
        for part, standing in edited.items():
            old, new = ("\n".join(s.text for s in _steps(at, file, part)) for at in (self._was, self._now))
            body = edited.get(Part("body", part.name))
            if part.kind in ("body", "rest"):
                label = f"{part.name} in {shown}" if part.name else shown
                is_branch = standing in ("unrun", "untested") and self.reach.has_mark(file, part.name)
                is_branch &= not self.reach.only_feeds_tools(file, part.name)
                yield Edit(f"a branch of {label}" if is_branch else label, standing, old, new)
            elif part.kind == "notes":
                yield Edit(f"the description of {part.name} in {shown}", standing, old, new)
            elif not body or standing not in ("inert", body):
                yield Edit(f"the definition of {part.name} in {shown}", standing, old, new)

    def runs_alike(self, file: str) -> bool:
        """Whether the module differs at most in comments, layout, names, hints and plain log lines."""
        parts = (part for part in {*self._was[file], *self._now[file]} if part.kind != "notes")
        return all(_same(_steps(self._was, file, part), _steps(self._now, file, part)) for part in parts)

    def as_named_today(self, code: str) -> str:
        """Code of the base commit, with each word that was renamed anywhere replaced."""
        return re.sub(r"\w+", lambda word: self._renamed[1].get(word[0], word[0]), code)

    @property
    def _was(self) -> dict[str, Parts]:
        return self._renamed[0]

    @cached_property
    def _renamed(self) -> tuple[dict[str, Parts], dict[str, str]]:
        def is_fixed(name: str) -> bool:
            is_tool = any(Reach(each, self._seen).is_tool(file, name) for each in both for file in each)
            return is_tool or self._is_used_outside(short(name))

        both = self.at_base, self.outlines
        return with_new_names(self.at_base, self.outlines, is_fixed)

    def _standing(self, file: str, part: Part) -> Standing | None:
        """`None` for a part that was not edited, or that only moved to another module."""
        origin = file if _steps(self._was, file, part) else self._moved_from(part) or file
        old, new = _steps(self._was, origin, part), _steps(self._now, file, part)
        is_imported = not new or part.name in self.outlines[file].imported
        copies = [_steps(self._now, other, part) for other in self._was if not _steps(self._was, other, part)]
        if _same(old, new) or (is_imported and any(copy and _same(old, copy) for copy in copies)):
            return None
        if part.kind == "notes":
            return "ran" if self._seen.requests_differ and self._name_standing(file, part) == "ran" else None
        if part.kind == "name":
            standing = self._name_standing(file, part)
            if standing == "unrun" and _same(old, [self._without_new_tools(step) for step in new]):
                return "untested"
            inner = ([step for step in steps if step.place.block] for steps in (old, new))
            if standing in ("ran", "assumed") and "unrun" in self._step_standings(file, origin, *inner):
                return "unrun"
            if (
                standing == "untested"
                and _loses_a_value(old, new)
                and self._serves_a_handler(file, part.name)
            ):
                return "unrun"
            # The code that uses a new name was edited too, and has a standing of its own.
            return "inert" if standing != "ran" and not (old or self._was_used(file, part.name)) else standing
        if part.kind == "body" and not new:
            return "ran" if f"{file}::{old[0].place.function}" in self._seen.control else "inert"
        standing = min(self._step_standings(file, origin, old, new), key=WORST_FIRST.index, default="inert")
        if standing == "ran" and self.reach.only_feeds_tools(file, part.name):
            return "unrun"
        is_spare = not (old or "." in part.name or names_tool(part.name, self._seen.new_tools))
        if standing == "untested" and is_spare and part.name and self._name_standing(file, part) == "inert":
            return "inert"
        return standing

    def _serves_a_handler(self, file: str, name: str) -> bool:
        return self.reach.is_among(self.reach.for_handlers, file, name)

    def _without_new_tools(self, step: Step) -> Step:
        """As it would be without the new tools at the end of a list or a table."""
        text = step.text
        for _ in self._seen.new_tools:
            text = _LAST_ITEM.sub(
                lambda m: "" if names_tool(m[1] or m[2], self._seen.new_tools) else m[0], text
            )
        return step._replace(text=text)

    def _was_used(self, file: str, name: str) -> bool:
        modules = [file] if name in self.outlines[file].imported else self.outlines
        return any(short(name) in self.at_base.get(each, self.outlines[each]).uses for each in modules)

    def _moved_from(self, part: Part) -> str | None:
        for file, was in self._was.items():
            now = self.outlines.get(file)
            if was.get(part) and not (now and now.parts.get(part) and part.name not in now.imported):
                return file
        return None

    def _step_standings(self, file: str, origin: str, old: list[Step], new: list[Step]) -> Iterator[Standing]:
        def ran_at_base(step: Step) -> bool:
            return f"{origin}::{step.place.block or step.place.function}" in self._seen.control

        texts = [step.text for step in old], [step.text for step in new]
        matcher = SequenceMatcher(None, *texts, autojunk=False)
        for tag, old_start, old_end, start, end in matcher.get_opcodes():
            before, after = old[old_start:old_end], new[start:end]
            if tag == "equal":
                for was, step in zip(before, after, strict=True):
                    if was.condition != step.condition:
                        yield "ran" if ran_at_base(was) else self._at(file, step.place)
                continue
            if all(step.condition != FALLBACK for step in old):  # The code only now learns to take a change.
                after = [step for step in after if step.condition != FALLBACK]
            found = [self._at(file, step.place) for step in after]
            # A step that ran speaks for the one that it replaced, which the control may not have reached.
            covered = {
                (s.condition, s.place) for s, standing in zip(after, found, strict=True) if standing == "ran"
            }
            for step in (step for step in before if (step.condition, step.place) not in covered):
                # Without the base's marks, a deleted block is taken for one that ran.
                is_known = f"{origin}::" in self._seen.control and not ran_at_base(step)
                place = step.place._replace(block="deleted" if is_known else "")
                found.append(self._at(file, place._replace(function=(new or old)[0].place.function)))
            yield from found
            is_altered = old and "untested" in found and self._alters_recovery(file, before, after)
            if is_altered or ("assumed" in found and _catches_less(before, after)):
                yield "unrun"

    def _alters_recovery(self, file: str, before: list[Step], after: list[Step]) -> bool:
        """Whether the way back from an error changed. New wording, new handlers and added work leave it."""
        function = (after or before)[0].place.function
        is_helper = not self.reach.has_mark(file, function)
        if is_helper and not self._serves_a_handler(file, function):
            return False
        was, now = (
            {_SENTENCE.sub("", step.text) for step in steps if is_helper or step.place.is_handler}
            for steps in (before, after)
        )
        old, new = ({text for text in texts if text.startswith("ExceptHandler(")} for texts in (was, now))
        has_new_exit = len(new) <= len(old) and any(text.startswith(_JUMPS) for text in now - was)
        return _catches_less(before, after) or bool(was - old - now) or has_new_exit

    def _at(self, file: str, place: Place) -> Standing:
        reach = self.reach
        if reach.has_mark(file, place.block or place.function):
            return "ran"
        if reach.has_mark(file, place.function):
            return "untested" if place.is_aside else "unrun"
        if names_tool(short(place.function), self._seen.new_tools):
            return "untested"  # Production does not lean on it yet, and a call to it has no recorded result.
        if reach.serves_tool(file, place) or reach.is_among(reach.passed_over, file, place.function):
            return "unrun"
        return "untested" if self._seen.is_whole else "assumed"

    def _name_standing(self, file: str, part: Part) -> Standing:
        name = part.name
        if self.reach.has_mark(file, name):
            return "ran"
        is_local = name in self.outlines[file].imported or name in self.at_base[file].imported
        if is_local and name not in self.outlines[file].uses and not self._passes_on(file, name):
            return "inert"
        users = list(self.reach.users(file, name))
        if is_local and name in self.outlines[file].uses:
            users = [user for user in users if user[0] == file] or users
        found = {"inert", *(self._at(*user) for user in users)}
        standing = next(standing for standing in _BEST_FIRST if standing in found)
        if standing == "ran" and any(self.reach.serves_tool(*user) for user in users):
            return "assumed"
        if standing == "inert" and not is_local and self._is_used_outside(short(name)):
            return "untested" if self._seen.is_whole else "assumed"
        return standing

    def _passes_on(self, file: str, name: str) -> bool:
        """Whether another module may take from this one a name that it imports."""
        importers = (each for each in self.outlines.values() if imported_as(file) in each.imports)
        return any(name in each.imports or name in each.attributes for each in importers)


def _loses_a_value(old: list[Step], new: list[Step]) -> bool:
    """Whether a definition lost a name, a setting or a listed number. Wording and lone numbers may change."""
    was, now = (_SENTENCE.sub("", " ".join(step.text for step in steps)) for steps in (old, new))
    lost = set(_VALUE.findall(was)) - set(_VALUE.findall(now))
    return any(not value[:1].isdigit() or _COLLECTION.search(was) for value in lost)


def _catches_less(before: list[Step], after: list[Step]) -> bool:
    old, new = ({s.text for s in steps if s.text.startswith("ExceptHandler(")} for steps in (before, after))
    return any(not _catches_all_of(new, handler) for handler in old)


def _catches_all_of(handlers: set[str], old: str) -> bool:
    """Whether those headings of handlers take every error that the old one named."""
    names = [set(_ERROR_NAME.findall(text)) or {"Exception"} for text in (old, *handlers)]
    caught = set().union(*names[1:])
    return names[0] <= caught or not caught.isdisjoint(("Exception", "BaseException"))


def _steps(modules: Mapping[str, Parts], file: str, part: Part) -> list[Step]:
    return modules[file].get(part, []) if file in modules else []


def _same(old: list[Step], new: list[Step]) -> bool:
    return [(step.text, step.condition) for step in old] == [(step.text, step.condition) for step in new]
