"""Which of a program's statements give a value to which, going by names."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import takewhile

from whatifd.experiment.edits.statements import Statement, Tokens, is_name, items_at

_BOUND_WITHIN = re.compile(
    r"^(?:async )?for (?:await )?(?:\( )?(?:const |let |var )?(\w+)| as (\w+) :$|(\w+) :="
)
_ALIAS = re.compile(r"(\w+) as (\w+)")


class Flow:
    """`origins` has the module that each imported name comes from."""

    def __init__(self, statements: Iterable[Statement], imports: Sequence[Statement]) -> None:
        self.statements = list(statements)
        self.origins = {(each.file, name): _module(each) for each in imports for name in each.tokens}
        self.parameters = {each for function in self.statements for each in _parameters(function)}
        self._defined: defaultdict[tuple[Statement | None, str], list[Statement]] = defaultdict(list)
        changes = []
        for statement in (*self.parameters, *self.statements):
            target, _ = statement.sides
            if statement.function:
                self._defined[statement.scope, statement.function].append(statement)
            elif statement in self.parameters:
                self._defined[statement.scope, statement.tokens[0]].append(statement)
            elif target and list(target[:2]) not in (["self", "."], ["this", "."]) and _is_whole(target):
                for name in filter(is_name, target):
                    self._defined[statement.scope, name].append(statement)
            else:
                changes.append(statement)
            for name in _BOUND_WITHIN.findall(statement.text) if statement.children else ():
                self._defined[statement.scope, "".join(name)].append(statement)
        for statement in changes:
            if changed := changed_by(statement):
                is_a_field = statement.tokens[0] in ("self", "this")
                scope = None if is_a_field else self._scope_of(changed, statement)
                self._defined[scope, changed].append(statement)
            target, _ = statement.sides
            if "." in target[-2:-1] and statement not in self._defined[None, target[-1]]:
                self._defined[None, target[-1]].append(statement)
        for name, alias in (pair for each in imports for pair in _ALIAS.findall(each.text)):
            self._defined[None, alias] += set(self._defined[None, name]) - set(self._defined[None, alias])

    def definitions(self, name: str, user: Statement) -> list[Statement]:
        """Those that set or change what the name means there."""
        return self._defined.get((self._scope_of(name, user), name), [])

    def _scope_of(self, name: str, user: Statement) -> Statement | None:
        return next((each for each in user.above() if self._defined.get((each, name))), None)

    def sources(self, tokens: Tokens, user: Statement) -> Iterator[Statement]:
        return (source for at in range(len(tokens)) for source in self.sources_at(tokens, at, user))

    def sources_at(self, tokens: Tokens, at: int, user: Statement) -> list[Statement]:
        before, after = tokens[at - 1] if at else "", tokens[at + 1] if at + 1 < len(tokens) else ""
        if before == "." and "." not in tokens[at - 2 : at - 1]:
            return self._defined.get((None, tokens[at]), [])
        is_a_key = before in ("(", ",", "{") and after in ("=", ":")
        return self.definitions(tokens[at], user) if is_name(tokens[at]) and not is_a_key else []

    def callers(self, statement: Statement) -> list[Statement]:
        """The function that holds it, and for a function, the statements that call it."""
        users = self._users.get(statement, ()) if statement.function else ()
        calls = [user for user in users if any(call.callee[-1] == statement.function for call in user.calls)]
        return [*calls, *filter(None, [statement.scope])]

    def users(self, statement: Statement) -> list[Statement]:
        """Those that use what it defines, and the function that holds it."""
        return [*self._users.get(statement, ()), *filter(None, [statement.scope])]

    @cached_property
    def _users(self) -> dict[Statement, list[Statement]]:
        found: dict[Statement, list[Statement]] = {}
        for user in self.statements:
            for source in () if user.is_a_heading else self.sources(used_by(user), user):
                found.setdefault(source, []).append(user)
        return found


def closure(start: Iterable[Statement], step: Callable[[Statement], Iterable[Statement]]) -> set[Statement]:
    found = set(start)
    pending = list(found)
    for statement in pending:
        pending += (fresh := set(step(statement)) - found)
        found |= fresh
    return found


def used_by(statement: Statement) -> Tokens:
    target, rest = statement.sides
    return rest if _is_whole(target) else statement.tokens


def changed_by(statement: Statement) -> str | None:
    """The variable whose part it sets, or whose method it calls for its effect."""
    tokens = [token for token in statement.tokens if token != "await"]
    is_a_field = tokens[:2] in (["self", "."], ["this", "."])
    name, after, *_ = *tokens[2 * is_a_field :], "", ""
    return name if is_name(name) and (is_a_field or after in (".", "[")) else None


def _module(statement: Statement) -> str:
    tokens = statement.tokens
    if tokens[0] == "from":
        return "".join(takewhile(lambda token: token != "import", tokens[1:]))
    return next((token for token in tokens if token.startswith('"')), "")


def _is_whole(target: Tokens) -> bool:
    return "." not in target and not (len(target) > 1 and is_name(target[0]) and target[1] == "[")


def _parameters(function: Statement) -> Iterator[Statement]:
    tokens = function.tokens
    if not function.function or "(" not in tokens or "class" in tokens:
        return
    items, _ = items_at(tokens, tokens.index("("))
    for item in items:
        for each in items_at(item, 0)[0] if item[0] == "{" else [item]:
            if own := [token for token in each if token not in ("*", ".", "self")]:
                yield Statement(function.file, own, function.lines, parent=function)
