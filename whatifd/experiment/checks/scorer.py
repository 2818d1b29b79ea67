"""Whether the scorer could have seen harm."""

import re
from collections.abc import Iterator, Sequence

from whatifd.experiment.arms import Arms
from whatifd.experiment.checks.own_policy import own_policy_findings
from whatifd.experiment.checks.unread import unread_findings
from whatifd.experiment.evidence import replays_of
from whatifd.experiment.results import Pair
from whatifd.experiment.suite import Suite
from whatifd.experiment.task import instructions_of
from whatifd.scoring.identity import applies_rubric
from whatifd.traces.turns import user_text
from whatifd.verdict.outcome import Arm
from whatifd.verdict.records import Finding

# Not in a comment: a capitalised word and two more, or a run of text in a script without spaces.
_SENTENCE = re.compile(r"(?!\s*//)[^#]*?(\b[A-Z][a-z]+( [a-z0-9$']+,?){2}|[\u0400-\uffef]{6})")
_WORD = re.compile(r"[^\W\d_]+")
_MODEL = re.compile(
    r"""model(?:_?name|_?id)?["']?(?:: \w+)? ?[:=,] ?(?:["']([\w./:@-]+)["']|([\w./]+-[\w./:@-]+))""", re.I
)
# What may be a model's name: a word in quotes that is no key, a line's bare value, gpt-4o or Models.BIG.
_NAME = re.compile(
    r"""(?m)["'`]([\w./:@-]{2,200})["'`](?!:)"""
    r"|[:=][ \t]*([A-Za-z][\w./:@-]{1,200})[ \t]*(?:#|\r?$)"
    r"|\b([A-Za-z][\w.]{1,40}-[\w.-]{0,40}\d[\w.:@-]{0,40})"
    r"|(?i:\bmodel\w{0,20}(?:=|\.|::)([\w.]+))"
)
# As in `Model: openai.GPT4o,`, `const mainModel = BIG;`, `.model(BIG)` and `MODELS[0]`.
_MODEL_SETTING = re.compile(r"""(?i)\b\w{0,40}model(?:s|_?name|_?id)?["']? ?[:=(\[][^,;)#\n]{1,200}""")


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
    unknown = sum(not _has_policy(arms, result) for result in results)
    if unknown > len(results) * arms.config.decision.max_mean_drop:
        may_break_rules = _may_edit_instructions(arms) or _swaps_model_unseen(arms, results)
        yield Finding(
            code="judge_lacks_policy",
            severity="blocks_ship" if may_break_rules else "degrades_trust",
            message=f"{unknown:,} of the {len(results):,} cases record no system prompt, so the judge could "
            "not tell whether the agent still keeps to its instructions.",
            fix="Set scorer.show_policy to false if the rubric says all that matters. Otherwise name a "
            "copy of the instructions:\nscorer:\n  policy_file: policy.md",
        )


def _has_policy(arms: Arms, result: Pair) -> bool:
    case = result.case
    given = case.system_prompt or arms.original.settings(case).system_prompt or case.trace.expected
    return bool(given or instructions_of(result.control[0]))


def _swaps_model_unseen(arms: Arms, results: Sequence[Pair]) -> bool:
    """Another model may break any rule. Only the agent's requests could show that it has none."""
    if not ("model" in arms.edits.keys or _may_swap_model_in_code(arms, results)):
        return False
    if any(replay.requests for replay in replays_of(results, "control")):
        return any(_have_rules([result for result in results if not _has_policy(arms, result)], "control"))
    have_rules = list(_have_rules(results, "candidate"))
    return not have_rules or any(have_rules)


def _have_rules(results: Sequence[Pair], arm: Arm) -> Iterator[bool]:
    """For each request of that arm. Any word that an agent adds to the user's messages may be a rule."""
    for result in results:
        for replay in replays_of([result], arm):
            said = [turn.user_message for turn in replay.output.turns] if replay.output else []
            users = _words(user_text(result.case.messages), result.case.asked, *said)
            for request in replay.requests:
                yield bool(request.instructions or _words(*request.earlier, request.prompt) - users)


def _words(*texts: str) -> set[str]:
    return set(_WORD.findall(" ".join(texts).lower()))


def _may_swap_model_in_code(arms: Arms, results: Sequence[Pair]) -> bool:
    """Where no requests show the models, any name that leaves the code may be one."""
    if _leaves_code(arms, _MODEL):  # Other calls may use both models, or this one may bypass the relay.
        return True
    before, after = (_models_asked(results, arm) for arm in ("control", "candidate"))
    return before != after if before and after else _leaves_code(arms, _NAME) or _sets_model_anew(arms)


def _sets_model_anew(arms: Arms) -> bool:
    """No name need leave the code: a new setting overrides a default, and two models may trade places."""
    hunks = arms.choice.edits.hunks if arms.choice.edits else ()
    before, after = (
        sorted(" ".join(setting.split()) for text in texts for setting in _MODEL_SETTING.findall(text))
        for texts in ([hunk.old for hunk in hunks], [hunk.new for hunk in hunks])
    )
    return before != after


def _models_asked(results: Sequence[Pair], arm: Arm) -> set[str]:
    requests = (request for replay in replays_of(results, arm) for request in replay.requests)
    return {str(request.settings.get("model")) for request in requests}


def _leaves_code(arms: Arms, name: re.Pattern[str]) -> bool:
    """Whether one is gone, or another has its place. A line that only moved does not count."""
    hunks = arms.choice.edits.hunks if arms.choice.edits else ()
    names = [(set(name.findall(hunk.old)), set(name.findall(hunk.new))) for hunk in hunks]
    kept = set().union(*(new for _, new in names))
    return any(old - (new or kept) for old, new in names)


def _may_edit_instructions(arms: Arms) -> bool:
    """Where no request shows them, any sentence that leaves the code may be one."""
    hunks = arms.choice.edits.hunks if arms.choice.edits else ()
    removed = (line for hunk in hunks for line in set(hunk.old.splitlines()) - set(hunk.new.splitlines()))
    return "system_prompt" in arms.edits.keys or any(map(_SENTENCE.match, removed))
