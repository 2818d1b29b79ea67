"""Naming why a cohort's outcomes are missing, and what would bring them back."""

import json
import re
from collections import Counter
from collections.abc import Callable

from whatifd.verdict.cohort import Cohort
from whatifd.verdict.observed import Failure

_SHOWN = 3
_ONE_TRACE = "Look at one of these traces, mend the cause and run again."
_FIXES = {
    "runner_timeout": "Find what hangs, or raise timeouts.replay_seconds.",
    "step_limit": "Find why the agent loops, or raise target.max_steps.",
    "turn_limit": "Find why the conversation does not end, or raise target.max_turns.",
    "simulated_user_failed": "Check target.user_model and its key, or name a stronger one, and run again.",
    "reply_cut": "The reply ran out of tokens. Raise overrides.max_tokens under change or control.",
    "context_too_long": "Shorten the prompt, or use a model with a larger window.",
    "empty_answer": "Have the runner return the answer's text.",
    "main_call_not_found": "Record the agent's system prompt, or give it as control.system_prompt.",
    "judge_error": "Check scorer.judge_provider, scorer.judge_model_id and their key, then run again.",
    "judge_reply_unreadable": "Use a stronger judge, or a rubric that asks for no reply format of its own.",
    "judge_reply_cut": "The judge ran out of tokens. Raise scorer.max_tokens.",
    "score_not_a_number": "Have the scorer return a number, a bool or an Inspect Score.",
    "score_timeout": "Find what hangs, or raise timeouts.score_seconds.",
    "rate_limited": "Lower the concurrency or set budget.requests_per_minute, then run again.",
    "service_unavailable": "Run again once the service is back.",
    "score_out_of_range": "Set scorer.range to the scale that the scorer really uses.",
    "delta_fn_exception": "Call delta_fn on one of the traces in report.failures to see the whole error.",
    "delta_unknown": "Have delta_fn return a result for these traces, or leave them out of trace_source.",
    "delta_invalid": "Have delta_fn return a change in -1..1, or Scores with values in 0..1.",
}


def with_causes(message: str, cohort: Cohort, matters: Callable[[Failure], bool]) -> tuple[str, str]:
    """The sentence with the commonest causes of gaps added, those that matter first, and the first's fix."""
    ids = {outcome.trace_id for outcome in cohort.outcomes}
    groups: dict[tuple[str, str], list[Failure]] = {}
    for failure in cohort.facts.failures:
        if failure.trace_id in ids:
            groups.setdefault((failure.code, failure.arm), []).append(failure)
    if not groups:
        return message, "Find why these scores are missing, and run again."
    ranked = sorted(groups, key=lambda key: (not matters(groups[key][0]), -len(groups[key]), key))
    causes = ", ".join(_cause(*key, groups[key]) for key in ranked[:_SHOWN])
    code = ranked[0][0]
    summaries = _commonest([f.summary for key in groups if key[0] == code for f in groups[key] if f.summary])
    fix = _mend_misses(summaries) if code == "tool_cache_miss" and summaries else _FIXES.get(code, _ONE_TRACE)
    return f"{message.removesuffix('.')}: {causes}.", fix


def _cause(code: str, arm: str, failures: list[Failure]) -> str:
    summaries = _commonest([failure.summary for failure in failures if failure.summary])[:_SHOWN]
    where = "the recordings" if arm == "recorded" else f"the {arm}"
    return f"{len(failures):,} {code} in {where}" + (f" ({', '.join(summaries)})" if summaries else "")


def _commonest(texts: list[str]) -> list[str]:
    counts = Counter(texts)
    return sorted(counts, key=lambda text: (-counts[text], text))


def _mend_misses(tools: list[str]) -> str:
    advice = (
        "Say what a call with no recorded result gets: simulate, live (if the tool only reads) or a fixed "
        "result. If only an argument such as a timestamp differs, list it in ignore_args."
    )
    # Quoted unless YAML is sure to read the name as that text, which it would not for `null` or `no`.
    keys = [tool if re.fullmatch(r"[a-z]+_\w+|[a-z]{6,}", tool) else json.dumps(tool) for tool in tools[:20]]
    return "\n".join([advice, "target:", "  tools:", *(f"    {key}: {{on_miss: simulate}}" for key in keys)])
