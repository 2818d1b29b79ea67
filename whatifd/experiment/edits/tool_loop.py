"""Edits to an agent's tool loop, in any language.

Where the relay answers the tools, the agent gets a final reply at once. Its loop then runs once and decides
nothing, so an edit there has run and is not tested. That holds for all that the loop uses and all that a
framework is handed with the tools, whatever it is called, apart from what the requests show.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from itertools import groupby

from whatifd.experiment.edits.flow import closure, used_by
from whatifd.experiment.edits.handed import (
    is_an_address,
    is_wording,
    reads_the_clock,
    unshown,
    without_wording,
)
from whatifd.experiment.edits.loop_parts import LoopParts
from whatifd.experiment.edits.observed import Observed
from whatifd.experiment.edits.statements import Statement, Tokens, is_name

_MOST_INLINED = 8
_LIMIT = r"(?:max|limit|turns|steps|rounds|iterations|countis)\w*"
# The number that bounds a loop from above, in a rule and in the source.
_BOUND = re.compile(rf"(?i)((?:{_LIMIT}\W*|<=?|range\((?:\d+,)?))([1-9]\d*)")
_NAMED_BOUND = re.compile(rf"(?im)^([ \t]*(?:\w+ )*\w*?{_LIMIT}(?:: \w+)? = )([1-9]\d*)(?=;?$)")
_FIRST_READ = re.compile(r"""\)*((?:\.\w+|\["\w+"\])?(?:\[-?\d+\])?)""")


def loop_edits(old: Mapping[str, str], new: Mapping[str, str], seen: Observed) -> set[str]:
    """The files in which the loop changed, given the agent's code by file, as it was and is.

    A limit that was only raised is no edit. Nor is a rule that moved, if each round keeps its order.
    """
    old = {file: _with_raised_limits(text, new.get(file, "")) for file, text in old.items()}
    before, after = _Rules(old, seen), _Rules(new, seen)
    was, now = before.found, after.found
    gone, added = was.keys() - now.keys(), now.keys() - was.keys()
    for rule in sorted(added):
        if lower := next((other for other in sorted(gone) if _is_raised(other, rule)), None):
            gone.remove(lower)
            added.remove(rule)
    kept = was.keys() & now.keys()
    gone.update(rule for steps in before.orders(kept) ^ after.orders(kept) for rule, _ in steps)
    files = set[str]().union(*(was[rule] for rule in gone), *(now[rule] for rule in added))
    edited = {file for file in {*old, *new} if old.get(file) != new.get(file)}
    return files & edited or (edited if files else set())


class _Rules:
    """`found` has the text of all that governs the loop, each with the files that it comes from."""

    def __init__(self, files: Mapping[str, str], seen: Observed) -> None:
        self._seen, self._parts = seen, (parts := LoopParts(files, seen))
        self._flow, self._repeated = parts.flow, set(parts.rounds)
        self.found: defaultdict[str, set[str]] = defaultdict(set)
        self._of_a_round: dict[Statement, str] = {}
        tests = (up for each in parts.handling - parts.rounds for up in each.above() if not up.function)
        start = {*parts.rounds, *parts.running, *parts.building, *tests, *parts.blind_settings()}
        if not parts.running:  # The loop was not found, so it may be anywhere.
            start.update(self._flow.statements)
        known = -1
        while known < len(self._repeated):  # A function that turns out to be called again has other rules.
            known = len(self._repeated)
            self.found.clear()
            closure(start, self._follow)
        for statement in self._flow.statements:
            for read in filter(None, self._reads_of_a_result(statement)):
                self.found[read].add(statement.file)

    def orders(self, among: Set[str]) -> set[tuple[tuple[str, int], ...]]:
        """For each function, those of its repeated rules as they stand, each with how deep it is nested."""
        steps = defaultdict[object, list[tuple[str, int]]](list)
        rules = {each: rule for each, rule in self._of_a_round.items() if rule in among}
        in_order = filter(rules.__contains__, self._flow.statements)
        for (file, scope, are_functions), run in groupby(in_order, _place):
            found = [(rules[each], sum(up in self._of_a_round for up in each.above())) for each in run]
            # One-line functions that stand together do nothing until they are called.
            steps[file, scope] += sorted(found) if are_functions else found
        return set(map(tuple, steps.values()))

    def _follow(self, statement: Statement) -> Iterator[Statement]:
        """Note its rules, and give the statements that those rest on."""
        if value := self._short_value(statement):  # It is written into the rules that use it.
            yield from self._flow.sources(value, statement)
            return
        is_repeated = statement in self._repeated
        for tokens in self._governing(statement):
            files, shown = {statement.file}, self._unshown(tokens, statement)
            if rule := without_wording(self._inlined(shown, statement, files)):
                if is_repeated:
                    self._of_a_round[statement] = rule = f"again: {rule}"
                self.found[rule] |= files
            for name in filter(is_name, shown):
                origin = self._flow.origins.get((statement.file, name))
                if origin and not self._flow.definitions(name, statement):
                    self.found[f"{name} from {origin}"].add(statement.file)
            for source in self._flow.sources(shown, statement):
                if not source.function:
                    yield source
                elif source not in self._parts.outer and (is_repeated or source not in self._parts.building):
                    self._repeated.update(body := self._parts.body(source))
                    yield from body

    def _governing(self, statement: Statement) -> Iterator[Tokens]:
        parts, tokens, (target, rest) = self._parts, statement.tokens, statement.sides
        if statement.is_a_heading or tokens[0] == "try" or is_wording(statement):
            return
        is_unused = set(self._flow.users(statement)) <= {statement, statement.scope}
        if is_an_address(statement) or (is_unused and reads_the_clock(statement)):
            return
        if tokens[0] == "for" and is_unused and "in" in tokens[2:3]:  # Its variable may have any name.
            tokens = ["for", *tokens[2:]]
        if statement in self._repeated or statement in parts.handling:
            # The answer that an `if` returns has run as it does in production.
            has_answer = tokens[0] == "if" and "return" in tokens and statement.scope in parts.outer
            yield [*tokens[: tokens.index("return")], "exit"] if has_answer else [*tokens, *_exit(statement)]
        elif statement in parts.conversation:
            # Its first messages show in the request, but not what would keep the later ones.
            maker = rest[1] if target and len(rest) > 1 else "["
            own = [each for each in self._flow.definitions(maker, statement) if "class" not in each.tokens]
            yield () if maker in ("[", "list") or own else rest
        elif statement in parts.running:
            yield from self._handed_over(statement)
        elif statement in parts.building and len(used_by(statement)) < len(tokens):
            yield rest[1:]
        elif target or statement not in self._flow.parameters:
            yield tokens[tokens[0] == "return" :]

    def _handed_over(self, statement: Statement) -> Iterator[Tokens]:
        """The arguments of a call that leads to the loop, but for the message, and the numbers around it."""
        parts = self._parts
        for call in statement.calls:
            called = {each for each in self._flow.sources(call.callee[-2:], statement) if each.function}
            more = [i for i in call.items if i[0] == "{" or not parts.has_the_message(i, statement)]
            if called & parts.running:
                yield [name for name in call.callee[:-2] if is_name(name)]
                yield from (["(", *item, ")"] for item in more if not self._is_a_result(item, statement))
            elif call == parts.runs.get(statement) and not called:
                yield [*call.callee, "(", *(token for item in more for token in (*item, ",")), ")"]
                yield [token for token in (*call.before, *call.after[:3]) if token[0].isdigit()]
            elif "." in call.after[:1] and any("class" in each.tokens for each in called):
                yield from (["(", *item, ")"] for item in more)  # An agent that is made and run at once.

    def _reads_of_a_result(self, statement: Statement) -> Iterator[str]:
        """What it first takes of a framework's result or the conversation, which tool calls would add to."""
        parts, tokens = self._parts, used_by(statement)

        def is_whole_run(each: Statement) -> bool:
            call = parts.runs.get(each)
            is_own = call and any(s.function for s in self._flow.sources(call.callee[-2:], each))
            return bool(call) and not (is_own or each in self._repeated)

        def read(before: Tokens, after: Tokens) -> str:
            first = _FIRST_READ.match("".join(after))
            return "next" if "next" in before[-2:] else first[1] if first else ""

        if is_whole_run(statement):
            yield read(parts.runs[statement].before, parts.runs[statement].after)
        for at, token in enumerate(tokens):
            sources = self._flow.definitions(token, statement) if "." not in tokens[at - 1 : at] else []
            if any(map(is_whole_run, sources)):
                yield read(tokens[:at], tokens[at + 1 :])
            elif "[" in tokens[at + 1 : at + 2] and not parts.conversation.isdisjoint(sources):
                yield "".join(tokens[at : at + 4])

    def _is_a_result(self, item: Tokens, user: Statement) -> bool:
        return any(
            each in self._parts.running and not each.function for each in self._flow.sources(item, user)
        )

    def _unshown(self, tokens: Tokens, statement: Statement) -> Tokens:
        is_repeated, parts = statement in self._repeated, self._parts
        is_called_again = statement.scope not in parts.outer or statement.scope in parts.rounds

        def read_by(each: Statement) -> Iterator[Statement]:
            """What a function that is called for the value reads."""
            inner = [each, *each.within()] if each.function and "class" not in each.tokens else []
            return (source for one in inner for source in self._flow.sources(one.tokens, one))

        def varies(value: Tokens) -> bool:
            sources = set(self._flow.sources(value, statement) if is_repeated else ())
            is_given = is_called_again and not sources.isdisjoint(self._flow.parameters)
            return is_given or not closure(sources, read_by).isdisjoint(self._repeated)

        return unshown(
            tokens, self._seen, varies, is_one_call=is_repeated or statement not in self._parts.holding
        )

    def _inlined(self, tokens: Tokens, user: Statement, files: set[str], depth: int = 0) -> Iterator[str]:
        """With the value of each name that only stands for a short one, or for wording."""
        for at, token in enumerate(tokens):
            sources = self._flow.sources_at(tokens, at, user)
            source = sources[0] if len(sources) == 1 and depth < _MOST_INLINED else user
            if source is not user and (value := ['" "'] if is_wording(source) else self._short_value(source)):
                files.add(source.file)
                yield from self._inlined(self._unshown(value, source), source, files, depth + 1)
            else:
                yield token

    def _short_value(self, statement: Statement) -> Tokens:
        """That of a variable which is set once, by no call and from no function."""
        target, rest = statement.sides
        names, value = list(filter(is_name, target)), [token for token in rest[1:] if token != ";"]
        if len(names) != 1 or "{" in target or rest[0] != "=" or "(" in value or len(value) > _MOST_INLINED:
            return ()
        is_once = self._flow.definitions(names[0], statement) == [statement]
        is_constant = not any(each.function for each in self._flow.sources(value, statement))
        return value if is_once and is_constant else ()


def _place(statement: Statement) -> tuple[str, Statement | None, bool]:
    return statement.file, statement.scope, bool(statement.function)


def _exit(statement: Statement) -> Tokens:
    return ["exit"] if statement.ends_in_an_exit else []


def _with_raised_limits(old: str, new: str) -> str:
    """The old source, with the new value of each constant that is named as a limit and was raised."""
    found = _NAMED_BOUND.findall(new)
    lowest = {start: min(int(n) for other, n in found if other == start) for start, _ in found}
    return _NAMED_BOUND.sub(lambda match: f"{match[1]}{max(int(match[2]), lowest.get(match[1], 0))}", old)


def _is_raised(old: str, new: str) -> bool:
    bounds = ([int(number) for _, number in _BOUND.findall(rule)] for rule in (old, new))
    is_alike = _BOUND.sub(r"\1#", old) == _BOUND.sub(r"\1#", new)
    return is_alike and all(was <= now for was, now in zip(*bounds, strict=True))
