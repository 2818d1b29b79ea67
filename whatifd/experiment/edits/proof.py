"""Which edits showed an effect, of those that may only serve the tools that the relay answered."""

import re
from collections import Counter
from collections.abc import Sequence, Set

from whatifd.experiment.edits.observed import Edit, Observed, changed_terms, phrases_of, terms_of, words_of
from whatifd.experiment.edits.scripts import without_sentences

_SCHEMA = re.compile(r"describe|description|properties|parameters|required|enum|schema", re.IGNORECASE)
_STRING = re.compile(r"""(["'`])((?:(?!\1).)* .*?)\1""")
# Any string, but not a name as `ast.dump` quotes it.
_TEXT = re.compile(r"""(?:(?<=value=)|(?<=[\s(]))(["'`])(?:(?!\1)[^\\]|\\.)*\1""")
_DECLARED = re.compile(
    r"(?:\b(?:func?|fn|function|def|const|let|var|val|class|type|import) +\W?|Def\(name=')(\w+)|(\w+) *:="
)


def proved(suspects: Sequence[Edit], ran: Sequence[Edit], seen: Observed) -> set[str]:
    """The names of the suspects whose words show in the requests or the answers.

    Edits that share a new name stand together. If no edit's words show, a change in the requests proves
    only the one edit that can have made it.
    """
    edits = [*suspects, *ran]
    is_the_only_cause = seen.requests_differ and len(_linked(edits)) == 1
    return {edit.name for edit in edits} if is_the_only_cause else shown(edits, seen)


def shown(edits: Sequence[Edit], seen: Observed) -> set[str]:
    """The names of those whose own words show, or that share a new name with such an edit."""
    groups = (group for group in _linked(edits) if any(_shows(edit, seen) for edit in group))
    return {edit.name for group in groups for edit in group}


def repeats_the_change(edit: Edit, seen: Observed) -> bool:
    """Whether it only sets a default to what `change` gives, which the replays then used in its stead."""
    was, now = (Counter(match[0] for match in _TEXT.finditer(text)) for text in (edit.old, edit.new))
    given = [terms_of(value) for value in seen.given]
    is_given = all(terms_of(text) in given for text in now - was)
    return bool(now - was) and is_given and _TEXT.sub("", edit.old) == _TEXT.sub("", edit.new)


def _shows(edit: Edit, seen: Observed) -> bool:
    if (words_of(edit.new) - words_of(edit.old)) & seen.new_words:
        return True
    # Code may spell a schema in other words than the request does.
    is_wording = without_sentences(edit.old) == without_sentences(edit.new)
    if seen.schemas_differ and not is_wording and _SCHEMA.search(edit.old + edit.new):
        return True
    old, new = (" ".join(match[2] for match in _STRING.finditer(text)) for text in (edit.old, edit.new))
    if any(_most_of(changed_terms(*texts), seen.asked_terms) for texts in ((edit.old, edit.new), (old, new))):
        return True
    # Text that only moved, or whose words another edit puts back, leaves the counts of terms alone.
    was, now = phrases_of(edit.old), phrases_of(edit.new)
    if not changed_terms(edit.old, edit.new) and _most_of(now, seen.asked_after):
        return True
    return _most_of(was - now, seen.asked_before) or _most_of(now - was, seen.asked_after)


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
