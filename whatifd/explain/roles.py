"""From what the searches found to each edit's role."""

from collections.abc import Iterator, Mapping
from typing import Any

from whatifd.changes.split import SplitChange
from whatifd.explain.oracle import Replays
from whatifd.explain.records import ExplainedEdit, Proof
from whatifd.explain.search.loop import Search

_FIXED = {
    "packages": "Packages cannot be left out edit by edit.",
    "file": "Code is split only where the base commit is the control. Set control.mode: ref.",
}


def explained_edits(
    split: SplitChange,
    commits: Mapping[int, str],
    replays: Replays,
    *,
    harm: Search,
    good: Search,
    is_rest_clear: bool,
) -> list[ExplainedEdit]:
    """`is_rest_clear` says that the harm was gone with the edits that the search left."""
    found: dict[int, dict[str, Any]] = dict(_suspects(harm, replays))
    found |= {n: {"note": _FIXED[split.edits[n].kind]} for n in split.fixed}
    found |= {n: {"note": "It does not run without a culprit."} for n in harm.dependents}
    helping = {n for cause in good.causes for test in cause.tests if test.is_proof for n in test.suspect}
    rest = {"role": "cleared"} if is_rest_clear else {}
    return [
        ExplainedEdit(
            **{"role": "unsettled", **dict(edit), **found.get(n, rest)},
            helps=n in helping,
            commit=commits.get(n),
        )
        for n, edit in enumerate(split.edits)
    ]


def _suspects(harm: Search, replays: Replays) -> Iterator[tuple[int, dict[str, Any]]]:
    for cause in harm.causes:
        trace_id = replays.cases[cause.case][0].row.trace_id
        for test in cause.tests:
            proof = Proof(
                trace_id=trace_id, pairs=test.pairs, only_with=test.only_with, only_without=test.only_without
            )
            if len(test.suspect) > 1:
                role = {
                    "note": f"It is one of {len(test.suspect)} edits that do the harm and do not run apart."
                }
            else:
                role = (
                    {"role": "culprit"} if test.is_proof else {"note": "It is a suspect, on thin evidence."}
                )
            for n in test.suspect:
                yield n, {**role, "proof": proof, "together_with": sorted(cause.edits - {n})}
