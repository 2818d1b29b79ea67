"""A change that repeats a tool call, which costs nothing in a replay and may do harm in production."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from math import sqrt
from statistics import fmean

from whatifd.config import Config
from whatifd.config.target import is_repeatable
from whatifd.experiment.results import Attempt, Pair
from whatifd.verdict.records import Finding

_STANDARD_ERRORS = 1.645  # One-sided, at 95%.


def repeated_call_findings(config: Config, results: Sequence[Pair]) -> Iterator[Finding]:
    """Blocks where the candidate repeats a tool that may have an effect, clearly more than the control."""
    pairs = [(_repeats(result.seen("control")), _repeats(result.seen("candidate"))) for result in results]
    tools = Counter(tool for _, candidate in pairs for tool in candidate)
    risky = [tool for tool, _ in tools.most_common() if not is_repeatable(tool, config.target.tools)]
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
