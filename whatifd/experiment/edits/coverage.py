"""The edits since the base commit, held against what the replays used."""

import posixpath
from collections.abc import Set
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from whatifd.config.target import TargetConfig
from whatifd.experiment.edits.files import CodeEdits
from whatifd.experiment.edits.hunks import Hunk
from whatifd.experiment.edits.observed import Edit, Observed
from whatifd.experiment.edits.proof import proved, repeats_the_change, shown
from whatifd.experiment.edits.scripts import line_edit
from whatifd.experiment.edits.standings import Project

TOOL_LOOP = "the tool loop"


@dataclass
class Coverage:
    """The edits by name, such as `prompt.txt` or `refund in tools.py`.

    Attributes:
        ran: Those that the runner used. Where that cannot be seen, those that it may have used.
        inert: Those in a module that was imported, which change nothing that we can see: a comment, or a
            name that nothing uses.
        unrun: Those that production would run, as far as we can tell, and no replay did.
        dormant: Those of them that count only under an error, or in another environment.
        unproved: Those that showed no effect, and that may only serve the tools that the relay answered.
        unbuilt: Those that showed no effect, in a file that the running program does not need.
        unreached: Those that showed no effect in a file that it needs, and whose lines were not seen to run.
        waived: Those from `unrun` to `untested` that `target.tested_elsewhere` names.
        untested: Those that nothing used, and that an ordinary turn does not lead to.
        stray: The same, for documents, tests and the experiment's own files.
        entries: For each, what `target.tested_elsewhere` would say. It holds until the file is edited again.
        to_try: The files that count as run only until it is known whether the program needs them, each
            with the edited lines that showed no effect.
    """

    ran: list[str] = field(default_factory=list)
    inert: list[str] = field(default_factory=list)
    unrun: list[str] = field(default_factory=list)
    dormant: set[str] = field(default_factory=set)
    unproved: list[str] = field(default_factory=list)
    unbuilt: list[str] = field(default_factory=list)
    unreached: list[str] = field(default_factory=list)
    waived: list[str] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)
    stray: list[str] = field(default_factory=list)
    entries: dict[str, str] = field(default_factory=dict)
    to_try: dict[Path, list[Hunk]] = field(default_factory=dict)


def coverage_of(edits: CodeEdits, seen: Observed, target: TargetConfig) -> Coverage:
    coverage, project = Coverage(), Project(edits, seen)
    found = {path: {edit.name: edit for edit in project.standings(path)} for path in edits.files}
    standings = [(path, edit) for path in found for edit in found[path].values()]
    unshown = {edit.name: edits.mark_of(path) for path, edit in _unshown(standings, project, seen)}
    doubts = {name: "unbuilt" for name, file in unshown.items() if seen.needs_files.get(file) is False}
    for path in found if seen.unreached else ():
        # A probe's requests may have shown a line since it was looked for.
        lines = _unshown_lines(project.lines(path), found[path].keys() - unshown, seen)
        missed = {edit.name: edit for edit in map(line_edit, lines) if edit.name in seen.unreached}
        found[path] = missed | found[path]
        doubts |= dict.fromkeys(missed, "unreached")
    if seen.hides_tools:
        assumed = [(path, edit) for path, edit in standings if edit.standing == "assumed"]
        suspects = [e for path, e in assumed if not seen.requests_differ or project.may_serve_tools(path)]
        ran = [edit for _, edit in standings if edit.standing == "ran" and suspects]
        doubts |= dict.fromkeys({edit.name for edit in suspects} - proved(suspects, ran, seen), "unproved")
    used = list(dict.fromkeys(path for path, edit in standings if edit.standing != "untested"))
    loops = project.loop_edits(used) if seen.hides_tools or seen.calls_no_tool else []
    dormant = list(project.dormant_values(used, loops))
    for path, what in (*((path, TOOL_LOOP) for path in loops), *project.unfitted_tools(used), *dormant):
        name = f"{what} in {edits.name(path)}"
        coverage.dormant |= {name} if (path, what) in dormant else set()
        found[path][name] = Edit(name, "unrun")
    for path, named in found.items():
        version = edits.version(path)
        for name, edit in named.items():
            kind = doubts.get(name, "ran" if edit.standing == "assumed" else edit.standing)
            coverage.entries[name] = entry = f"{name} @{version}"
            is_waived = _is_waived(entry, edits.name(path), target)
            is_untried = name in unshown and unshown[name] not in seen.needs_files
            if kind == "ran" and is_untried and not (is_waived or path in coverage.to_try):
                coverage.to_try[path] = _unshown_lines(project.lines(path), named.keys() - unshown, seen)
            if kind == "unrun" and repeats_the_change(edit, seen):
                kind = "ran"
            elif kind == "untested" and edits.is_aside(path):
                kind = "stray"
            elif is_waived and (is_untried or kind not in ("ran", "inert")):
                kind = "waived"
            getattr(coverage, kind).append(name)
    return coverage


def _unshown(standings: list[tuple[Path, Edit]], project: Project, seen: Observed) -> list[tuple[Path, Edit]]:
    """The edits that would look just the same if the program were an old build."""
    used = [(path, edit) for path, edit in standings if edit.standing in ("ran", "assumed")]
    unseen = [(path, edit) for path, edit in used if project.may_be_built_in(path)]
    names = shown([edit for _, edit in used], seen) if unseen else set()
    # A build may ignore a deleted file that comes back, so edited files of its kind speak for it.
    edited = {path.suffix for path, _ in unseen if path.exists()}
    return [(p, e) for p, e in unseen if e.name not in names and (p.exists() or p.suffix not in edited)]


def _unshown_lines(lines: list[Hunk], settled: Set[str], seen: Observed) -> list[Hunk]:
    """Python's edits are named for their functions, so its lines have yet to be looked for."""
    names = {*settled, *shown([line_edit(line) for line in lines if line.path.endswith(".py")], seen)}
    return [line for line in lines if line_edit(line).name not in names]


def _is_waived(entry: str, file: str, target: TargetConfig) -> bool:
    given = [each.strip() for each in target.tested_elsewhere]
    globs = map(posixpath.normpath, given)
    return entry in given or any(
        fnmatchcase(file, glob) or f"{file}/".startswith(f"{glob}/") for glob in globs
    )
