"""The loops and numbers by which code tries again."""

import re

from whatifd.experiment.edits.statements import Statement, is_sentence

_RETRIES = re.compile(r"retry|retries|attempts?\b|(?:\b|_|max)tries\b", re.I)
_PAUSE = re.compile(r"delay|wait|sleep|back_?off|interval|seconds|_ms\b|timeout|jitter|after\b", re.I)


def counts_retries(statement: Statement, at: int) -> bool:
    """Whether the token there is named for retries, or bounds a loop that retries."""
    if statement.children:
        return is_a_retry_loop(statement)
    near = statement.tokens[max(at - 2, 0) : at + 1]
    return any(_RETRIES.search(t) and not _PAUSE.search(t) for t in near if not is_sentence(t))


def is_a_retry_loop(statement: Statement) -> bool:
    """One that is named for retries, or that sleeps or tries."""
    if not (statement.children and (statement.is_a_loop or "do" in statement.tokens)):
        return False
    sleeps = any(re.search(r"\b[Ss]leep\b", each.text) for each in statement.within())
    tries = statement.children[0].tokens[0] in ("try", "begin")
    return sleeps or tries or bool(_RETRIES.search(statement.text))
