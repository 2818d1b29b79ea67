"""A call in an API's own words ends as one through Inspect does."""

import asyncio

import pytest

from tests.standins.openai import OpenAI, completion, error
from whatifd.config.models import ModelConfig, Price
from whatifd.errors import RunStoppedError
from whatifd.models.budget import Budget
from whatifd.models.gateway import Gateway
from whatifd.models.pool import ProcessTransport
from whatifd.models.routes import Routes
from whatifd.models.throttle import Throttle


@pytest.fixture
def answer(tmp_path, monkeypatch):
    async def ask(url):
        entry = ModelConfig(base_url=url, key_env="GATEWAY_KEY", price=Price(input=2, output=10))
        gateway = Gateway(ProcessTransport(tmp_path), Budget(max_usd=1), Routes({"prod": entry}))
        request = gateway.routes.of("prod").request({"messages": [{"role": "user", "content": "Hi"}]})
        try:
            gateway.warm("prod")
            await gateway.check("prod")
            return await gateway.answer(request, throttle=Throttle(1, service="It"), timeout_s=30)
        finally:
            await gateway.transport.close()

    def run(reply):
        with OpenAI(lambda body: reply) as server:
            return asyncio.run(ask(server.url))

    monkeypatch.setenv("GATEWAY_KEY", "a-key")
    return run


def test_a_reply_is_whole_and_priced_and_loads_no_client(answer, tmp_path):
    reply = answer(completion("Half \ud83d", reasoning="Hm."))
    assert reply.message == {"role": "assistant", "content": "Half ?"}
    assert reply.body["choices"][0]["message"]["reasoning"] == "Hm."
    assert reply.usage.cost_usd == pytest.approx(70e-6)
    assert not (tmp_path / "models.log").exists()


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (completion("Cut", "length"), "reply_cut"),
        (completion(None, refusal="No."), "reply_refused"),
        (error(400, "content_filter"), "reply_refused"),
        (error(400, "context_length_exceeded"), "context_too_long"),
        (error(400, None, message="prompt is too long: 9 tokens > 8 maximum"), "context_too_long"),
        (error(400, "invalid_value"), "model_error"),
    ],
)
def test_what_is_no_answer_is_the_variants_error(answer, reply, code):
    fault = answer(reply)
    assert (fault.kind, fault.code) == ("error", code)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (error(401, "invalid_api_key"), "Set GATEWAY_KEY"),
        (error(404, "model_not_found"), "does not know the model prod"),
        (error(400, "400", message="Invalid model name passed in model=prod"), "does not know the model"),
        (error(429, "insufficient_quota"), "no credit"),
    ],
)
def test_what_no_request_would_get_past_stops_the_run(answer, reply, words):
    with pytest.raises(RunStoppedError, match=words):
        answer(reply)


@pytest.mark.parametrize("key", ["", "two\nlines"])
def test_a_missing_key_is_found_before_any_call(answer, monkeypatch, key):
    monkeypatch.setenv("GATEWAY_KEY", key)
    with pytest.raises(RunStoppedError, match="Cannot use the model prod: GATEWAY_KEY"):
        answer("Unsent")
