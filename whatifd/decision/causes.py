"""Naming why a cohort's outcomes are missing, and what would bring them back."""

import json
import re
from collections import Counter

from whatifd.decision.cohort import Cohort
from whatifd.types.report import Failure

_SHOWN = 3
_ONE_TRACE = "Look at one of these traces with `whatifd show`, mend the cause and run again."
_FIXES = {
    "runner_timeout": "Find what hangs, or raise timeouts.replay_seconds.",
    "score_timeout": "Find what hangs, or raise timeouts.score_seconds.",
    "rate_limited": "Lower the concurrency or set budget.requests_per_minute, then run again.",
    "service_unavailable": "Run again once the service is back.",
    "score_out_of_range": "Set scorer.range to the scale that the scorer really uses.",
    "delta_fn_exception": "Call delta_fn on one of the traces in report.failures to see the whole error.",
    "delta_unknown": "Have delta_fn return a result for these traces, or leave them out of trace_source.",
    "delta_invalid": "Have delta_fn return a change in -1..1, or Scores with values in 0..1.",
}


def gap_causes(cohort: Cohort) -> tuple[str, str]:
    """A sentence on the commonest causes, empty if none is known, and the fix for the first."""
    ids = {outcome.trace_id for outcome in cohort.outcomes}
    failures = [failure for failure in cohort.facts.failures if failure.trace_id in ids]
    by_cause: dict[tuple[str, str], list[Failure]] = {}
    for failure in failures:
        by_cause.setdefault((failure.code, failure.arm), []).append(failure)
    if not by_cause:
        return "", "Find why these scores are missing, and run again."
    ranked = sorted(by_cause.items(), key=lambda item: (-len(item[1]), item[0]))
    causes = "; ".join(_cause(*cause, group) for cause, group in ranked[:_SHOWN])
    code = ranked[0][0][0]
    missed = _commonest([f.summary for f in failures if f.code == "tool_cache_miss" and f.summary])
    fix = _mend_misses(missed) if code == "tool_cache_miss" and missed else _FIXES.get(code, _ONE_TRACE)
    return f" Causes: {causes}.", fix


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
    keys = [tool if re.fullmatch(r"[a-z]+_\w+|[a-z]{6,}", tool) else json.dumps(tool) for tool in tools[:20]]
    return "\n".join([advice, "target:", "  tools:", *(f"    {key}: {{on_miss: simulate}}" for key in keys)])
