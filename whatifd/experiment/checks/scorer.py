"""Whether the scorer could have seen harm."""

from collections.abc import Iterator, Sequence

from whatifd.experiment.checks.unread import unread_findings
from whatifd.experiment.results import CaseResult
from whatifd.experiment.work import Work
from whatifd.judge_check.findings import findings_of, stored_check
from whatifd.scoring.identity import applies_rubric
from whatifd.types.manifest import Fingerprints
from whatifd.verdict.records import Finding

_WORDIER = 1.25


def scorer_findings(
    work: Work, results: Sequence[CaseResult], fingerprints: Fingerprints
) -> Iterator[Finding]:
    yield from unread_findings(work.config, results)
    yield from _unknown_policy(work, results)
    if check := stored_check(work.config, fingerprints):
        uses_tools = any(result.case.recorded_calls for result in results)
        yield from findings_of(check, work.config, uses_tools=uses_tools, is_wordier=_is_wordier(results))


def policy_advice(work: Work) -> Finding | None:
    """For Don't Ship: what to set if the judge held a new prompt's answers to rules that it means to drop."""
    if not (work.config.change.prompt_keys and _judges_by_the_old_prompt(work)):
        return None
    return Finding(
        code="judged_by_old_policy",
        severity="info",
        message="The judge held both arms to the old system prompt.",
        fix="If you mean to change its rules, copy the new ones to a file of their own.\n"
        "scorer:\n  policy_file: policy.md",
    )


def _judges_by_the_old_prompt(work: Work) -> bool:
    return any(
        metric.show_policy and not metric.policy_file and (metric.weight or metric.gate)
        for metric in work.metrics
        if applies_rubric(work.config, metric)
    )


def _unknown_policy(work: Work, results: Sequence[CaseResult]) -> Iterator[Finding]:
    """The builtin runner sends no instructions but those that we know. A user's runner has its own."""
    if work.config.target.kind == "builtin" or not _judges_by_the_old_prompt(work):
        return
    unknown = sum(
        not (case.system_prompt or work.arms.settings(case, "control").system_prompt or case.trace.expected)
        for case in (result.case for result in results)
    )
    if unknown > len(results) * work.config.decision.max_mean_drop:
        yield Finding(
            code="judge_lacks_policy",
            severity="blocks_ship" if work.config.change.prompt_keys else "degrades_trust",
            message=f"{unknown:,} of the {len(results):,} cases record no system prompt, so the judge could "
            "not tell whether the agent still keeps to its instructions.",
            fix="Set scorer.show_policy to false if the rubric says all that matters. Otherwise name a file "
            "that holds the instructions:\nscorer:\n  policy_file: policy.md",
        )


def _is_wordier(results: Sequence[CaseResult]) -> bool:
    pairs = [(r.control[0].output or r.case.recorded, r.candidate[0].output) for r in results]
    lengths = [(len(before.text), len(after.text)) for before, after in pairs if before and after]
    return sum(after for _, after in lengths) > _WORDIER * sum(before for before, _ in lengths)
