"""Whether reaching a statement, or entering its block, shows that one of its tokens took effect."""

import re

from whatifd.experiment.edits.definitions import function_begun_by, value_start
from whatifd.experiment.edits.statements import CLOSERS, OPENERS, Statement, Tokens
from whatifd.experiment.edits.tokens import has_braces

_BRANCH = re.compile(
    r"(?:^| )(?:if|ifn?def|unless|else|case|when|^default|for|foreach|while|until|(?<= )rescue"
    r"|&&|\|\||and|or|; ;|\? \?|\? (?![.;,)=>])(?:.* )?:)(?: |$)"
)
# What follows a value and stands in only if that is missing.
_FALLBACK = re.compile(
    r' (?:\|\||or|\? \?|\? :) (?:exit|die|true|raise|throw|null|nil|\d+|""|\[ \]|\{ \})(?: .*)?$'
)
_CONDITION = re.compile(r"(?:^|= |^return )(?:else )?(?:if|el[a-z]*if|unless|while|until|for|foreach) ")
_EITHER = re.compile(r" (?:\|\||or|- o|\? \?|\? (?![.;,)=>])(?:.* )?:) |(?:/|= ~) .* \| ")
_BOTH = re.compile(r" (?:&&|and|- a) ")
_NEGATED = re.compile(r"^(?:unless|until) |(?:!|not) \( (?!\))")
_SUBJECT = re.compile(r"(?:(?:let|val|var) [\w :<>]* = |return )?(?:match|switch|when) (?=.*\{$)")
_PREDICATE = re.compile(
    r"\b(?:contains\w*|includes?|has(?:prefix|suffix|_?key)?|(?:starts?|ends?)_?with|equal\w*|match(?:es|string)?"
    r"|test|is_?match|in_array|str_contains|preg_match) \(",
    re.IGNORECASE,
)
_EXITS = ("return", "exit", "break", "continue", "next", "throw", "raise")
_HOLES = re.compile(r"[#$]\{[^{}]*\}|\$\(.*\)")


def branch_in(statement: Statement) -> bool:
    return bool(_BRANCH.search(_FALLBACK.sub("", _code(statement.tokens))))


def may_skip(statement: Statement, at: int) -> bool:
    """Whether it can run, and the token there not run or not count."""
    language, start = statement.language, value_start(statement) if function_begun_by(statement) else 0
    if subject := subject_start(statement):
        start = subject
    tokens, at = statement.tokens[start:], max(at - start, 0)
    lead, rest = _around(tokens, at)
    is_deferred = not statement.children and re.search(language.defers, _code(_closed(tokens[:at])))
    is_optional = re.search(language.skips, f"{lead} {_code(tokens[at : at + 1])}")
    return bool(is_deferred or is_optional or _BRANCH.search(lead + _FALLBACK.sub("", rest)))


def is_condition(statement: Statement) -> bool:
    """Whether it is the heading of a branch, a loop or an arm."""
    return bool(statement.children and (_CONDITION.search(_code(statement.tokens)) or _is_label(statement)))


def is_in_doubt(statement: Statement, at: int, previous: Statement | None) -> bool:
    """Whether it can be reached, or a condition's block entered, with no thanks to the token there."""
    if not is_condition(statement):
        return may_skip(statement, at)
    text = "".join(_around(statement.tokens, at))
    if _is_label(statement) and (re.search(" [,|] ", text) or (previous and _runs_into(previous, statement))):
        return True
    return bool(_EITHER.search(text) or (_BOTH.search(text) and _NEGATED.search(text)))


def otherwise(condition: Statement, statements: list[Statement]) -> list[Statement]:
    """Of a file's statements, those of which one runs only if an `if` does not hold. There may be none."""
    if not re.match(r"(?:else )?(?:if|el[a-z]*if|unless) ", condition.text):
        return []
    found: list[Statement] = []
    for each in statements:
        if each.parent is condition.parent and each.lines.start >= condition.lines.stop:
            if re.match(r"else\b|el[a-z]*if ", each.text):
                found += each.children[:1]
                if not is_condition(each):
                    return found
            elif each.text not in ("end", "fi"):
                return [*found, each] if condition.children[-1].tokens[0] in _EXITS else []
    return []


def _runs_into(previous: Statement, label: Statement) -> bool:
    if not (label.language.falls_through and ":" in label.tokens):
        return previous.text == "fallthrough" or (_is_label(previous) and previous.tokens[-1] == ":")
    return previous.tokens[0] not in ("switch", "break", "return", "throw", "continue", "exit")


def joints_in(statement: Statement) -> int:
    """How many times it says "and" or "or"."""
    return sum(token in ("&&", "||", "and", "or") for token in statement.tokens)


def subject_start(statement: Statement) -> int:
    """The position of what a `switch` or the like chooses by, or 0."""
    if statement.tokens[0] == "case" and not has_braces(statement.file) and statement.tokens[-1] != ":":
        return 1
    match = _SUBJECT.match(statement.text)
    return len(match[0].split()) if match else 0


def is_set_up(statement: Statement, at: int) -> bool:
    """Whether it is in a call that always runs, and whose failure the condition only checks."""
    match = re.fullmatch(statement.language.sets_up, statement.text)
    is_inside = match and match.start(1) <= len(" ".join(statement.tokens[:at])) + 1 < match.end(1)
    return bool(match and is_inside and not re.search(r"&&|\|\||\bfunc\b", match[1]))


def is_compared(statement: Statement, at: int) -> bool:
    """Whether the token there goes into a yes or a no."""
    start = min(at, value_start(statement))
    lead, rest = _around(statement.tokens[start:], at - start)
    signs = re.sub(r"< <|> >|<(?: [\w,:]+)* >", "", lead + rest)
    return bool(re.search(statement.language.compares, signs) or _PREDICATE.search(lead + rest))


def _is_label(statement: Statement) -> bool:
    return bool(re.fullmatch(statement.language.label, statement.text)) and not subject_start(statement)


def _around(tokens: Tokens, at: int) -> tuple[str, str]:
    """The code before that position and from it on, without other items of its lists or other brackets."""
    lead: list[list[str]] = [[]]
    for token in _closed(tokens[:at]):
        if token in OPENERS:
            lead.append([token])
        elif token in CLOSERS and len(lead) > 1:
            opened = lead.pop()
            lead[-1] += [*opened, token]
        elif token == "," and len(lead) > 1:
            del lead[-1][1:]
        else:
            lead[-1].append(token)
    rest: list[str] = []
    depth, inner, is_sibling = len(lead) - 1, 0, False
    for token in _closed(tokens[at:]):
        if token in CLOSERS and not inner:
            depth, is_sibling = depth - 1, False
        elif token in (*OPENERS, *CLOSERS):
            inner += 1 if token in OPENERS else -1
        is_sibling = is_sibling or (token == "," and depth > 0)
        if not is_sibling:
            rest.append(token)
    return _code([token for group in lead for token in group]), f" {_code(rest)}"


def _closed(tokens: Tokens) -> list[str]:
    """With nothing in the brackets that both open and close among them."""
    kept: list[str] = []
    opened: list[int] = []
    for token in tokens:
        if token in CLOSERS and opened:
            del kept[opened.pop() + 1 :]
        elif token in OPENERS:
            opened.append(len(kept))
        kept.append(token)
    return kept


def _code(tokens: Tokens) -> str:
    """Of a string, only the code in its holes is kept."""
    return " ".join(f'"{" ".join(_HOLES.findall(each))}"' if each[0] == '"' else each for each in tokens)
