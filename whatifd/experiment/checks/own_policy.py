"""A judge whose policy is the very prompt under test, so that a deleted rule is gone from the judge too."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from whatifd.experiment.arms import Arms
from whatifd.experiment.evidence import replays_of
from whatifd.experiment.results import Pair
from whatifd.replay.case import UNSEEN_CODE, Case
from whatifd.replay.variant import Variant
from whatifd.verdict.records import Finding


def own_policy_findings(arms: Arms, pairs: Sequence[Pair]) -> Iterator[Finding]:
    metrics = (metric for metric in arms.config.scorer.all_metrics if metric.weight or metric.gate)
    for file in sorted({metric.policy_file.resolve() for metric in metrics if metric.policy_file}):
        if _is_new_prompt(file, arms, pairs) or _is_agents_edited_file(file, arms, pairs):
            yield Finding(
                code="judged_by_new_prompt",
                severity="blocks_ship",
                message=f"{file.name} is both the judge's policy and a part of the change, so the judge "
                "could not see the loss of a rule.",
                fix="Remove policy_file to hold the agent to its old instructions. Or copy the rules that it "
                "must keep to a file that only the judge reads, and name that as policy_file.",
            )


def _is_new_prompt(file: Path, arms: Arms, pairs: Sequence[Pair]) -> bool:
    named = arms.config.change.system_prompt_file
    if not named or named.resolve() != file:
        return False
    return any(_words(arms.control.variant, p.case) != _words(arms.candidate.variant, p.case) for p in pairs)


def _words(variant: Variant, case: Case) -> list[str]:
    return (variant.settings(case).system_prompt or variant.original.prompt(case) or "").split()


def _is_agents_edited_file(file: Path, arms: Arms, pairs: Sequence[Pair]) -> bool:
    """The agent opened it. Where that cannot be seen, it is enough that its code names the file."""
    edits = arms.choice.edits
    if not (edits and file in edits.files and arms.config.target.runs_users_code):
        return False
    seen = [replay.code_ran for replay in replays_of(pairs, "candidate") if replay.code_ran is not None]
    marks, name = set[str]().union(*seen), edits.mark_of(file)
    if name in marks:
        return True
    is_unseen = not seen or UNSEEN_CODE in marks or f"{Path(name).parent}/" in marks
    return is_unseen and edits.is_named(file)
