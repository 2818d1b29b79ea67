"""LiteLLM's proxy in front of llama.cpp, both on loopback."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from urllib.request import urlopen

import pytest
import yaml

KEY = "sk-gateway-0123456789abcdef"
OFFLINE = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_TELEMETRY": "False", "DO_NOT_TRACK": "1"}


@contextmanager
def serving(command, health, log):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, argv = f"http://127.0.0.1:{port}", [*command, "--host", "127.0.0.1", "--port", str(port)]
    with (
        log.open("wb") as out,
        subprocess.Popen(argv, env=os.environ | OFFLINE, cwd=log.parent, stdout=out, stderr=out) as server,
    ):
        try:
            while server.poll() is None:
                with suppress(OSError), urlopen(url + health, timeout=30):
                    break
                time.sleep(0.5)
            assert server.poll() is None, log.read_text(encoding="utf-8")
            yield url
        finally:
            server.kill()


@pytest.fixture(scope="session")
def litellm(tmp_path_factory):
    """The proxy's base URL. It knows the model only by two aliases."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run this with nox -s gateway."
    folder = tmp_path_factory.mktemp("gateway")
    llama = ["llama-server", "-m", os.environ["GATEWAY_MODEL"], "-t", "1", "-np", "1", "-c", "2048"]
    with serving(llama, "/health", folder / "llama.log") as model:
        served = {"model": "openai/smollm2", "api_base": f"{model}/v1", "api_key": "none", "temperature": 0}
        config = {
            "model_list": [{"model_name": n, "litellm_params": served} for n in ("geo-prod", "azure/judge")],
            "general_settings": {"master_key": KEY},
            # At temperature 0 a repeated request has the same reply, and the model is slow.
            "litellm_settings": {
                "telemetry": False,
                "cache": True,
                "cache_params": {"type": "local", "ttl": 3600},
            },
        }
        (folder / "litellm.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")
        proxy = [os.environ["GATEWAY_LITELLM"], "--config", "litellm.yaml"]
        with serving(proxy, "/health/liveliness", folder / "litellm.log") as url:
            yield f"{url}/v1"


@pytest.fixture
def gateway(litellm, monkeypatch):
    """The environment of a user behind that proxy."""
    monkeypatch.setenv("OPENAI_BASE_URL", litellm)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    return litellm
