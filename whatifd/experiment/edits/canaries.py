"""Where a canary must be reached to show that an edit was tested."""

import re
from collections.abc import Iterator

from whatifd.experiment.edits.branches import BRANCH, branch_in, is_idle, may_skip
from whatifd.experiment.edits.constants import one_line_function, picks_another
from whatifd.experiment.edits.hunks import Hunk
from whatifd.experiment.edits.languages import language_of
from whatifd.experiment.edits.programs import HANDLERS, Program, Site
from whatifd.experiment.edits.scripts import shared_start
from whatifd.experiment.edits.statements import Statement, statements_of
from whatifd.experiment.edits.uses import uses_of

_TESTS = ("if", "unless", "for", "foreach", "while", "until", "switch", "match")


def sites_for(edited: Program, hunk: Hunk) -> Iterator[set[Site]]:
    """For each statement that the hunk edits, the sites, if any, of which one must be reached."""
    old = [each for each in statements_of(edited.file, hunk.old) if not is_idle(each)]
    new = [each for each in edited.statements if set(each.lines) & set(hunk.lines) and not is_idle(each)]
    if not old and all(_is_in_a_handler(each) for each in new):
        return
    loses_a_branch = any(map(branch_in, old)) and not any(each.children for each in new)
    if not edited.language.canary or loses_a_branch:
        yield set()
    elif len(old) == len(new) == 1 and _sets_up(old[0], new[0]):
        yield edited.before(new[0])
    elif new:
        yield from (_sites_of(edited, each, _up_to_the_edit(edited, each, hunk)) for each in new)
    else:
        before = [each for each in edited.statements if each.lines.start < hunk.lines.start]
        beside = (*edited.statements[len(before) :][:1], *(e for e in before[-1:] if not branch_in(e)))
        yield set().union(*(edited.before(each) for each in beside if each.indent == old[0].indent))


def _up_to_the_edit(edited: Program, statement: Statement, hunk: Hunk) -> str:
    """Its tokens, as far as the last character that changed."""
    same = shared_start(hunk.old[::-1], hunk.new[::-1])
    text = "".join(edited.lines[statement.lines.start - 1 : hunk.lines.stop - 1])
    return " ".join(each.text for each in statements_of(edited.file, text[: len(text) - same]))


def _defers(edited: Program, code: str) -> bool:
    return bool(re.search(language_of(edited.file).defers, code))


def _sites_of(edited: Program, statement: Statement, lead: str) -> set[Site]:
    if statement.children:
        return edited.before(_entry_of(statement))
    if branch_in(statement):
        return set()  # Reaching the line does not show which way it went.
    if not (uses := list(uses_of(edited, statement, lead))):
        return set() if _defers(edited, lead) or one_line_function(statement) else edited.before(statement)
    return {
        site
        for program, use, name in uses
        if use.children or not (may_skip(use, name) or _defers(program, _lead_of(use, name)))
        if not picks_another(use, name, statement, lead)
        for site in program.before(_entry_of(use) if use.children and not _tests(use, name) else use)
    }


def _entry_of(heading: Statement) -> Statement:
    """What shows that it took effect: its block, or itself where the block holds only arms."""
    subject = re.fullmatch(
        r"(?:(?:let|val|var) [\w :<>]* = |return )?(?:match|switch|when) (.*)\{", heading.text
    )
    return heading if subject and not BRANCH.search(subject[1]) else heading.children[0]


def _sets_up(old: Statement, new: Statement) -> bool:
    """Whether only the call in Go's `if err := call(); err != nil {` changed, which always runs."""
    was, now = (re.fullmatch(each.language.sets_up, each.text) for each in (old, new))
    return bool(was and now and not re.search(r"&&|\|\||\bfunc\b", now[1]))


def _lead_of(statement: Statement, name: str) -> str:
    return re.split(rf"\b{name}\b", statement.text)[0]


def _tests(heading: Statement, name: str) -> bool:
    """Whether it is a condition or a loop that reads the name each time that it is reached."""
    first, _, rest = _lead_of(heading, name).partition(" ")
    return first in _TESTS and not BRANCH.search(rest)


def _is_in_a_handler(statement: Statement) -> bool:
    return any(each.tokens[0] in HANDLERS for each in (statement, *statement.above()))
