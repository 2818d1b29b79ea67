"""Where the model is told of a tool or a parameter that the agent's own code may not take.

A request shows the new definition, but only a call that reaches the tool shows that the two fit.
"""

import re
from collections.abc import Iterator, Mapping

from whatifd.experiment.edits.observed import Observed, names_tool, terms_of
from whatifd.experiment.edits.statements import Statement, is_sentence, statements_of

_TYPES = {"string", "number", "integer", "boolean", "array", "object", "null"}
_ENUM = re.compile(r'"enum": \[((?:"(?:[^"\\]|\\.)*"|[^"\]])*)\]')
_CONST = re.compile(r'"const": ("(?:[^"\\]|\\.)*"|[^,}]+)')
# A handler is defined, and then listed or called.
_ENOUGH_MENTIONS = 2


def is_narrower(old: str, new: str) -> bool:
    """Whether code that took a parameter by the old schema takes it by the new. A missing one is ""."""
    was, now = (set(terms_of(text)) for text in (old, new))
    allowed = was | ({"integer"} if "number" in was else set())
    is_as_required = "required" in now or "required" not in was
    has_no_new_choice = not _choices(old) or set() < _choices(new) <= _choices(old)
    return bool(old and new) and now & _TYPES <= allowed and is_as_required and has_no_new_choice


def _choices(schema: str) -> set[str]:
    lists = (*_ENUM.findall(schema), *_CONST.findall(schema))
    return {choice for listed in lists for choice in listed.split(", ")}


def unfitted(code: Mapping[str, str], seen: Observed) -> Iterator[tuple[str, str]]:
    """Each such edit's name, with the word by which its file is known. `code` is the agent's, by file."""
    kept = seen.tools - seen.dropped_tools - seen.handled_tools
    for change in sorted(seen.schema_changes):
        if change.tool in kept and not change.is_narrower:
            yield f"the parameter {change.parameter} of {change.tool}", change.parameter
    if new := sorted((seen.new_tools & seen.functions) - seen.handled_tools):
        statements = [each for file, text in code.items() for each in statements_of(file, text)]
        usual = min((_mentions(tool, statements) for tool in seen.tools & seen.functions), default=0)
        for tool in new:
            if _mentions(tool, statements) < min(usual, _ENOUGH_MENTIONS):
                yield f"the tool {tool} without a handler", tool


def _mentions(tool: str, statements: list[Statement]) -> int:
    """How many name it, apart from imports and from its definition for the model."""

    def words(statement: Statement) -> Iterator[str]:
        for at, token in enumerate(tokens := statement.tokens):
            is_its_name = at > 1 and tokens[at - 2].strip('"') == "name" and tokens[at - 1] in (":", "=")
            if not (is_its_name or is_sentence(token)):
                yield token

    code = (each for each in statements if each.tokens[0] not in ("import", "from"))
    return sum(names_tool(" ".join(words(each)), [tool]) for each in code)
