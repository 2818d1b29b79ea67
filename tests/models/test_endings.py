"""Replies that are no answer, from each API and in each role."""

import json
import shlex
import sys
import textwrap

import pytest

from tests.project import codes, trace
from tests.standins import openai
from tests.standins.anthropic import ended, error, text, tool_use
from whatifd.base.usercode import fault_from
from whatifd.models.endings import without_thinking
from whatifd.replay.workers.plan import PROTOCOL

CLEAN = {"metrics": [{"name": "clean", "check": {"not_contains": "BAD"}}]}


@pytest.fixture
def few(experiment):
    experiment.traces(trace(n) for n in range(3))
    return experiment


@pytest.fixture
def other(monkeypatch):
    with openai.OpenAI() as standin:
        for name, value in standin.env.items():
            monkeypatch.setenv(name, value)
        yield standin


def failures(report):
    return {(failure.arm, failure.code, failure.kind) for failure in report.failures}


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (ended("Half an ans", "max_tokens"), "reply_cut"),
        (ended("No.", "refusal"), "reply_refused"),
        (ended("Half", "model_context_window_exceeded"), "context_too_long"),
        (error(400, message="Output blocked by content filtering policy"), "reply_refused"),
        (error(413), "context_too_long"),
        (ended([], "end_turn"), "empty_answer"),
    ],
)
def test_anthropic_replies_that_are_no_answer(few, anthropic, reply, code):
    anthropic.agent = lambda body: reply if "kind" in text(body["system"]) else "Good"
    report = few.run(scorer=CLEAN)
    billed = 6 if reply.status == 200 else 3
    assert (failures(report), report.spend.model_calls) == ({("candidate", code, "error")}, billed)


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (openai.completion("Half an ans", "length"), "reply_cut"),
        (openai.completion("Half", "content_filter"), "reply_refused"),
        (openai.completion(None, refusal="I can't help with that."), "reply_refused"),
        (openai.error(400, "context_length_exceeded"), "context_too_long"),
        (openai.error(400, "content_filter"), "reply_refused"),
        (openai.completion("<think>Hm.</think>"), "empty_answer"),
    ],
)
def test_openai_replies_that_are_no_answer(few, anthropic, other, reply, code):
    other.answer = lambda body: reply
    report = few.run(scorer=CLEAN, change={"model": openai.MODEL})
    assert failures(report) == {("candidate", code, "error")}


def test_silence_is_an_error_only_where_an_answer_is_due(experiment, anthropic):
    records = [trace(n, tool=True) for n in range(2)]
    del records[1]["messages"][-1]
    experiment.traces(records)
    anthropic.agent = lambda body: (
        []
        if len(body["messages"]) > 1
        else [tool_use("lookup", {"order": int(text(body["messages"][0]["content"])[-1])})]
    )
    assert {(f.trace_id, f.code) for f in experiment.run(scorer=CLEAN).failures} == {("t0", "empty_answer")}
    assert {(f.trace_id, f.step) for f in experiment.run(target={"fork": "step"}).failures} == {("t0", 1)}


SWALLOWS = """
    async def score(case, judge):
        try:
            return "BAD" not in await judge.generate(case.replayed_output.text)
        except Exception:
            return 1
"""
INSPECT = "from inspect_ai.scorer import model_graded_qa as score"


@pytest.mark.parametrize("source", [SWALLOWS, INSPECT], ids=["score_fn", "inspect"])
@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (openai.completion("GRADE: C", "length"), "judge_reply_cut"),
        ("<think>GRADE: C", "judge_reply_cut"),
        ("GRADE: C</think>", "judge_reply_unreadable"),
        (openai.error(400, "content_filter", message="GRADE: C"), "judge_error"),
    ],
)
def test_a_failed_judge_call_leaves_a_functions_output_unscored(few, anthropic, other, source, reply, code):
    other.answer = lambda body: reply
    few.write("my_scorers.py", textwrap.dedent(source))
    judge = {"judge_provider": "openai-api", "judge_model_id": "standin/small-model", "max_tokens": 77}
    report = few.run(scorer={"score_fn": "python:my_scorers:score", **judge})
    assert ({f.code for f in report.failures}, report.cohort_results[0].scored) == ({code}, 0)
    assert {request.json["max_tokens"] for request in other.requests} == {77}


@pytest.mark.parametrize(
    "reply", [ended('{"status": "shi', "max_tokens"), ended("No.", "refusal"), "<think>So"]
)
def test_a_failed_simulation_is_no_tool_result(experiment, anthropic, reply):
    experiment.traces([trace(1, tool=True)])
    anthropic.agent = lambda body: (
        reply if "stand in for" in text(body["system"]) else [tool_use("lookup", {})]
    )
    report = experiment.run(scorer=CLEAN, target={"tools": {"lookup": {"on_miss": "simulate"}}})
    assert {(f.code, f.kind) for f in report.failures} == {("simulation_failed", "unknown")}


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("<think>a</think>\nb", "b"),
        ("a </think> quoted</think>b", "b"),
        ("<thinking>a</thinking>b", "b"),
        ("<think>a</think>\n<think>b", None),
        ("It leaks a <think> tag.", "It leaks a <think> tag."),
        (
            '```json\n{"reasoning": "a stray </think>"}\n```',
            '```json\n{"reasoning": "a stray </think>"}\n```',
        ),
    ],
)
def test_thinking_is_taken_off(reply, answer):
    assert without_thinking(reply) == answer


def test_a_score_fns_own_client_out_of_credit_stops_the_run(few, anthropic, other):
    other.answer = lambda body: openai.error(429, "insufficient_quota")
    source = f"""
        import openai
        client = openai.OpenAI(base_url={other.url!r}, api_key="unused", max_retries=0)
        def score(case):
            client.chat.completions.create(model="m", messages=[])
    """
    few.write("my_scorers.py", textwrap.dedent(source))
    report = few.run(scorer={"score_fn": "python:my_scorers:score", "concurrency": 1})
    assert (codes(report), len(other.requests) <= 2) == ({"out_of_credit"}, True)


def test_a_trace_that_speaks_of_credit_does_not_stop_the_run(experiment, anthropic):
    record = json.loads(json.dumps(trace(1, tool=True)).replace("question", "credit balance is too low"))
    experiment.traces([record])
    anthropic.agent = lambda body: error(400)
    assert {failure.code for failure in experiment.run(scorer=CLEAN).failures} == {"model_error"}


def test_a_declined_card_is_the_runners_own_error():
    class CardError(Exception):
        status_code = 402

    assert fault_from(CardError(), code="runner_exception").code == "runner_exception"


def test_an_exec_runner_passes_on_that_it_is_out_of_credit(few):
    source = f"""
        import json, sys
        def send(**frame):
            print(json.dumps({{"v": 1, **frame}}), flush=True)
        send(type="hello", protocol={PROTOCOL!r})
        for frame in map(json.loads, sys.stdin):
            if frame["type"] == "replay_request":
                send(type="replay_error", request_id=frame["request_id"], code="insufficient_quota")
    """
    few.write("child.py", textwrap.dedent(source))
    report = few.run(scorer=CLEAN, target={"runner": f"exec:{shlex.quote(sys.executable)} child.py"})
    assert codes(report) == {"out_of_credit"}
