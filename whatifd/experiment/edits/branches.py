"""Whether running a statement runs all of it, or anything that matters."""

import re

from whatifd.experiment.edits.handed import is_log_line
from whatifd.experiment.edits.statements import Statement

BRANCH = re.compile(
    r"(?:^| )(?:if|ifn?def|unless|else|case|when|^default|for|foreach|while|until|(?<= )rescue"
    r"|&&|\|\||and|or|; ;|\? \?|\? (?![.;,)=>])(?:.* )?:)(?: |$)"
)
_OR_FAILS = re.compile(r" (?:\|\||or) (?:exit|die|true|\"\")(?: .*)?$")
_ONLY_WORDS = re.compile(
    r"(?:import|from|use|package|# include|require) (?![-+:]?=).*|using (?!\(|\w+ \w+ =).*"
    r"|fi|done|esac|end|; ;"
    r'|(?:echo|printf) "[^"`(]*" > & 2|(?:fprintf \( stderr ,|print STDERR|warn) "[^"%]*"[ );]*'
)


def branch_in(statement: Statement) -> bool:
    return bool(BRANCH.search(_OR_FAILS.sub("", statement.text)))


def may_skip(statement: Statement, name: str) -> bool:
    """Whether it can run and not read the name. A branch in brackets without the name does not count."""
    groups: list[list[str]] = [[]]
    for token in statement.tokens:
        if token in ("(", "["):
            groups.append([])
        elif token in (")", "]") and len(groups) > 1:
            inner = groups.pop()
            groups[-1] += inner if re.search(rf"\b{name}\b", " ".join(inner)) else ["()"]
        else:
            groups[-1].append(token)
    return bool(BRANCH.search(_OR_FAILS.sub("", " ".join(token for group in groups for token in group))))


def is_idle(statement: Statement) -> bool:
    if len(statement.tokens) == 1 and statement.text.startswith('"'):
        return not statement.language.string_is_a_value
    return bool(_ONLY_WORDS.fullmatch(statement.text)) or is_log_line(statement.tokens)
