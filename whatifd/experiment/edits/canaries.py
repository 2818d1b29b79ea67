"""What the canaries must show for an edited line to count as tested."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import starmap, zip_longest

from whatifd.experiment.edits import branches, scopes
from whatifd.experiment.edits.definitions import (
    ANY,
    bound_by,
    declared_by,
    function_begun_by,
    is_outside_code,
    targets_of,
    value_start,
)
from whatifd.experiment.edits.handed import is_log_line
from whatifd.experiment.edits.hunks import Hunk
from whatifd.experiment.edits.programs import Program, Proof, both, either
from whatifd.experiment.edits.statements import Statement, Tokens
from whatifd.experiment.edits.tokens import is_script
from whatifd.experiment.edits.uses import Uses

_ONLY_WORDS = re.compile(
    rf"{scopes.IMPORT.pattern}|fi|done|esac|end|; ;"
    r'|(?:echo|printf) "[^"`(]*" > & 2|(?:fprintf \( stderr ,|print STDERR|warn) "[^"%]*"[ );]*'
    r"|(?:fmt \. Fprint\w* \( os \. Stderr ,|slog \. (?:Debug|Info|Warn|Error) \()[^(\[.]*\)"
)
_READS_A_MEMBER = re.compile(r", (?!err )\w+ \. ")
# A pattern such as "refund|lawyer" is a table of its words.
_CHOICES = re.compile(r'".*\w\|\w')
# Following each token of a minified line, or each line of a huge table, would take minutes.
_MOST_EDITED_TOKENS = 500
_MOST_TOKENS = 5000
_PUNCTUATION = frozenset("()[]{},;:.")


def proofs_for(program: Program, hunk: Hunk) -> list[Proof]:
    """The hunk was tested if each of these is met. Source that cannot be made out has no proof."""
    try:
        return _of_a_hunk(program, hunk)
    except (LookupError, ValueError, RecursionError):
        return [set()]


def _of_a_hunk(program: Program, hunk: Hunk) -> list[Proof]:
    old, new = _touched(program.at_base, hunk.old_lines), _touched(program, hunk.lines)
    if any(len(each.tokens) > _MOST_TOKENS for each in (*old, *new)):
        return [set()]
    if not (old or new):
        return []
    if old and not hunk.lines:
        new = _remains(program, hunk.lines.start, old[0], hunk.old_lines)
    elif new and not hunk.old_lines:
        old = _remains(program.at_base, hunk.old_lines.start, new[0], hunk.lines)
    if not program.language.canary:
        return [set()]
    if len(old) == len(new) == 1:
        proofs = list(_of_an_edit(program, hunk, old[0], new[0]))
    else:
        proofs = [each for statement in new for each in _of_a_new_statement(program, hunk, statement)]
        proofs += (each for statement in old for each in _of_a_deletion(program, hunk, statement, new))
    return [each for number, each in enumerate(proofs) if each not in proofs[:number]]


def _of_an_edit(program: Program, hunk: Hunk, old: Statement, new: Statement) -> Iterator[Proof]:
    """Both what it gained and what it lost must have mattered."""
    lost, gained = _differences(old, new)
    if _is_a_rename(program, old, new):
        found = (each for at in gained for each in scopes.mentions(program, new.tokens[at]))
        variables = {each.at for each in found if each.statement is new and not each.owner}
        # A member, a key or a script's `{ name }` may have been renamed along with its namesake.
        if is_script(new.file) or not variables.issuperset(gained):
            yield program.reaching(new) | both(*_of_tokens(program, new, gained))
        return
    if branches.is_condition(new) and branches.joints_in(old) != branches.joints_in(new):
        yield set()  # Entering its block does not show the cases that a part now lets in or keeps out.
    if branches.is_condition(old) and not new.children:
        yield set()
    lost_here, gained_here = _on(old, lost, hunk.old_lines), _on(new, gained, hunk.lines)
    if not (lost_here or gained_here):  # The line only moved, or its statement was wrapped anew.
        lost_here = lost
        gained_here = gained if lost or gained else _on(new, range(len(new.tokens)), hunk.lines)
    is_lowered = _is_lowered([old.tokens[at] for at in lost_here], [new.tokens[at] for at in gained_here])
    yield from _of_tokens(program, new, gained_here, is_lowered=is_lowered)
    as_it_was = replace(new, tokens=old.tokens)
    if not _sets_what_nothing_reads(program, as_it_was) or not gained_here:
        yield from _of_tokens(program, as_it_was, lost_here, is_lowered=is_lowered)


def _of_a_new_statement(program: Program, hunk: Hunk, statement: Statement) -> Iterator[Proof]:
    """A new variable that nothing names can do only what computing it does."""
    names = [each.name for each in targets_of(statement, 0)] if declared_by(statement) else []
    may_be_a_hook = statement.parent and function_begun_by(statement)
    is_unnamed = bool(names) and all(map(program.names_only_once, names)) and not may_be_a_hook
    if not is_unnamed or program.acts_by_assigning(statement):
        yield from _of_tokens(program, statement, _on(statement, range(len(statement.tokens)), hunk.lines))
    elif statement.calls or not is_outside_code(statement):
        yield program.reaching(statement)


def _of_a_deletion(program: Program, hunk: Hunk, old: Statement, new: Sequence[Statement]) -> Iterator[Proof]:
    """A replay must come to where it stood, and use what it set."""
    if branches.branch_in(old) and not any(each.children for each in new):
        yield set()
    before = [each for each in program.statements if each.lines.start < hunk.lines.start]
    beside = [*program.statements[len(before) :][:1], *(e for e in before[-1:] if not branches.branch_in(e))]
    beside = list(new) or [each for each in beside if each.indent == old.indent]
    if not new:
        yield either(map(program.reaching, beside))
    if beside and targets_of(old, 0):
        line = beside[0].lines.start
        in_its_place = replace(beside[0], tokens=old.tokens, lines=range(line, line), children=[])
        if not _sets_what_nothing_reads(program, in_its_place):
            is_lowered = _is_lowered(old.tokens, [])
            yield from _of_tokens(program, in_its_place, range(len(old.tokens)), is_lowered=is_lowered)


def _of_tokens(
    program: Program, statement: Statement, positions: Sequence[int], *, is_lowered: bool = False
) -> Iterator[Proof]:
    """An edit to only the left of an assignment counts as one to its value."""
    if len(positions) > _MOST_EDITED_TOKENS:
        yield set()
        return
    tokens, start = statement.tokens, value_start(statement)
    if positions and not function_begun_by(statement):
        positions = [at for at in positions if at >= start] or [min(start, len(tokens) - 1)]
    for at in [at for at in positions if tokens[at] not in _PUNCTUATION] or positions[:1]:
        keys = (ANY,) if _CHOICES.match(tokens[at]) else ()
        yield Uses(is_lowered=is_lowered).of_token(program, statement, at, keys)


def _is_lowered(lost: Tokens, gained: Tokens) -> bool:
    """Whether a number fell, went or replaced something else, or a zero came."""
    was, now = ([int(token) for token in each if token.isdecimal()] for each in (lost, gained))
    if not was:
        return bool(lost and now) or now == [0]
    return any(after < before for before, after in zip_longest(was, now, fillvalue=0))


def _touched(program: Program, lines: range) -> list[Statement]:
    return [
        each
        for each in program.statements
        if lines and each.lines.start < lines.stop and lines.start < each.lines.stop and not _is_idle(each)
    ]


def _remains(program: Program, point: int, statement: Statement, lines: range) -> list[Statement]:
    """In the version that lacks those lines, the rest of a statement that has others too."""
    if statement.lines.start >= lines.start and statement.lines.stop <= lines.stop:
        return []
    number = point - (statement.lines.start < lines.start)
    return [
        each
        for each in _touched(program, range(number, number + 1))
        if each.indent == statement.indent and each.tokens[0] in statement.tokens
        if 2 * len(_differences(each, statement)[0]) <= len(each.tokens)
    ]


@lru_cache(maxsize=64)
def _differences(old: Statement, new: Statement) -> tuple[list[int], list[int]]:
    """The positions of the tokens that only one of them has."""
    changes = [
        each for each in SequenceMatcher(None, old.tokens, new.tokens).get_opcodes() if each[0] != "equal"
    ]
    lost = [at for _, start, end, _, _ in changes for at in range(start, end)]
    return lost, [at for _, _, _, start, end in changes for at in range(start, end)]


def _on(statement: Statement, positions: Sequence[int], lines: range) -> Sequence[int]:
    return [at for at in positions if any(number in lines for number in statement.token_lines[at])]


def _is_a_rename(program: Program, old: Statement, new: Statement) -> bool:
    """Whether they differ only in the names of variables, each of which is declared just as it was."""
    words = [re.findall(r"\w+|\W", each.text) for each in (old, new)]
    if len(words[0]) != len(words[1]) or function_begun_by(old) != function_begun_by(new):
        return False
    old_names = {now: was for was, now in zip(*words, strict=True) if was != now}

    def as_it_was(statement: Statement) -> str:
        return re.sub(r"\w+", lambda word: old_names.get(word[0], word[0]), statement.text)

    def is_renamed(now: str, was: str) -> bool:
        home, old_home = scopes.home_of(new, now), scopes.home_of(old, was)
        declarations = [
            each
            for each in program.naming(now)
            if now in declared_by(each) | bound_by(each) and scopes.home_of(each, now) is home
        ]
        return (
            bool(declarations)
            and not program.acts_by_assigning(declarations[0])
            and any(each.text == as_it_was(declarations[0]) for each in program.at_base.naming(was))
            and not _is_read_in(program, home, was)
            and not _is_read_in(program.at_base, old_home, now)
        )

    return bool(old_names) and as_it_was(new) == old.text and all(starmap(is_renamed, old_names.items()))


def _is_read_in(program: Program, block: Statement | None, name: str) -> bool:
    """Without a block, in any file."""
    programs = [program] if block else program.with_others_holding(name)
    found = (each.statement for other in programs for each in scopes.mentions(other, name))
    return any(not block or block in (each, *each.above()) for each in found)


def _sets_what_nothing_reads(program: Program, statement: Statement) -> bool:
    targets = targets_of(statement, 0)
    return bool(targets) and not any(scopes.readers(program, statement, each) for each in targets)


@lru_cache(maxsize=64)
def _is_idle(statement: Statement) -> bool:
    if len(statement.tokens) == 1 and statement.text.startswith('"'):
        return not statement.language.last_value_is_returned
    if statement.parent and "err != nil" in statement.parent.text and _READS_A_MEMBER.search(statement.text):
        return False  # What a failed call gave may be nil.
    return bool(_ONLY_WORDS.fullmatch(statement.text)) or is_log_line(statement.tokens)
