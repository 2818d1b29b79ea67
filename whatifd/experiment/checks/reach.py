"""Which cases each part of the change reaches.

The other cases score alike in both arms, and pull the cohort's mean to zero, so these are tested apart.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from whatifd.experiment.arms import Arms
from whatifd.experiment.results import Pair
from whatifd.models.names import inspect_name
from whatifd.verdict.outcome import Arm, CaseKey
from whatifd.verdict.records import Finding

_ARMS: tuple[Arm, ...] = ("control", "candidate")


def reached_cases(arms: Arms, results: Sequence[Pair]) -> dict[str, set[CaseKey]]:
    """The baseline cases of each key of `change` that reached some of them, but not all."""
    baseline, reached = _baseline(results), defaultdict[str, set[CaseKey]](set)
    for result in baseline:
        for key, setting in _keys_that_differ(arms, result):
            if _may_have_read(result, setting):
                reached[f"change.{key}"].add(result.key)
    return {key: cases for key, cases in reached.items() if len(cases) < len(baseline)}


def reach_findings(reached: Mapping[str, set[CaseKey]], results: Sequence[Pair]) -> Iterator[Finding]:
    total = len(_baseline(results))
    for key, cases in reached.items():
        if key.startswith("change.prompt_edits") or 2 * len(cases) < total:
            yield Finding(
                code="change_partly_applied",
                severity="degrades_trust",
                message=f"{key} reached only {len(cases):,} of the {total:,} baseline cases, which dilutes "
                "its "
                "effect.",
                fix="To measure it, narrow selection.baseline_cohort.filter to the traces that the change "
                "reaches.",
            )


def _baseline(results: Sequence[Pair]) -> list[Pair]:
    return [result for result in results if result.case.cohort == "baseline" and not result.is_new]


def _keys_that_differ(arms: Arms, result: Pair) -> Iterator[tuple[str, str]]:
    """Each key of `change` that makes the arms differ in this case, with the setting that carries it."""
    change, case = arms.edits, result.case
    for position in sorted(arms.matched_edits(case)):
        yield f"prompt_edits[{position}]", "system_prompt"
    old, new = (arms.variant(arm).settings(case) for arm in _ARMS)
    if old.system_prompt != new.system_prompt and not change.prompt_edits:
        yield change.prompt_key, "system_prompt"
    if change.model and (inspect_name(old.model or "") or old.model) != (
        inspect_name(change.model) or change.model
    ):
        yield "model", "model"
    before, after = ((v.tools(case), v.provider_tools(case)) for v in map(arms.variant, _ARMS))
    if before != after:
        yield "tools_file", "tools"
    for key, value in change.overrides.items():
        if old.overrides.get(key) != value and arms.candidate.takes(case, key):
            yield f"overrides.{key}", f"overrides.{key}"


def _may_have_read(result: Pair, setting: str) -> bool:
    reads = (attempt.replay.keys_read if attempt.replay else None for attempt in result.candidate)
    return any(read is None or setting in read for read in reads)
