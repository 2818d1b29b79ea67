"""What a replay would ask of its model, if it is as long as the recording."""

from collections.abc import Sequence

from whatifd.base.usage import Usage
from whatifd.models.budget import TYPICAL_OUTPUT_TOKENS
from whatifd.models.wire import rough_tokens
from whatifd.replay.case import Case
from whatifd.traces.messages import turn_bounds
from whatifd.traces.trace import Message


def recorded_use(case: Case, request: object) -> Usage:
    """`request` is the first that it sends."""
    turn, calls = _recorded_turn(case), recorded_steps(case)
    # Each later call carries, on average, half of the turn's tool results.
    sent = calls * rough_tokens(request) + (calls - 1) * rough_tokens(turn) // 2
    written = rough_tokens(case.recorded.text) + 40 * calls if case.recorded else TYPICAL_OUTPUT_TOKENS
    return Usage(model_calls=calls, input_tokens=sent, output_tokens=written)


def recorded_steps(case: Case) -> int:
    return max(1, sum(m.get("role") == "assistant" for m in _recorded_turn(case))) if case.step is None else 1


def _recorded_turn(case: Case) -> Sequence[Message]:
    start, end = turn_bounds(case.trace)[case.turn]
    return case.trace.conversation[start:end]
