"""Edits on lines that run, which a replay still does not try: they count under an error, or elsewhere."""

from collections.abc import Iterator, Set
from itertools import chain
from pathlib import Path

from whatifd.experiment.edits.defaults import Files, edited_defaults, variables_set
from whatifd.experiment.edits.observed import Observed, changed_terms, terms_of
from whatifd.experiment.edits.retries import has_fewer_retries, reserves
from whatifd.experiment.edits.safeguards import lost_safeguards


def unused_defaults(old: Files, new: Files, folder: Path, seen: Observed) -> Iterator[tuple[str, str]]:
    """Each with its file. `old` has the edited files, and `new` all of the agent's."""
    defaults = edited_defaults({**new, **old}, new)
    for file in old if defaults else ():
        variables = variables_set([folder, *(p for p in (folder / file).parents if folder in p.parents)])
        own = edited_defaults({**new, file: old[file]}, new)
        for variable in sorted(defaults.keys() & own.keys() & variables.keys()):
            was, now = defaults[variable]
            terms = changed_terms(was, now).keys()
            is_shown = bool(terms) and terms <= seen.asked_terms.keys()
            is_given = terms_of(now) in map(terms_of, (*seen.given, variables[variable]))
            if not (now and (is_shown or is_given)):
                yield file, f"the default of {variable}"


def weaker_recovery(old: Files, new: Files, counted: Set[str]) -> Iterator[tuple[str, str]]:
    """Each way in which the files now bear an error less well, with its file.

    Retries are compared in the files that are `counted`. What only moved between files is not lost.
    """
    before, after = (list(chain.from_iterable(side[file] for file in old)) for side in (old, new))
    kinds = lost_safeguards(before, after)
    for file in old:
        own = kinds and kinds & lost_safeguards(old[file], new[file])
        if file in counted and has_fewer_retries(old[file], new[file]):
            own = own - {"retry"}
            yield file, "fewer retries"
        yield from ((file, f"the deleted {kind}") for kind in sorted(own))
    was, now = set(reserves(before)), {entry for *_, entry in reserves(after)}
    takes_any_error = "Exception" in now - {entry for *_, entry in was}
    for file, name, entry in sorted(was):
        if entry not in now and not (takes_any_error and entry.endswith("Error")):
            yield file, f"what {name} lost"
