"""Which of an agent's statements make its tool loop, or hand the tools to a framework that has one.

They are found from the tools that the requests offered, and from the APIs' own words for their calls.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from whatifd.experiment.edits.flow import Flow, changed_by, closure, used_by
from whatifd.experiment.edits.handed import MESSAGE_KEYS, is_log_line
from whatifd.experiment.edits.observed import Observed, names_tool
from whatifd.experiment.edits.statements import (
    Call,
    Statement,
    Tokens,
    is_sentence,
    is_setting,
    items_at,
    key_of,
    statements_of,
)

_HANDLES = re.compile(
    r'(?i)"?(tool_?calls?(_?id)?|tool_?use(_?id)?|tool_?result|toolmessage|function_call(_output)?)"?|"tool"'
)
# An agent that is imported whole brings its tools with it.
_OFFERS = re.compile(r"(?i)(?<!iter)(?<!func)tool(?!tip|bar)|mcp|handoff|(?<!user)(?<!user[_-])agent$")
_READS_THE_MESSAGE = re.compile(r"(?i)\bstdin\b|(?<!\. )\binput \(|readFileSync \( 0")
_GROWS = re.compile(r"\. (append|push|extend) \(|\+= \[|= \[ [.*]|= \w+ (\+ \[|\. concat)")
_FOR_THE_PROCESS = re.compile(
    r"@ dataclass|(sys|process|logging|warnings|console) \. |(print|load_dotenv) \("
)
_LEAVES = ("return", "raise", "throw", "assert", "yield")
_ASIDE = ("import", "from", "pass", "except", "catch", "rescue")


class LoopParts:
    """Of the agent's code, by file.

    Attributes:
        handling: The statements that have the words of a tool call.
        runs: Those that give the user's message to something that has the tools, with that call.
        running: Both kinds, with the functions and calls that lead to them.
        building: Those that pass the tools on, or something that has them, before any run.
        rounds: The loops that would go round for a tool call, with the statements that each round has.
    """

    def __init__(self, files: Mapping[str, str], seen: Observed) -> None:
        self._seen, self._tools = seen, {*seen.tools, *seen.new_tools}
        found = [each for file, text in files.items() for each in statements_of(file, text)]
        self._aside = closure(filter(self._is_aside, found), lambda each: each.children)
        imports = [each for each in found if each.tokens[0] in ("import", "from")]
        self.flow = flow = Flow((each for each in found if each not in self._aside), imports)
        self.handling = {each for each in flow.statements if any(map(_HANDLES.fullmatch, each.tokens))}
        offering = {each for each in flow.statements if not each.function and self._offers(used_by(each))}
        self.holding = closure(offering, flow.users)
        self.runs = {s: call for s in self.holding for call in s.calls if self._is_a_run(call, s)}
        self.running = closure([*self.runs, *self.handling], flow.callers)
        self._loops = list(self._find_loops())
        self.rounds = {each for loop in self._loops for each in (loop, *self._round(loop))}
        spent = self.running.union(*(loop.within() for loop in self._loops))
        self.building = closure(offering - spent, lambda each: set(flow.users(each)) - spent)

    @cached_property
    def outer(self) -> set[Statement]:
        """The functions that hold a loop or start a run and their callers, which a turn enters once."""

        def called(statement: Statement) -> Iterable[Statement]:
            if statement.is_a_heading:
                return statement.within()
            return (each for each in self.flow.sources(used_by(statement), statement) if each.function)

        again = closure((each for each in self.rounds | self.building if not each.function), called)
        return closure([*self._loops, *(self.runs.keys() - again)], self.flow.callers)

    @cached_property
    def conversation(self) -> set[Statement]:
        """The statements that set or change a list that grows in each round."""
        growing = (each for each in self.rounds | self.handling if _GROWS.search(each.text))
        names = ((changed_by(each) or "".join(each.sides[0][-1:]), each) for each in growing)
        return {definition for name, each in names for definition in self.flow.definitions(name, each)}

    def blind_settings(self) -> Iterator[Statement]:
        """Those that give a number or a switch to a library, or set it where no use of it can be seen."""
        for each in self.flow.statements:
            tokens, (target, _) = each.tokens, each.sides
            is_for_effect = "." in target or not (target or each.children or tokens[0] in _LEAVES)
            is_on_the_way = each.scope is None or each.scope in self.outer
            if (is_for_effect or tokens[0] == "with") and is_on_the_way and any(map(is_setting, tokens)):
                sources = set(self.flow.sources(used_by(each), each))
                is_of_the_turn = sources & self._from_the_message or not sources.isdisjoint(self.rounds)
                if not (is_of_the_turn or _FOR_THE_PROCESS.match(each.text)):
                    yield each

    def body(self, function: Statement) -> list[Statement]:
        if not self.outer.isdisjoint(function.children):  # The agent's own class, whose methods go by name.
            return []
        inner = function.within() if function.children else [function]
        is_a_class = "class" in function.tokens  # Its fields are a schema, or are found where they are read.
        return [each for each in inner if each not in self._aside and (each.scope or not is_a_class)]

    def has_the_message(self, item: Tokens, user: Statement) -> bool:
        if item[0] == "{":
            fields = items_at(item, 0)[0]
            return any((key_of(field) or field[0]) in MESSAGE_KEYS for field in fields)
        if key_of(item):
            return key_of(item) in MESSAGE_KEYS
        sources = set(self.flow.sources(item, user))
        is_given = bool(sources & self._from_the_message or _READS_THE_MESSAGE.search(" ".join(item)))
        return is_given and not self._has_tools(item, user)

    @cached_property
    def _from_the_message(self) -> set[Statement]:
        """What is read from stdin or is a parameter with no default, and what is made of that."""
        flow = self.flow
        plain = (each for each in flow.parameters if not (each.sides[0] or self._offers(each.tokens)))
        given = (each for each in plain if each.tokens[0] not in ("model", "llm", "client"))
        read = (each for each in flow.statements if _READS_THE_MESSAGE.search(each.text))
        return closure([*given, *read], lambda each: (u for u in flow.users(each) if not u.function))

    def _is_a_run(self, call: Call, statement: Statement) -> bool:
        has_tools = any(self._has_tools(each, statement) for each in (call.callee, *call.items))
        return has_tools and any(self.has_the_message(item, statement) for item in call.items)

    def _has_tools(self, tokens: Tokens, user: Statement) -> bool:
        return self._offers(tokens) or not self.holding.isdisjoint(self.flow.sources(tokens, user))

    def _find_loops(self) -> Iterator[Statement]:
        """Those whose rounds would handle tool calls or go through a run's steps, and such recursions."""
        handling = closure(self.handling, self.flow.callers)
        for statement in self.flow.statements:
            inner = [statement, *statement.within()] if statement.is_a_loop else []
            if statement.function and statement in handling:
                if any(caller.scope is statement for caller in self.flow.callers(statement)):
                    yield statement
            elif inner and not any(_READS_THE_MESSAGE.search(each.text) for each in inner):
                is_over_steps = not self.runs.keys().isdisjoint(
                    (statement, *self.flow.sources(statement.tokens, statement))
                )
                if is_over_steps or not handling.isdisjoint(inner):
                    yield statement

    def _round(self, block: Statement) -> Iterator[Statement]:
        """The statements of a loop, without those that only give the final answer."""
        for child in block.children:
            if child in self._aside or (child.tokens[0] == "return" and child not in self.running):
                continue
            yield child
            if not child.ends_in_an_exit or not self.running.isdisjoint(child.within()):
                yield from self._round(child)

    def _offers(self, tokens: Tokens) -> bool:
        words = [token for token in tokens if not is_sentence(token)]
        return any(map(_OFFERS.search, words)) or names_tool(" ".join(words), self._tools)

    def _is_aside(self, statement: Statement) -> bool:
        """Other rules cover tools' bodies and handlers. Production does not lean on a new tool yet."""
        first = statement.tokens[0]
        if first in _ASIDE or is_log_line(statement.tokens):
            return True
        if statement.function:
            return names_tool(statement.function, self._tools)
        return first in ("if", "elif", "else", "case") and self._seen.names_only_a_changed_tool(
            statement.tokens
        )
