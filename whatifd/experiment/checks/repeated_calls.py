"""A change that repeats a tool call, which costs nothing in a replay and may do harm in production."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from math import sqrt
from statistics import fmean

from whatifd.config import Config
from whatifd.config.target import settings_of
from whatifd.experiment.results import Attempt, Pair
from whatifd.verdict.records import Finding

_READS = {
    *("get", "list", "read", "find", "search", "lookup", "look", "fetch", "query", "retrieve", "check"),
    *("describe", "show", "view", "count", "calculate", "calculator", "think", "grep"),
}
_STANDARD_ERRORS = 1.645  # One-sided, at 95%.


def repeated_call_findings(config: Config, results: Sequence[Pair]) -> Iterator[Finding]:
    """Blocks where the candidate repeats a tool that may have an effect, clearly more than the control."""
    pairs = [(_repeats(result.seen("control")), _repeats(result.seen("candidate"))) for result in results]
    tools = Counter(tool for _, candidate in pairs for tool in candidate)
    risky = [tool for tool, _ in tools.most_common() if not is_repeatable(config, tool)]
    for tool in risky:
        excess = [candidate.get(tool, 0) - control.get(tool, 0) for control, candidate in pairs]
        more, fewer = sum(each > 0 for each in excess), sum(each < 0 for each in excess)
        # One such call is enough where the control never makes any.
        is_new = not any(tool in control for control, _ in pairs)
        if is_new or more - fewer > _STANDARD_ERRORS * sqrt(more + fewer):
            yield Finding(
                code="tool_calls_repeated",
                severity="blocks_ship",
                message=f"In {more:,} of {len(results):,} cases the change repeats a call to {tool} more "
                "often than the recording and the control. The replay gave the same result again, but in "
                "production each call runs.",
                fix="Mend the change. If a second call does no harm, say so.\ntarget:\n  tools:\n    "
                f"{json.dumps(tool)}: {{repeatable: true}}",
            )


def _repeats(attempts: Sequence[Attempt]) -> dict[str, float]:
    """For each tool, the mean number of calls beyond the recorded ones."""
    uses = [attempt.replay.tool_use for attempt in attempts if attempt.replay]
    tools = {tool for use in uses for tool, counts in use.items() if "repeated" in counts}
    return {tool: fmean(use.get(tool, {}).get("repeated", 0) for use in uses) for tool in tools}


def is_repeatable(config: Config, tool: str) -> bool:
    if (settings := settings_of(tool, config.target.tools)).repeatable is not None:
        return settings.repeatable
    name = re.split(r"__|[./:]", tool)[-1]  # Without its server's or its module's name.
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    # "get_order" and "web_search" only read. "update_status", "get_or_create" and "check_out" may not.
    says_read = bool(words) and (words[0] in _READS or words[-1] in ("search", "lookup"))
    says_read &= words[:2] not in (["check", "in"], ["check", "out"])
    return says_read and not {"and", "or"} & set(words)
