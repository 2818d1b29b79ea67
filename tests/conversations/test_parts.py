"""Joining sessions, ordering tool results, and reading the simulated user."""

from datetime import UTC, datetime
from itertools import permutations

import pytest

from tests.conversations import shop
from tests.conversations.shop import END, GOODBYE, PROMPT
from whatifd.config.target import ToolConfig
from whatifd.contract import ToolSpan
from whatifd.replay.case import SoFar
from whatifd.replay.cases import cases_of
from whatifd.replay.ordered_tools import OrderedTools
from whatifd.traces.sessions import conversations_of
from whatifd.traces.trace import Trace

SYSTEM = {"role": "system", "content": PROMPT}
TURNS = [shop.turn(asked, f"answer {n}") for n, asked in enumerate(["Hi", "Yes", "Yes", "No"])]
WHOLE = [SYSTEM, *(message for turn in TURNS for message in turn)]


def part(number, *, kept=0, is_marked=True, is_timed=True, **fields):
    """The trace of one turn, with so many earlier turns as its history."""
    history = [message for turn in TURNS[max(number - kept, 0) : number] for message in turn]
    return Trace(
        trace_id=f"p{number}",
        session_id="s",
        timestamp=datetime(2025, 1, 1, 0, number, tzinfo=UTC) if is_timed else None,
        history_length=1 + len(history) if is_marked and history else 0,
        **{"messages": [SYSTEM, *history, *TURNS[number]]} | fields,
    )


@pytest.mark.parametrize("kept", [0, 1, 2, 9])
@pytest.mark.parametrize("is_marked", [True, False])
def test_a_session_in_any_order_has_each_turn_once(kept, is_marked):
    for order in permutations(range(4)):
        (joined,) = conversations_of([part(n, kept=kept, is_marked=is_marked) for n in order])
        assert (joined.trace_id, joined.messages, joined.history_length) == ("p0", WHOLE, 0)


@pytest.mark.parametrize("numbers", [[3], [0, 3], [1, 3], [3, 2, 0]])
@pytest.mark.parametrize("is_timed", [True, False])
@pytest.mark.parametrize("is_marked", [True, False])
def test_a_later_traces_history_stands_in_for_those_that_are_missing(numbers, is_timed, is_marked):
    (joined,) = conversations_of([part(n, kept=9, is_timed=is_timed, is_marked=is_marked) for n in numbers])
    assert (joined.messages, joined.history_length) == (WHOLE, 0)


def test_a_question_asked_again_replaces_the_first_try():
    again = part(2, messages=[SYSTEM, *TURNS[0], *shop.turn("Maybe", "Well?")])
    (joined,) = conversations_of([part(0), part(1, kept=9), again])
    assert joined.messages == again.messages


def test_whole_conversations_with_no_time_stay_apart():
    trials = [part(n, is_timed=False, messages=[SYSTEM, *TURNS[0], *TURNS[n]]) for n in (1, 2, 3)]
    assert conversations_of(trials) == trials


def test_each_turn_keeps_its_own_prompt_model_and_metadata():
    other = [{"role": "system", "content": "Billing."}, *TURNS[1]]
    parts = [
        part(0, model="a", metadata={"page": 1}),
        part(1, model="b", metadata={"cart": 2}, messages=other),
    ]
    (case,) = cases_of(*conversations_of(parts), fork="conversation")
    given = [(turn.system_prompt, turn.trace.model, turn.input.metadata) for turn in case.turns]
    assert given == [(PROMPT, "a", {"page": 1}), ("Billing.", "b", {"cart": 2})]
    assert case.turns[1].messages == [*TURNS[0], TURNS[1][0]]


@pytest.mark.parametrize(
    ("text", "count"), [("tag:vip", 1), ("not-tag:vip", 2), (None, 2), ("text:Order", 3), ("name:chat", 3)]
)
def test_a_filter_takes_or_leaves_a_session_whole(experiment, cast, text, count):
    records = [
        shop.recording(number)
        | {
            "trace_id": f"{number}-{n}",
            "session_id": f"s{number}",
            "name": "chat",
            "messages": [SYSTEM, *turn],
        }
        for number in range(3)
        for n, turn in enumerate(shop.turns(number))
    ]
    records[1]["tags"], records[5]["tags"] = ["vip"], ["failure"]
    if text == "name:chat":
        records.append(
            {"trace_id": "x", "session_id": "s0", "name": "title", "input": "Name it", "output": "A"}
        )
    experiment.traces(records)
    report = experiment.run(
        change={"system_prompt": "Be kind."}, selection={"baseline_cohort": {"filter": text}}
    )
    assert [len(row.evidence.candidate.turns) for row in report.traces] == [3] * count


RECORDING = [
    ToolSpan("get_order", {"id": 1}, "open"),
    ToolSpan("cancel", {"id": 1}, "ok"),
    ToolSpan("get_order", {"id": 1}, "cancelled"),
    ToolSpan("get_order", {"id": 2}, "late"),
    ToolSpan("cancel", {"id": 2}, "ok"),
    ToolSpan("cancel", {"id": 3}, "ok"),
    ToolSpan("get_order", {"id": 3}, "gone"),
]


@pytest.mark.parametrize(
    ("calls", "results"),
    [
        ("get_order 1, cancel 1, get_order 1", ["open", "ok", "cancelled"]),
        ("cancel 1, get_order 1", ["ok", "cancelled"]),
        ("get_order 1, get_order 1", ["open", "open"]),
        ("get_order 2, cancel 2, get_order 2", ["late", "ok", None]),
        ("get_order 3", [None]),
        ("refund 1, get_order 1, get_order 2", ["sent", None, "late"]),
    ],
)
def test_a_read_agrees_with_the_writes_of_earlier_turns(calls, results):
    made, served = (), []
    for name, number in map(str.split, calls.split(", ")):
        tools = OrderedTools(SoFar(RECORDING, made), {"refund": ToolConfig(result="sent")}, [])
        served.append(tools.serve(name, {"id": int(number)}).text)
        made = tools.made
    assert served == results


@pytest.mark.parametrize(
    ("replies", "said", "code"),
    [
        ([END], [], None),
        ([f"{GOODBYE} {END}"], [], None),
        ([f"<think>Hm.</think>Order 1. {END}"], ["Order 1."], None),
        (["It is ZFA04Y.", END], [], None),
        (["It is ZFA04Y.", "Card 4242."], [], "simulated_user_failed"),
        (["<think>Hm."], [], "simulated_user_failed"),
    ],
)
def test_what_the_models_reply_means(experiment, cast, replies, said, code):
    experiment.traces([shop.recording(1)])
    replies = iter(replies)
    cast.user = lambda recording, conversation: next(replies, END)
    report = experiment.run()
    assert [turn.user for turn in report.traces[0].evidence.candidate.turns[1:]] == said
    assert [failure.code for failure in report.failures] == ([code] if code else [])
