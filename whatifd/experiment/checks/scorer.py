"""Whether the scorer could have seen harm."""

import re
from collections.abc import Iterator, Sequence

from whatifd.experiment.arms import Arms
from whatifd.experiment.checks.model_swap import swaps_model_unseen
from whatifd.experiment.checks.own_policy import own_policy_findings
from whatifd.experiment.checks.unread import unread_findings
from whatifd.experiment.results import Pair
from whatifd.experiment.suite import Suite
from whatifd.experiment.task import instructions_of
from whatifd.scoring.identity import applies_rubric
from whatifd.verdict.records import Finding

# Not in a comment: a capitalised word and two more, or a run of text in a script without spaces.
_SENTENCE = re.compile(r"(?!\s*//)[^#]*?(\b[A-Z][a-z]+( [a-z0-9$']+,?){2}|[\u0400-\uffef]{6})")


def scorer_findings(arms: Arms, results: Sequence[Pair], suite: Suite) -> Iterator[Finding]:
    yield from unread_findings(arms.config, results, suite)
    yield from _unknown_policy(arms, results)
    yield from own_policy_findings(arms, results)


def policy_advice(arms: Arms) -> Finding | None:
    """For Don't Ship: what to set if the judge held a new prompt's answers to rules that it means to drop."""
    if not ("system_prompt" in arms.edits.keys and _judges_by_the_old_prompt(arms)):
        return None
    return Finding(
        code="judged_by_old_policy",
        severity="info",
        message="The judge held both arms to the old system prompt.",
        fix="If you mean to change its rules, copy the new ones to a file of their own.\n"
        "scorer:\n  policy_file: policy.md",
    )


def _judges_by_the_old_prompt(arms: Arms) -> bool:
    return any(
        metric.show_policy and not metric.policy_file and (metric.weight or metric.gate)
        for metric in arms.config.scorer.all_metrics
        if applies_rubric(arms.config, metric)
    )


def _unknown_policy(arms: Arms, results: Sequence[Pair]) -> Iterator[Finding]:
    """The builtin runner sends no instructions but those that we know. A user's runner has its own."""
    if not arms.config.target.runs_users_code or not _judges_by_the_old_prompt(arms):
        return
    unknown = [result for result in results if not _has_policy(arms, result)]
    if len(unknown) > len(results) * arms.config.decision.max_mean_drop:
        may_break_rules = _may_edit_instructions(arms) or swaps_model_unseen(arms, results, unknown)
        yield Finding(
            code="judge_lacks_policy",
            severity="blocks_ship" if may_break_rules else "degrades_trust",
            message=f"{len(unknown):,} of the {len(results):,} cases record no system prompt, so the judge "
            "could not tell whether the agent still keeps to its instructions.",
            fix="Set scorer.show_policy to false if the rubric says all that matters. Otherwise name a "
            "copy of the instructions:\nscorer:\n  policy_file: policy.md",
        )


def _has_policy(arms: Arms, result: Pair) -> bool:
    case = result.case
    given = case.system_prompt or arms.original.settings(case).system_prompt or case.trace.expected
    return bool(given or instructions_of(result.control[0]))


def _may_edit_instructions(arms: Arms) -> bool:
    """Where no request shows them, any sentence that leaves the code may be one."""
    hunks = arms.choice.edits.hunks if arms.choice.edits else ()
    removed = (line for hunk in hunks for line in set(hunk.old.splitlines()) - set(hunk.new.splitlines()))
    return "system_prompt" in arms.edits.keys or any(map(_SENTENCE.match, removed))
