"""Which edits showed an effect, of those that may only serve the tools that the relay answered."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set

from whatifd.experiment.edits.hunks import paired
from whatifd.experiment.edits.observed import (
    Edit,
    Observed,
    Phrase,
    SchemaChange,
    changed_terms,
    names_tool,
    phrases_of,
    terms_of,
    words_of,
)
from whatifd.experiment.edits.scripts import without_sentences
from whatifd.replay.case import VOLATILE

_STRING = re.compile(r"""(["'`])((?:(?!\1).)* .*?)\1""")
# Any string, but not a name as `ast.dump` quotes it.
_TEXT = re.compile(r"""(?:(?<=value=)|(?<=[\s(]))(["'`])(?:(?!\1)[^\\]|\\.)*\1""")
_VALUE = re.compile(rf"{_TEXT.pattern}|(?<![\w.])(?:\d+(?:\.\d+)?|[Tt]rue|[Ff]alse)\b")
_HOLE = re.compile(r"\{[\w.]+\}")
_DECLARED = re.compile(
    r"(?:\b(?:func?|fn|function|def|const|let|var|val|class|type|import) +\W?|Def\(name=')(\w+)|(\w+) *:="
)


def proved(suspects: Sequence[Edit], ran: Sequence[Edit], seen: Observed) -> set[str]:
    """The names of the suspects whose words show in the requests or the answers.

    Edits that share a new name stand together. If no edit's words show, a change in the requests proves
    only the one edit that can have made it, and in that only one value.
    """
    edits = [*suspects, *ran]
    is_the_only_cause = seen.requests_differ and len(_linked(edits)) == 1
    replaced = [terms for edit in edits for terms in _replaced_values(edit)]
    if is_the_only_cause and (len(replaced) <= 1 or _all_show(replaced, seen)):
        return {edit.name for edit in edits}
    return shown(edits, seen)


def shown(edits: Sequence[Edit], seen: Observed) -> set[str]:
    """The names of those whose own words show, or that share a new name with such an edit."""
    signs = _Signs(edits, seen)
    groups = (group for group in _linked(edits) if any(map(signs.show, group)))
    return {edit.name for group in groups for edit in group}


def repeats_the_change(edit: Edit, seen: Observed) -> bool:
    """Whether it only sets a default to what `change` gives, which the replays then used in its stead."""
    was, now = (Counter(match[0] for match in _TEXT.finditer(text)) for text in (edit.old, edit.new))
    given = [terms_of(value) for value in seen.given]
    is_given = all(terms_of(text) in given for text in now - was)
    return bool(now - was) and is_given and _TEXT.sub("", edit.old) == _TEXT.sub("", edit.new)


class _Signs:
    """What changed in the requests. A sign that more edits claim than it can stand for proves none."""

    def __init__(self, edits: Sequence[Edit], seen: Observed) -> None:
        self._seen = seen
        self._claimed = changed_terms(" ".join(e.old for e in edits), " ".join(e.new for e in edits))
        self._terms = {term for term, times in seen.asked_terms.items() if self._claimed[term] <= times}
        phrases = Counter(phrase for edit in edits for phrase in phrases_of(edit.old) ^ phrases_of(edit.new))
        overclaimed = seen.asked_terms.keys() - self._terms
        self._shared = {phrase for phrase, times in phrases.items() if times > 1 and overclaimed & {*phrase}}
        self._in_a_schema = [_only_cause(change, edits) for change in seen.schema_changes]

    def show(self, edit: Edit) -> bool:
        replaced = list(_replaced_values(edit))
        if len(replaced) > 1 and not _all_show(replaced, self._seen):
            return False
        if (words_of(edit.new) - words_of(edit.old)) & self._seen.new_words or edit in self._in_a_schema:
            return True
        bare = (without_sentences(VOLATILE.sub("", text)) for text in (edit.old, edit.new))
        numbers = (term for term in changed_terms(*bare) if term.isdigit() and self._claimed[term])
        return all(number in self._seen.asked_terms for number in numbers) and self._has_words_that_show(edit)

    def _has_words_that_show(self, edit: Edit) -> bool:
        texts = edit.old, edit.new
        old, new = (" ".join(match[2] for match in _STRING.finditer(text)) for text in texts)
        if any(_most_of(changed_terms(*each).keys(), self._terms) for each in (texts, (old, new))):
            return True
        # Text that only moved, or whose words another edit puts back, leaves the counts of terms alone.
        was, now = phrases_of(edit.old), phrases_of(edit.new)
        before, after = (self._unshared(each) for each in (self._seen.asked_before, self._seen.asked_after))
        if not changed_terms(*texts) and _most_of(now, after):
            return True
        return _most_of(was - now, before) or _most_of(now - was, after)

    def _unshared(self, phrases: Set[Phrase]) -> Set[Phrase]:
        return phrases - self._shared if self._shared else phrases


def _replaced_values(edit: Edit) -> Iterator[set[str]]:
    """For each text, number or switch of its old code that is gone, the terms that differ."""
    old, new = (
        [_HOLE.sub("", m[0]) for m in _VALUE.finditer(VOLATILE.sub("", t))] for t in (edit.old, edit.new)
    )
    gone, added = (
        list((Counter(one) - Counter(other)).elements()) for one, other in ((old, new), (new, old))
    )
    for was, now in paired(gone, added):
        if was and (terms := changed_terms("".join(was), "".join(now))):
            yield {term.lower() for term in terms}


def _all_show(values: Iterable[Set[str]], seen: Observed) -> bool:
    signs = {term.lower() for term in (*seen.asked_terms, *seen.new_words)}
    return all(_most_of(terms, signs) for terms in values)


def _only_cause(change: SchemaChange, edits: Sequence[Edit]) -> Edit | None:
    """Code may spell a schema in other words than the request does, but it names the parameter."""

    def names(edit: Edit, name: str) -> bool:
        return names_tool(without_sentences(f"{edit.name} {edit.old} {edit.new}"), [name])

    def may_be_it(edit: Edit) -> bool:
        has_its_terms = not change.terms.isdisjoint(changed_terms(edit.old, edit.new))
        return has_its_terms or names(edit, change.parameter) or names(edit, change.tool)

    def is_more_than_wording(edit: Edit) -> bool:
        return without_sentences(edit.old).split() != without_sentences(edit.new).split()

    causes = [edit for edit in edits if is_more_than_wording(edit) and may_be_it(edit)]
    return causes[0] if len(causes) == 1 and names(causes[0], change.parameter) else None


def _most_of(own: Set[object], sent: Set[object]) -> bool:
    return bool(own) and 2 * len(own & sent) >= len(own)


def _linked(edits: Sequence[Edit]) -> list[list[Edit]]:
    before = {word for edit in edits for word in re.findall(r"\w+", edit.old)}
    declared = {"".join(names) for edit in edits for names in _DECLARED.findall(edit.new)} - before
    groups: list[tuple[set[str], list[Edit]]] = []
    for edit in edits:
        names, members = declared & set(re.findall(r"\w+", without_sentences(edit.new))), [edit]
        for other in [group for group in groups if group[0] & names]:
            groups.remove(other)
            names, members = names | other[0], members + other[1]
        groups.append((names, members))
    return [members for _, members in groups]
