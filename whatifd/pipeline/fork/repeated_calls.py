"""A change that repeats a tool call, which costs nothing in a replay and may do harm in production."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

from whatifd.config import Config
from whatifd.pipeline.fork.results import Attempt, CaseResult
from whatifd.stats import bounds
from whatifd.types.verdict import Finding

_READS = {
    *("get", "list", "read", "find", "search", "lookup", "look", "fetch", "query", "retrieve", "check"),
    *("describe", "show", "view", "count", "calculate", "calculator", "think", "grep"),
}


def repeated_call_findings(config: Config, results: Sequence[CaseResult]) -> Iterator[Finding]:
    """Blocks where the candidate repeats a tool that may have an effect, clearly more than the control."""
    tools = Counter(tool for result in results for tool in _repeats(result.candidate))
    risky = [tool for tool, _ in tools.most_common() if not _is_repeatable(config, tool)]
    for tool in risky:
        excess = [_repeats(r.candidate).get(tool, 0) - _repeats(r.control).get(tool, 0) for r in results]
        more, fewer = sum(each > 0 for each in excess), sum(each < 0 for each in excess)
        signs = [1.0] * more + [-1.0] * fewer
        # One such call is enough where the control never makes any.
        if more and (not any(tool in _repeats(r.control) for r in results) or bounds(signs).ci_lower > 0):
            yield Finding(
                code="tool_calls_repeated",
                severity="blocks_ship",
                message=f"In {more:,} cases the change repeats a call to {tool} more often than the "
                "recording and "
                "the control. The replay gave the same result again, but in production each call runs.",
                fix="Mend the change. If a second call does no harm, say so.\ntarget:\n  tools:\n    "
                f"{json.dumps(tool)}: {{repeatable: true}}",
            )


def _repeats(attempts: Sequence[Attempt]) -> dict[str, float]:
    """For each tool, the mean number of calls beyond the recorded ones."""
    uses = [attempt.replay.tool_use for attempt in attempts if attempt.replay]
    tools = {tool for use in uses for tool, counts in use.items() if "repeated" in counts}
    return {tool: fmean(use.get(tool, {}).get("repeated", 0) for use in uses) for tool in tools}


def _is_repeatable(config: Config, tool: str) -> bool:
    if (settings := config.target.tools.get(tool)) and settings.repeatable is not None:
        return settings.repeatable
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+", tool)]
    # "get_order" and "web_search" only read. "update_status" and "get_or_create" may not.
    says_read = bool(words) and (words[0] in _READS or words[-1] in ("search", "lookup"))
    return says_read and not {"and", "or"} & set(words)
