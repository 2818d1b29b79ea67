"""The relay, as the real SDKs meet it."""

import asyncio
import json
import threading

import anthropic
import httpx
import openai
import pytest

from tests.project import LOOKUP, trace
from tests.standins.provider import KEY, Call
from whatifd import Trace
from whatifd.config.target import TargetConfig
from whatifd.models.apis.writing import tools_for
from whatifd.models.wire import WireReply
from whatifd.replay.cases import cases_of
from whatifd.replay.relay.conversation import Conversation
from whatifd.replay.relay.handover import Habits, Handover
from whatifd.replay.relay.server import Relay
from whatifd.replay.runners.lone_driver import LoneDriver
from whatifd.replay.tool_log import ToolLog
from whatifd.replay.workers.addresses import Door, environment_for

HAND_OFF = {
    "type": "function",
    "function": {
        "name": "transfer_to_billing",
        "description": "Handoff to the billing agent to handle the request.",
        "parameters": {"type": "object", "properties": {}},
    },
}
QUESTION = {"role": "user", "content": "question 7"}


@pytest.fixture
def through_relay(provider, monkeypatch):
    """Runs `agent(url)` in a thread, with the URL that leads through a relay to the stand-in."""

    async def run(agent, handler):
        relay, driver, target = Relay(10), LoneDriver(), TargetConfig()
        [case] = cases_of(Trace(**trace(7, tool=True)))
        handover = Handover(case, target, Habits(), driver)
        conversation = Conversation(
            case, target, driver, ToolLog(case, target, driver.simulate), handover, None
        )
        relay.handlers[0] = handler or conversation.answer
        for name, value in environment_for(relay.url, {}).items():
            monkeypatch.setenv(name, value)
        await relay.start()
        try:
            return await asyncio.to_thread(agent, Door().url(provider.url))
        finally:
            await relay.close()
            await driver.client.close()
            await conversation.finish()

    return lambda agent, handler=None: asyncio.run(run(agent, handler))


def on_chat(url, items, tools, stream):
    with openai.OpenAI(base_url=url + "/v1") as client:
        request = {"model": "m", "messages": items, "tools": tools}
        if stream:
            with client.chat.completions.stream(**request) as events:
                message = events.get_final_completion().choices[0].message
        else:
            message = client.chat.completions.create(**request).choices[0].message
    calls = message.tool_calls or []
    results = [{"role": "tool", "tool_call_id": call.id, "content": "handed off"} for call in calls]
    return message.content, [call.function.name for call in calls], [message.to_dict(), *results]


def on_responses(url, items, tools, stream):
    with openai.OpenAI(base_url=url + "/v1") as client:
        request = {"model": "m", "input": items, "tools": tools}
        if stream:
            with client.responses.stream(**request) as events:
                reply = events.get_final_response()
        else:
            reply = client.responses.create(**request)
    calls = [item for item in reply.output if item.type == "function_call"]
    results = [{"type": "function_call_output", "call_id": c.call_id, "output": "handed off"} for c in calls]
    return reply.output_text, [call.name for call in calls], [*(i.to_dict() for i in reply.output), *results]


def on_messages(url, items, tools, stream):
    with anthropic.Anthropic(base_url=url) as client:
        request = {"model": "m", "messages": items, "tools": tools, "max_tokens": 100}
        if stream:
            with client.messages.stream(**request) as events:
                reply = events.get_final_message()
        else:
            reply = client.messages.create(**request)
    calls = [block for block in reply.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "handed off"} for call in calls]
    said = [
        {"role": "assistant", "content": reply.to_dict()["content"]},
        {"role": "user", "content": results},
    ]
    return "".join(b.text for b in reply.content if b.type == "text"), [call.name for call in calls], said


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("api", "ask"), [("openai-chat", on_chat), ("openai-responses", on_responses), ("anthropic", on_messages)]
)
def test_the_agent_sees_only_its_hand_off_and_the_model_sees_every_result(
    through_relay, provider, api, ask, stream
):
    lookup = Call("lookup", {"order": 7})
    replies = {0: lookup, 1: ["One moment.", lookup, Call("transfer_to_billing")]}
    provider.model = lambda asked: (
        replies.get(len(asked.results)) or json.dumps([r.text for r in asked.results])
    )
    tools = tools_for(api, [LOOKUP, HAND_OFF])

    def agent(url):
        text, calls, said = ask(url, [QUESTION], tools, stream)
        assert (text, calls) == ("One moment.", ["transfer_to_billing"])
        return ask(url, [QUESTION, *said], tools, stream)[0]

    assert json.loads(through_relay(agent)) == ['{"status": "shipped-7"}'] * 2 + ["handed off"]
    assert provider.refused == []


def test_a_tool_that_only_sounds_like_a_hand_off_stays_with_the_relay(through_relay, provider):
    provider.model = lambda asked: Call("transfer_to_billing")
    tool = {"type": "function", "function": HAND_OFF["function"] | {"description": "Move money."}}
    with pytest.raises(openai.BadRequestError, match="cannot go on"):
        through_relay(lambda url: on_chat(url, [QUESTION], [tool], stream=False))


def test_a_stream_reaches_the_agent_before_it_ends(through_relay):
    heard = threading.Event()

    async def handler(request, listener):
        await listener(b"data: first\n\n")
        assert await asyncio.to_thread(heard.wait, 60)
        await listener(b"data: last\n\n")
        return WireReply(status=200, text="", is_stream=True)

    def agent(url):
        with httpx.stream("POST", url + "/v1/chat/completions", json={}, timeout=60) as reply:
            return [(line, heard.set())[0] for line in reply.iter_lines() if line]

    assert through_relay(agent, handler) == ["data: first", "data: last"]


def test_a_caller_without_the_runs_secret_is_refused(through_relay, provider):
    def agent(url):
        scheme, _, host, secret, rest = url.split("/", 4)
        assert host.startswith("127.0.0.1:")
        wrong = f"{scheme}//{host}/{secret[::-1]}/{rest}/v1/chat/completions"
        return httpx.post(wrong, json={"model": "m"}, headers={"authorization": f"Bearer {KEY}"}).status_code

    assert (through_relay(agent), provider.requests) == (403, [])
