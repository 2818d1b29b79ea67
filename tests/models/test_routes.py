"""Where each name goes, with which key."""

import asyncio

import pytest

from tests.standins.anthropic import KEY as KEY_OF_STANDIN
from tests.standins.anthropic import Anthropic
from tests.standins.openai import OpenAI
from whatifd.base.usage import Usage
from whatifd.config import load_config
from whatifd.config.models import ModelConfig
from whatifd.errors import ConfigError
from whatifd.models.budget import Budget
from whatifd.models.call import Request
from whatifd.models.gateway import Gateway
from whatifd.models.pool import ProcessTransport
from whatifd.models.routes import Routes
from whatifd.models.throttle import Throttle

GATEWAY = {"OPENAI_BASE_URL": "https://gw.test/v1", "OPENAI_API_KEY": "for-openai"}
OPENROUTER = GATEWAY | {"OPENAI_BASE_URL": "https://openrouter.ai/api/v1"}
KEY = {"ANTHROPIC_API_KEY": "for-anthropic"}
PROXY = {"ANTHROPIC_BASE_URL": "https://proxy.test"}
CHAT, MESSAGES = "https://gw.test/v1/chat/completions", "https://api.anthropic.com/v1/messages"
BEDROCK = "us.anthropic.claude-haiku-4-5-20251001-v1:0"


@pytest.fixture
def routes(monkeypatch):
    def make(env, **models):
        monkeypatch.setattr("os.environ", dict(env))
        return Routes({name: ModelConfig(**entry) for name, entry in models.items()})

    return make


@pytest.mark.parametrize("api", [None, "openai-chat", "openai-responses"])
@pytest.mark.parametrize(
    "name",
    [
        *("support-prod", "gpt-5", "azure/gpt-4o", "meta-llama/Llama-3.3-70B", "vertex_ai/gemini-2.5-pro"),
        *("anthropic/claude-sonnet-4.5", "gemini-2.5-pro", "mistral:7b", BEDROCK, f"bedrock/{BEDROCK}"),
    ],
)
def test_a_recorded_name_goes_to_the_gateway_as_it_is(routes, name, api):
    request = routes(GATEWAY | KEY).of(name, api, recorded=name).request({})
    assert request.url == ("https://gw.test/v1/responses" if api == "openai-responses" else CHAT)
    assert (request.body, request.headers) == ({"model": name}, {"authorization": "Bearer for-openai"})


@pytest.mark.parametrize(
    ("env", "model", "api", "recorded", "name", "url"),
    [
        (KEY, "anthropic/claude-x", "openai-chat", "anthropic/claude-x", "claude-x", MESSAGES),
        (GATEWAY | KEY, "claude-x", "openai-chat", "claude-x", "claude-x", MESSAGES),
        (GATEWAY | KEY, "anthropic/claude-x", "anthropic", "anthropic/claude-x", "claude-x", MESSAGES),
        (GATEWAY | KEY, "anthropic/claude-x", "openai-chat", "gpt-5", "claude-x", MESSAGES),
        (GATEWAY | KEY, "anthropic/claude-y", None, "anthropic/claude-x", "anthropic/claude-y", CHAT),
        (GATEWAY | PROXY, "anthropic/c", None, "anthropic/c", "c", "https://proxy.test/v1/messages"),
        (GATEWAY | PROXY, "prod", "anthropic", "prod", "prod", "https://proxy.test/v1/messages"),
        (GATEWAY | PROXY, "gpt-5", "anthropic", "claude-x", "gpt-5", CHAT),
        (GATEWAY | {"AWS_CA_BUNDLE": "ca.pem"}, BEDROCK, None, None, BEDROCK, CHAT),
        (GATEWAY, "claude-x", None, "claude-x", "claude-x", CHAT),
        (GATEWAY, "openai/gpt-5-mini", "openai-chat", "gpt-5", "gpt-5-mini", CHAT),
        (GATEWAY, "openai/gpt-5-mini", "openai-chat", "openai/gpt-5", "openai/gpt-5-mini", CHAT),
        (GATEWAY, "openai/azure/gpt-4o", None, None, "azure/gpt-4o", CHAT),
        (GATEWAY | {"AWS_REGION": "us-east-1"}, BEDROCK, "openai-chat", BEDROCK, BEDROCK, CHAT),
        (OPENROUTER, "openai/o3", None, None, "openai/o3", "https://openrouter.ai/api/v1/chat/completions"),
    ],
)
def test_names_that_could_go_two_ways(routes, env, model, api, recorded, name, url):
    route = routes(env).of(model, api, recorded=recorded)
    assert (route.name, route.url) == (name, url)


@pytest.mark.parametrize(
    ("model", "env"),
    [
        ("ollama/llama3", {}),
        ("openai-api/mine/llama3", {}),
        ("google/gemini-2.5-pro", {"GOOGLE_API_KEY": "k"}),
        (f"bedrock/{BEDROCK}", {"AWS_PROFILE": "prod"}),
        ("openai/azure/gpt-4o", {"AZURE_OPENAI_ENDPOINT": "https://azure.test"}),
    ],
)
def test_a_provider_that_is_set_up_stays_with_inspect(routes, model, env):
    known = routes(GATEWAY | env)
    assert (known.of(model, "openai-chat", recorded="gpt-5").api, known.for_inspect(model)) == (None, None)


def test_an_alias_is_not_sent_to_a_provider(routes):
    assert routes(GATEWAY | KEY | {"OPENAI_BASE_URL": "https://api.openai.com/v1"}).of("prod") is None


@pytest.mark.parametrize(
    ("entry", "headers"),
    [
        ({"base_url": "https://gw.test/other"}, {"authorization": "Bearer for-openai", "x-key": "extra"}),
        ({"base_url": "http://gw.test/v1"}, {}),
        ({"base_url": "https://gw.test:8443/v1"}, {}),
        ({"base_url": "https://other.test/v1", "key_env": "OWN"}, {"authorization": "Bearer own"}),
    ],
)
def test_a_key_goes_only_to_its_host(routes, entry, headers):
    env = GATEWAY | {"OWN": "own", "OPENAI_CUSTOM_HEADERS": "X-Key: extra"}
    assert routes(env, prod=entry).of("prod").request({}).headers == headers


def test_a_login_and_a_query_are_sent_and_not_shown(routes):
    known = routes(GATEWAY | {"OPENAI_BASE_URL": "https://me:hidden@gw.test/v1?token=hidden"})
    assert known.of("prod").url == "https://me:hidden@gw.test/v1/chat/completions?token=hidden"
    assert "hidden" not in f"{known.of('prod')} {known.of('prod')!r} {known.destination('openai/prod')}"


def test_prices(routes):
    entries = {"*": {"base_url": "https://gw.test/v1"}, "prod": {"price": {"input": 2, "output": 10}}}
    known, usage = routes({}, **entries), Usage(input_tokens=1000, output_tokens=100)
    assert known.of("prod").url == CHAT
    assert [known.prices.cost_usd(name, usage) for name in ("prod", "openai/prod")] == [0.003, 0.003]
    listed = ("gpt-4o", "azure/gpt-4o", "openai/azure/gpt-4o")
    assert {known.prices.cost_usd(name, usage) for name in listed} == {0.0035}
    assert all(known.prices.cost_usd(n, usage) for n in ("vertex_ai/gemini-2.5-pro", BEDROCK))
    assert known.prices.cost_usd("another-alias", usage) is None


def test_the_stores_keys_cover_the_endpoint_and_not_the_price(routes):
    entries = [{"base_url": "https://a.test"}, {"base_url": "https://b.test"}]
    entries.append(entries[0] | {"price": {"input": 1, "output": 1}})
    for model in ("", "openai/prod"):
        first, moved, priced = (routes({}, prod=entry).endpoints(model) for entry in entries)
        assert moved != first == priced


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"base_url": "me:hidden@gw.test/v1"}, "not an http or https URL"),
        ({"base_url": "https://gw.test/v1/chat/completions"}, "added for you"),
        ({"key_env": "KEY"}, "needs base_url"),
        ({"base_url": "https://gw.test", "key_env": "sk-hidden"}, "the variable's name"),
    ],
)
def test_a_wrong_entry_is_explained_and_not_quoted(experiment, entry, words):
    with pytest.raises(ConfigError, match=words) as raised:
        load_config(experiment.set(models={"prod": entry}))
    assert "hidden" not in str(raised.value)


def ask_through_inspect(folder, model, models):
    async def ask():
        gateway = Gateway(ProcessTransport(folder), Budget(), Routes(models))
        request = Request(
            model=model, messages=[{"role": "user", "content": "Hi"}], settings={"max_tokens": 9}
        )
        try:
            await gateway.check(model)
            return await gateway.generate(request, throttle=Throttle(1, service="It"), timeout_s=60)
        finally:
            await gateway.transport.close()

    return asyncio.run(ask())


@pytest.mark.parametrize(("standin", "api"), [(OpenAI, "openai-chat"), (Anthropic, "anthropic")])
def test_a_judge_follows_its_entry_and_carries_no_other_key(tmp_path, monkeypatch, standin, api):
    for sdk in ("OPENAI", "ANTHROPIC"):
        for name in ("API_KEY", "AUTH_TOKEN", "ORG_ID"):
            monkeypatch.setenv(f"{sdk}_{name}", "foreign")
        monkeypatch.setenv(f"{sdk}_CUSTOM_HEADERS", "X-Gateway-Key: foreign")
    monkeypatch.setenv("OWN_KEY", KEY_OF_STANDIN)
    with standin() as server, standin() as usual:
        for sdk in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{sdk}_BASE_URL", usual.url)
        entry = ModelConfig(api=api, base_url=server.url, key_env="OWN_KEY")
        ask_through_inspect(tmp_path, "google/azure/judge", {"*": entry})
    (request,) = server.requests
    assert request.json["model"] == "azure/judge"
    assert (KEY_OF_STANDIN in str(request.headers), "foreign" in str(request.headers)) == (True, False)


def test_a_reasoning_judge_makes_no_call_that_is_not_counted(tmp_path, monkeypatch):
    with OpenAI() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "a-key")
        ask_through_inspect(tmp_path, "openai/gpt-5-mini", {})
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("variable", "model"),
    [
        ("OPENAI_API_BASE", "openai/gpt-4o"),
        ("ANTHROPIC_API_BASE", "anthropic/claude-haiku-4-5"),
        ("ANTHROPIC_API_URL", "anthropic/claude-haiku-4-5"),
    ],
)
def test_a_key_stays_with_the_gateway_that_a_frameworks_variable_names(routes, variable, model):
    sdk = variable.partition("_")[0]
    env = {variable: "https://gw.test", f"{sdk}_API_KEY": "for-the-gateway"}
    for route in (routes(env).of(model), routes(env).for_inspect(model)):
        assert (route.base_url, route.key) == ("https://gw.test", "for-the-gateway")
    assert routes(env | {f"{sdk}_BASE_URL": "https://own.test"}).of(model).base_url == "https://own.test"
