"""Which host an agent's key would go to. No request is made."""

import pytest

from whatifd.errors import ConfigError
from whatifd.replay.relay.bare import origin_for
from whatifd.replay.relay.endpoints import endpoints_of
from whatifd.replay.workers.addresses import VARIABLES

OPENAI, GATEWAY, OTHER = "https://api.openai.com/v1", "https://gateway.test/v1", "https://other.test/v1"
LOADS = "from dotenv import load_dotenv"


def default(url):
    return f"import os\nURL = os.getenv('OPENAI_BASE_URL', {url!r})\n"


@pytest.fixture
def endpoint(tmp_path, monkeypatch):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", "from-the-environment")

    def of(files, command="agent:run"):
        folder = tmp_path / "project"
        for name, text in ({"agent.py": "import openai"} | files).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        return endpoints_of([folder], [folder], command)["OPENAI_BASE_URL"]

    return of


@pytest.mark.parametrize(
    ("files", "url"),
    [
        ({"agent.py": LOADS, ".env": f'\ufeffexport OPENAI_BASE_URL="{GATEWAY}"  # ours\r\n'}, GATEWAY),
        ({".env": f"OPENAI_BASE_URL={OTHER}\nOPENAI_API_KEY=its-own"}, OPENAI),
        ({".env": f"OPENAI_BASE_URL={GATEWAY}\nOPENAI_API_KEY=from-the-environment"}, GATEWAY),
        ({"agent.py": LOADS, ".env": "DEBUG=1", "../.env": f"OPENAI_BASE_URL={OTHER}"}, OPENAI),
        ({"agent.py": LOADS, "../.env": f"OPENAI_BASE_URL={GATEWAY}"}, GATEWAY),
        ({"agent.py": LOADS, ".env": "DEBUG=1", ".env.local": f"OPENAI_BASE_URL={OTHER}"}, OPENAI),
        ({"scripts/bench.py": default(OTHER)}, OPENAI),
        (
            {
                "agent.py": "from app import (\n  llm,\n)",
                "app/llm.py": default(GATEWAY),
                "b.py": default(OTHER),
            },
            GATEWAY,
        ),
        ({"agent.py": "import litellm", ".env": f"OPENAI_API_BASE={GATEWAY}"}, GATEWAY),
        ({"agent.py": LOADS, ".env": f"OPENAI_API_BASE={OTHER}"}, OPENAI),
    ],
)
def test_a_key_goes_only_where_the_agent_would_send_it(endpoint, files, url):
    assert endpoint(files) == url


def test_a_bare_request_goes_only_to_a_host_that_is_in_no_doubt():
    endpoints = {"OPENAI_BASE_URL": GATEWAY, "ANTHROPIC_BASE_URL": OTHER}
    assert origin_for("/v1/messages", endpoints) == "https://other.test"
    assert origin_for("/v1/responses", endpoints) == "https://gateway.test"
    assert origin_for("/v1/responses", endpoints | {"AZURE_API_BASE": OTHER}) is None


def test_defaults_that_disagree_are_not_guessed_between(endpoint):
    with pytest.raises(ConfigError, match="several defaults for OPENAI_BASE_URL"):
        endpoint({"a.py": default(GATEWAY), "b.py": default(OTHER)}, "make serve")
