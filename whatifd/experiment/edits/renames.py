"""Names that were changed everywhere, which is no edit to the code that uses them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from difflib import SequenceMatcher

from whatifd.experiment.edits.outline import Outline, Part, Step, imported_as

Parts = dict[Part, list[Step]]

# As `ast.dump` writes them.
_VARIABLE = re.compile(r"(?:(?<=Name\(id=')|(?<=arg\(arg=')|(?<=, name='))\w+")
_QUOTED = re.compile(r"(?<=')\w+(?=')")
_KEYWORD = re.compile(r"(?<=keyword\(arg=')\w+")


def with_new_names(
    at_base: Mapping[str, Outline], outlines: Mapping[str, Outline], is_fixed: Callable[[str], bool]
) -> tuple[dict[str, Parts], dict[str, str]]:
    """The base's parts under today's names, and each old name with its new one.

    A function that `is_fixed` keeps its name and its parameters.
    The old name must be gone and the new one unused before, so a rename that missed a place is an edit.
    """
    was = {file: dict(outline.parts) for file, outline in at_base.items()}
    now = {file: outline.parts for file, outline in outlines.items()}
    today = _steps_of(now.values())
    # A definition that nothing named may be found by its name, as a framework's hook is.
    used = {name for outline in at_base.values() for name in outline.uses}
    gone = (_defined(was.values()) & used) - _found(_QUOTED, today)
    fresh = _defined(now.values()) - _found(_QUOTED, _steps_of({**now, **was}.values()))
    edited = _steps_of(now.get(file, {}) for file in was)
    defined = _definition_pattern(outlines)
    names = _paired(defined, _steps_of(was.values()), edited, gone, fresh)
    names = {old: new for old, new in names.items() if not is_fixed(old)}
    keywords, every_name = _found(_KEYWORD, today), dict(names)
    for file in was.keys() & now.keys():
        was[file] = parts = {
            part._replace(name=_renamed_path(part.name, names)): _renamed(defined, steps, names)
            for part, steps in was[file].items()
        }
        for old_name, variables in at_base[file].variables.items():
            function = _renamed_path(old_name, names)
            old, new = (_steps_of([_inside(function, each)]) for each in (parts, now[file]))
            gone = variables - _found(_VARIABLE, new)
            fresh = outlines[file].variables.get(function, set()) - _found(_VARIABLE, old)
            if gone and fresh:
                parameters = _found(_VARIABLE, old[:1])
                gone -= parameters if is_fixed(function) else parameters & keywords
                pairs = _paired(_VARIABLE, old, new, gone, fresh)
                every_name |= pairs
                parts |= {
                    p: _renamed(_VARIABLE, steps, pairs) for p, steps in _inside(function, parts).items()
                }
    return was, every_name


def _definition_pattern(files: Iterable[str]) -> re.Pattern[str]:
    """After a dot, a name is known to be the project's only on `self` or on one of its modules."""
    owners = sorted({"self", "cls", *map(imported_as, files)})
    contexts = ", ctx=Load()", ""  # Newer Pythons leave it out.
    starts = ["Name(id='", "name='", *(f"Name(id='{o}'{c}), attr='" for o in owners for c in contexts)]
    return re.compile("(?:" + "|".join(f"(?<={re.escape(start)})" for start in starts) + r")\w+")


def _inside(function: str, parts: Parts) -> Parts:
    """Its body first, and then the functions inside it."""
    inner = {part: steps for part, steps in parts.items() if part.name.startswith(f"{function}.")}
    return {Part("body", function): parts.get(Part("body", function), []), **inner}


def _steps_of(modules: Iterable[Parts]) -> list[Step]:
    return [step for parts in modules for steps in parts.values() for step in steps]


def _defined(modules: Iterable[Parts]) -> set[str]:
    """Apart from imports: one that was swapped for another is no rename."""
    return {
        part.name.rpartition(".")[2]
        for parts in modules
        for part, steps in parts.items()
        if steps and not steps[0].text.startswith("Import")
    }


def _found(pattern: re.Pattern[str], steps: Sequence[Step]) -> set[str]:
    return {name for step in steps for name in pattern.findall(step.text)}


def _paired(
    pattern: re.Pattern[str], old: Sequence[Step], new: Sequence[Step], gone: Set[str], fresh: Set[str]
) -> dict[str, str]:
    """Each name that is gone, with the fresh name that most often took its place."""
    if not (gone and fresh):
        return {}
    blanks = dict.fromkeys({*gone, *fresh}, "_")
    before, after = ([step.text for step in _renamed(pattern, steps, blanks)] for steps in (old, new))
    pairs = Counter(
        (was, now)
        for old_start, start, size in SequenceMatcher(None, before, after).get_matching_blocks()
        for n in range(size)
        for was, now in zip(
            pattern.findall(old[old_start + n].text), pattern.findall(new[start + n].text), strict=True
        )
        if was in gone and now in fresh
    )
    names: dict[str, str] = {}
    for (was, now), _ in pairs.most_common():  # A wrong pair does no harm: its statements then differ.
        if was not in names and now not in names.values():
            names[was] = now
    return names


def _renamed(pattern: re.Pattern[str], steps: Sequence[Step], names: Mapping[str, str]) -> list[Step]:
    def rename(text: str) -> str:
        return pattern.sub(lambda match: names.get(match[0], match[0]), text) if names else text

    return [step._replace(text=rename(step.text), condition=rename(step.condition)) for step in steps]


def _renamed_path(name: str, names: Mapping[str, str]) -> str:
    return ".".join(names.get(part, part) for part in name.split("."))
