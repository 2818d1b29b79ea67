"""What the relay and its checks conclude from requests."""

import asyncio
from types import SimpleNamespace

import pytest

from tests.project import PROMPT, trace
from whatifd import Trace
from whatifd.config.target import TargetConfig
from whatifd.contract import ToolSpan
from whatifd.errors import RunStoppedError
from whatifd.experiment.checks.requests import Shown, shown_in_requests
from whatifd.models.apis import APIS
from whatifd.models.wire import WireRequest
from whatifd.replay.case import Replay
from whatifd.replay.cases import cases_of
from whatifd.replay.relay.handover import Habits, Handover
from whatifd.replay.relay.roles import Roles, role_among
from whatifd.replay.relay.seen import seen, with_model
from whatifd.replay.relay.steering import steers
from whatifd.replay.runners.lone_driver import LoneDriver
from whatifd.replay.variant import Edits, Variant

CHAT = APIS["openai-chat"]
[CASE] = cases_of(Trace(**trace(7, tool=True)))
ANSWER = "Your order 7 left our warehouse today and should arrive on Friday."
GUARD, REFUSAL = "Refuse what is unsafe.", "I cannot help with that."


def main_of(roles, replies, recorded, answer=ANSWER, handing_off=()):
    learnt = roles.learn(replies, recorded, answer, handing_off=handing_off)
    return [prompt for prompt in learnt if learnt[prompt]]


def test_a_call_with_no_prompt_is_not_the_main_one_because_none_was_recorded():
    assert main_of(Roles(), {"": "your order 7 left", PROMPT: ANSWER}, "") == [PROMPT]
    assert main_of(Roles(), {GUARD: "safe", "": ANSWER}, "") == [""]


@pytest.mark.parametrize("recorded", [PROMPT, ""])
def test_a_guard_that_gave_one_answer_does_not_stay_the_main_call(recorded):
    roles = Roles()
    main_of(roles, {GUARD: REFUSAL}, recorded, REFUSAL)
    assert main_of(roles, {GUARD: "safe", PROMPT: ANSWER}, recorded) == [PROMPT]
    assert main_of(roles, {GUARD: REFUSAL}, recorded, REFUSAL) == []


def test_a_prompt_whose_reply_a_guard_once_replaced_is_still_the_main_one():
    roles = Roles()
    main_of(roles, {PROMPT: "Rude words", GUARD: REFUSAL}, "", REFUSAL)
    assert main_of(roles, {PROMPT: ANSWER, GUARD: "safe"}, "") == [PROMPT]


def test_an_agent_that_handed_one_case_off_is_the_main_call_where_it_answers():
    roles, triage = Roles(), "Pass it on, or answer it."
    assert main_of(roles, {triage: "", PROMPT: ANSWER}, "", handing_off=[triage]) == [PROMPT]
    assert main_of(roles, {triage: ANSWER}, "", handing_off=[triage]) == [triage]


def test_a_second_attempt_knows_a_prompt_that_has_changed_a_little():
    known = {GUARD: False, f"{PROMPT} It is Monday.": True}
    assert [role_among(p, known) for p in (f"{PROMPT} It is Friday.", GUARD, "Other")] == [True, False, False]


@pytest.mark.parametrize(
    ("result", "is_steering"), [("Hello", True), (None, True), ("Posted to the ticket.", False)]
)
def test_a_final_answer_tool_that_did_something_is_a_real_tool(result, is_steering):
    assert steers("final_answer", {}, [ToolSpan("final_answer", {"answer": "Hello"}, result)]) is is_steering


@pytest.mark.parametrize(
    ("looked_up", "is_proof"), [("refund", True), ("refund_v2", True), ("lookup", False)]
)
def test_a_tool_that_calls_a_wrapped_one_is_not_thereby_looked_up(looked_up, is_proof):
    async def trial():
        handover = Handover(CASE, TargetConfig(), Habits(may_look_up=True), LoneDriver())
        await handover.saw_request({}, offered=["refund", "lookup"], is_main=False)
        await handover.before_handing_over([ToolSpan("lookup", {}, tool_call_id="0")])
        await handover.saw_lookup("lookup")
        await handover.before_handing_over([ToolSpan("refund", {}, tool_call_id="1")])
        await handover.saw_lookup(looked_up)
        try:
            await handover.saw_request({"1": "done"}, offered=[], is_main=False)
        except RunStoppedError:
            return False
        return True

    assert asyncio.run(trial()) is is_proof


def request(prompt=PROMPT, url="http://host/v1/chat/completions", **settings):
    body = {"model": "small", "messages": [{"role": "system", "content": prompt}], **settings}
    return WireRequest(api="openai-chat", url=url, model=body["model"], body=body)


def shown(key, old, new, **edits):
    variants = {"control": Variant("control"), "candidate": Variant("candidate", edits=Edits(**edits))}
    arms = SimpleNamespace(
        edits=Edits(**edits), **{n: SimpleNamespace(variant=v) for n, v in variants.items()}
    )
    old, new = (
        [SimpleNamespace(replay=Replay(requests=[seen(CHAT, r) for r in sent]))] for sent in (old, new)
    )
    return shown_in_requests(arms, [SimpleNamespace(case=CASE, control=old, candidate=new)], key)


@pytest.mark.parametrize(
    ("name", "value", "beside", "sent"),
    [
        ("temperature", 0, {"stream": False}, {"temperature": 0.0}),
        ("temperature", 1, {"top_p": 1}, {"temperature": 1}),
        ("reasoning_effort", "low", {"prompt": "Follow the rules."}, {"reasoning": {"effort": "low"}}),
        ("max_tokens", 50, {}, {"max_completion_tokens": 50}),
    ],
)
def test_a_dropped_setting_does_not_pass_beside_a_new_model(name, value, beside, sent):
    edits, old = {"model": "large", "overrides": {name: value}}, [request(**beside)]
    assert shown(f"overrides.{name}", old, [request(model="large", **beside)], **edits) is Shown.NO
    assert shown(f"overrides.{name}", old, [request(model="large", **beside, **sent)], **edits) is Shown.YES


def test_a_model_that_another_call_uses_already_still_shows():
    others = [request("Route it."), request("Check it.", model="large")]
    assert shown("model", [*others, request()], [*others, request(model="large")], model="large") is Shown.YES
    assert shown("model", [*others, request()], [*others, request()], model="large") is Shown.NO


def test_a_prompt_that_the_control_sends_too_does_not_show():
    first, second, old = (request("Be rude."), request("Be rude."), request())
    for number, each in enumerate((first, second)):
        each.body["messages"].append({"role": "user", "content": f"Check draft {'AB'[number]}."})
    assert shown("system_prompt", [first], [second], system_prompt="Be rude.") is Shown.NO
    assert shown("system_prompt", [old], [second], system_prompt="Be rude.") is Shown.YES


def test_on_azure_the_model_is_the_one_in_the_url():
    url = "http://host/openai/deployments/small/chat/completions?api-version=1"
    old = [request(url=url)]
    assert shown("model", old, [request(url=url, model="large")], model="large") is Shown.NO
    assert shown("model", old, [with_model(request(url=url), "large")], model="large") is Shown.YES


def test_each_custom_tool_is_seen_under_its_own_name():
    tools = [{"type": "custom", "custom": {"name": name}} for name in ("sql", "shell")]
    request = WireRequest(api="openai-chat", url="", model="m", body={"messages": [], "tools": tools})
    assert list(seen(APIS["openai-chat"], request).tools) == ["sql", "shell"]
