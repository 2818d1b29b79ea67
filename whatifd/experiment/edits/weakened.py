"""The safeguards that an edit touched. No replay tries them, so each must stay, apart from amounts."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

from whatifd.experiment.edits.defaults import Files
from whatifd.experiment.edits.literals import constants_by_file, written_out
from whatifd.experiment.edits.safeguards import LIMIT, RETRY, STATUS, Safeguard, safeguards_in
from whatifd.experiment.edits.statements import CLOSERS, OPENERS, Statement, Tokens

_SDK_RETRIES = re.compile(r'(?i)(?:[(,{] "?(?:max|num)_?retries"? [=:]|WithMaxRetries \() (\w+(?: \. \w+)*)')
_NUMBER = re.compile(r"[0-9]+(?:[_.][0-9]+)?(?:_[0-9]+)*")


def weakened(old: Files, new: Files) -> set[tuple[str, str]]:
    """Each one's kind, after the file that was edited. `old` has the edited files, and `new` all of them."""
    before, after = (list(chain.from_iterable(files.values())) for files in ({**new, **old}, new))
    was, now = (safeguards_in(each) for each in (before, after))
    edited = _Edited(*([each for file in old for each in files[file]] for files in (old, new)))
    kept = Counter(each.safeguard for each in now)
    spare = kept - Counter(each.safeguard for each in was)
    found = set()
    # A file that was not edited has lost nothing that another can have kept.
    for safeguard, statement, names in sorted(was, key=lambda each: each.statement.file in old):
        kept[safeguard] -= 1
        if kept[safeguard] >= 0 or edited.dropped_what_it_guarded(safeguard, statement):
            continue
        if heir := next((each for each in +spare if edited.takes_over(each, safeguard)), None):
            spare[heir] -= heir.function not in edited.new_functions  # A helper serves all of its callers.
        else:
            setters = (file for file in old if any(names.intersection(e.sides[0]) for e in old[file]))
            found.add((statement.file if statement.file in old else next(setters, min(old)), safeguard.kind))
    return found | {(file, RETRY) for file in _turned_down(after) - _turned_down(before) if file in old}


class _Edited:
    def __init__(self, old: Sequence[Statement], new: Sequence[Statement]) -> None:
        was, now = ({each.function for each in side} for side in (old, new))
        self.new_functions, self._gone = now - was, was - now
        self._calls = _calls(old), _calls(new)
        self._variables = {
            (each.scope.function if each.scope else None, name) for each in new for name in each.sides[0][-1:]
        }

    def dropped_what_it_guarded(self, old: Safeguard, statement: Statement) -> bool:
        """Beside a new function or call, one that is gone may only have given way to it."""
        before, after = (calls[old.function] for calls in self._calls)
        if self.new_functions or after - before:
            return False
        own = Counter(call.callee[-1] for call in statement.calls)
        # Retries that are given to a call, as to `HTTPAdapter`, may guard later ones.
        guards_only_it = old.kind != RETRY or old.value[0] == f"{old.guards}()"
        if is_dropped := bool(old.guards) and guards_only_it and own <= before - after:
            before -= own
        return is_dropped or old.function in self._gone

    def takes_over(self, new: Safeguard, old: Safeguard) -> bool:
        calls = self._calls[1][old.function]
        is_a_helper = new.function in self.new_functions and (new.function in calls or not old.function)
        has_moved = is_a_helper or old.function in self._gone
        guards_alike = new.guards == old.guards or not calls[old.guards]
        is_set_alike = new.variable == old.variable or (old.function, old.variable) not in self._variables
        is_in_place = has_moved or (new.function == old.function and guards_alike and is_set_alike)
        return new.kind == old.kind and is_in_place and _only_rose(old, new.value)


def _only_rose(old: Safeguard, new: Tokens) -> bool:
    """Whether the value is the same, but for higher amounts: an option's number, or the last of all."""
    was, now = ([t for t in value if t not in (*OPENERS, *CLOSERS, ",")] for value in (old.value, new))
    if len(was) != len(now) or old.kind == LIMIT or "assert" in was:
        return was == now
    numbers = [at for at, pair in enumerate(zip(was, now, strict=True)) if all(map(_NUMBER.fullmatch, pair))]
    for at in numbers:
        sign = was[at - 1] if at else ""
        is_an_amount = sign in ("=", ":") or (at == numbers[-1] and sign not in ("/", "-", "==", "===", "!="))
        if "loop" in was and len(numbers) > 1:  # A higher start or step would mean fewer rounds.
            is_an_amount = sign in ("<", "<=") or ("range" in was and numbers[1:] == [at] and sign != "-")
        is_a_status = STATUS.fullmatch(was[at]) and STATUS.fullmatch(now[at])
        if is_an_amount and not is_a_status and float(was[at]) <= float(now[at]):
            was[at] = now[at]
    return was == now


def _calls(statements: Sequence[Statement]) -> dict[str | None, Counter[str]]:
    """By the function that makes them."""
    calls = defaultdict[str | None, Counter[str]](Counter)
    for each in statements:
        calls[each.scope.function if each.scope else None].update(call.callee[-1] for call in each.calls)
    return calls


def _turned_down(statements: Sequence[Statement]) -> Counter[str]:
    """By file, how often an SDK is given fewer retries than its usual two."""
    constants = constants_by_file(statements)
    return Counter(
        each.file
        for each in statements
        for value in _SDK_RETRIES.findall(each.text)
        if written_out(value.split(), each, constants[each.file], set()) in (["0"], ["1"])
    )
