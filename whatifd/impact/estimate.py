"""What replaying the affected traces would take."""

import json
from collections import defaultdict
from itertools import accumulate

from whatifd.base.usage import Usage
from whatifd.config.scorer import ScorerConfig
from whatifd.impact.manifest_diff import ManifestDiff
from whatifd.impact.records import BehavioralCheck
from whatifd.models.budget import TYPICAL_OUTPUT_TOKENS
from whatifd.models.prices import Prices
from whatifd.models.wire import CHARACTERS_PER_TOKEN
from whatifd.traces.messages import text_of, turn_bounds
from whatifd.traces.trace import Message, Trace

_JUDGE_PROMPT_TOKENS = 400


class ReplayEstimate:
    """Adds up calls and tokens from the recordings' lengths. It loads no model SDK."""

    def __init__(self, diff: ManifestDiff, scorer: ScorerConfig, prices: Prices, *, repeats: int) -> None:
        self._old_model, self._new_model = diff.earlier.model, diff.candidate.model
        self._judge, self._prices, self._repeats = scorer.judge_model, prices, repeats
        self._tool_chars = len(json.dumps(diff.candidate.tool_definitions))
        self._judged = sum(not (m.check or m.score_fn) for m in scorer.all_metrics)
        self._traces = 0
        self._use: defaultdict[str | None, list[float]] = defaultdict(lambda: [0, 0, 0])

    def add(self, trace: Trace, turns: list[int]) -> None:
        """Count one turn, as the mean of those that could be picked."""
        if trace.why_unreplayable:
            return
        messages, bounds = trace.conversation, turn_bounds(trace)
        spans = [bounds[turn] for turn in turns] or bounds
        before = [0, *accumulate(map(_chars, messages))]
        steps = [
            i for start, end in spans for i in range(start, end) if messages[i].get("role") == "assistant"
        ]
        share = self._repeats / len(spans)
        sent = sum(before[i] + self._tool_chars for i in steps) / CHARACTERS_PER_TOKEN
        written = sum(before[i + 1] - before[i] for i in steps) / CHARACTERS_PER_TOKEN
        old = self._old_model or trace.model
        for model in (old or self._new_model, self._new_model or old):
            self._count(model, share, max(len(steps), len(spans)), sent, written)
        read = sum(before[end] / CHARACTERS_PER_TOKEN + _JUDGE_PROMPT_TOKENS for _, end in spans)
        grades = self._judged * (2 * share + 1 / len(spans))  # Both arms, and the recording once.
        self._count(self._judge, grades, len(spans), read, TYPICAL_OUTPUT_TOKENS * len(spans))
        self._traces += 1

    def _count(self, model: str | None, weight: float, calls: int, sent: float, written: float) -> None:
        use = self._use[model]
        for position, amount in enumerate((calls, sent, written)):
            use[position] += weight * amount

    def check(self, traces_read: int) -> BehavioralCheck:
        costs = [self._cost(model, *use) for model, use in self._use.items() if use[0]]
        return BehavioralCheck(
            mode="mock",
            traces=self._traces,
            share_of_traffic=round(self._traces / traces_read, 6),
            model_calls=round(sum(use[0] for use in self._use.values())),
            cost_usd=None if None in costs else round(sum(filter(None, costs)), 4),
        )

    def _cost(self, model: str | None, calls: float, sent: float, written: float) -> float | None:
        # Prices rise with a call's length, so this prices the mean call and not the total.
        mean = Usage(input_tokens=round(sent / calls), output_tokens=round(written / calls))
        one = self._prices.cost_usd(model, mean) if model else None
        return None if one is None else one * calls


def _chars(message: Message) -> int:
    text = content if isinstance(content := message.get("content"), str) else text_of(message)
    calls = message.get("tool_calls")
    return len(text) + (sum(len(str(call["function"].get("arguments"))) for call in calls) if calls else 0)
