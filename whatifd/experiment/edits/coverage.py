"""The edits since the base commit, held against what the replays used."""

import posixpath
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from whatifd.config.target import TargetConfig
from whatifd.experiment.edits.files import CodeEdits
from whatifd.experiment.edits.observed import Edit, Observed
from whatifd.experiment.edits.proof import proved, repeats_the_change
from whatifd.experiment.edits.standings import Project


@dataclass
class Coverage:
    """The edits by name, such as `prompt.txt` or `refund in tools.py`.

    Attributes:
        ran: Those that the runner used. Where that cannot be seen, those that it may have used.
        inert: Those in a module that was imported, which change nothing that we can see: a comment, or a
            name that nothing uses.
        unrun: Those that production would run, as far as we can tell, and no replay did.
        unproved: Those that showed no effect, and that may only serve the tools that the relay answered, or
            are in a program whose code and model calls are both unseen.
        waived: Those of the last two kinds, and of the next, that `target.tested_elsewhere` names.
        untested: Those that nothing used, and that an ordinary turn does not lead to.
        stray: The same, for documents, tests and the experiment's own files.
        entries: For each, what `target.tested_elsewhere` would say. It holds until the file is edited again.
    """

    ran: list[str] = field(default_factory=list)
    inert: list[str] = field(default_factory=list)
    unrun: list[str] = field(default_factory=list)
    unproved: list[str] = field(default_factory=list)
    waived: list[str] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)
    stray: list[str] = field(default_factory=list)
    entries: dict[str, str] = field(default_factory=dict)


def coverage_of(edits: CodeEdits, seen: Observed, target: TargetConfig) -> Coverage:
    coverage, project = Coverage(), Project(edits, seen)
    found = {path: {edit.name: edit for edit in project.standings(path)} for path in edits.files}
    standings = [(path, edit) for path in found for edit in found[path].values()]
    suspects = [e for path, e in standings if e.standing == "assumed" and _needs_proof(path, project, seen)]
    ran = [edit for _, edit in standings if edit.standing == "ran" and suspects]
    unproved = {edit.name for edit in suspects} - proved(suspects, ran, seen)
    if seen.hides_tools:
        used = dict.fromkeys(path for path, edit in standings if edit.standing != "untested")
        for path in project.loop_edits(list(used)):
            name = f"the tool loop in {edits.name(path)}"
            found[path][name] = Edit(name, "unrun")
    for path, named in found.items():
        version = edits.version(path)
        for name, edit in named.items():
            kind: str = (
                "unproved" if name in unproved else "ran" if edit.standing == "assumed" else edit.standing
            )
            coverage.entries[name] = entry = f"{name} @{version}"
            if kind == "unrun" and repeats_the_change(edit, seen):
                kind = "ran"
            elif kind == "untested" and edits.is_aside(path):
                kind = "stray"
            elif kind in ("unrun", "unproved", "untested") and _is_waived(entry, edits.name(path), target):
                kind = "waived"
            getattr(coverage, kind).append(name)
    return coverage


def _needs_proof(path: Path, project: Project, seen: Observed) -> bool:
    if seen.hides_tools:
        return not seen.requests_differ or project.may_serve_tools(path)
    # The program may be an old build, or may not use the file at all.
    return seen.bypasses_relay and not (seen.is_whole or project.was_used(path))


def _is_waived(entry: str, file: str, target: TargetConfig) -> bool:
    given = [each.strip() for each in target.tested_elsewhere]
    globs = map(posixpath.normpath, given)
    return entry in given or any(
        fnmatchcase(file, glob) or f"{file}/".startswith(f"{glob}/") for glob in globs
    )
