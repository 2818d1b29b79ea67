"""The case for a conversation's next turn, on the agent's own history."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from whatifd.contract import ToolSpan, Turn
from whatifd.replay.case import Case
from whatifd.replay.cases import recorded_request
from whatifd.replay.transcript import asked_in, same_words, text_asked
from whatifd.traces.arguments import canonical
from whatifd.traces.messages import SYSTEM_ROLES, as_text, turn_bounds
from whatifd.traces.trace import Message


def same_calls(turn: Turn, recorded: Case) -> bool:
    def plain(calls: Sequence[ToolSpan]) -> list[object]:
        return [(c.name, canonical(c.args), c.output and canonical(as_text(c.output))) for c in calls]

    return plain(turn.tool_spans) == plain(recorded.recorded_calls)


def own_turn(recorded: Sequence[Case], number: int, last: Case, done: Turn, message: str) -> Case:
    """Turn `number`, in which the user says `message`, after the agent did `done` in `last`.

    It has the prompt, settings and tools of the recorded turn with that message, or else of the nearest.
    """
    nearest = sorted(recorded, key=lambda turn: abs(turn.turn - number))
    like = next((turn for turn in nearest if same_words(text_asked(turn), message)), None)
    asked = asked_in(like) if like else [{"role": "user", "content": message}]
    # A call with no result was only the agent's way to give its answer.
    ran = [span for span in done.tool_spans if span.output is not None or not done.text]
    history = [*last.messages, *replace(done, tool_spans=ran).replies(first_id=len(last.messages))]
    return _with_messages(
        like or nearest[0], history, asked, message=like.input.user_message if like else message
    )


def _with_messages(model: Case, history: list[Message], asked: list[Message], *, message: str) -> Case:
    trace, request = model.trace, recorded_request(model)
    opening = list(takewhile(_is_system, request))
    before = [*opening, *history, *filter(_is_system, request[len(opening) :])]
    # What was recorded next tells a runner how such a turn ends: in words, or with a forced call.
    reply = trace.conversation[len(request) : turn_bounds(trace)[model.turn][1]]
    own = replace(
        trace,
        messages=[*before, *asked, *reply],
        history_length=len(before),
        model_requests=[replace(each, items=[], system="") for each in trace.model_requests],
        later_calls=[],
    )
    given = replace(model.input, user_message=message, history=[*history, *asked[:-1]])
    return replace(model, trace=own, turn=0, input=given, messages=[*history, *asked])


def _is_system(message: Message) -> bool:
    return message.get("role") in SYSTEM_ROLES
