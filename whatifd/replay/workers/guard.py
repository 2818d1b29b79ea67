"""Stopping a replay before it connects to anything but a model. It guards against accidents only."""

import os
import re
import socket
import sys
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import Any, NoReturn

from whatifd.replay.workers.places import (
    PROXY_VARIABLES,
    Place,
    host_of,
    paths_of,
    place_of,
    text_of,
    written,
)
from whatifd.replay.workers.startup.sitecustomize import stop_run

_MODEL_HOSTS = """
    api.anthropic.com api.openai.com *.api.openai.com *.openai.azure.com *.services.ai.azure.com
    *.models.ai.azure.com generativelanguage.googleapis.com aiplatform.googleapis.com
    *-aiplatform.googleapis.com oauth2.googleapis.com bedrock-runtime.*.amazonaws.com api.mistral.ai
    api.cohere.com api.cohere.ai api.groq.com api.together.xyz api.together.ai api.fireworks.ai
    api.deepseek.com api.x.ai api.perplexity.ai api.cerebras.ai api.voyageai.com openrouter.ai
    router.huggingface.co openaipublic.blob.core.windows.net
"""
_PROVIDERS = """
    ANTHROPIC ANTHROPIC_BEDROCK ANTHROPIC_VERTEX ANTHROPIC_FOUNDRY OPENAI AZURE_OPENAI AZURE_AI GEMINI
    GOOGLE_GEMINI GOOGLE_VERTEX MISTRAL COHERE CO GROQ TOGETHER FIREWORKS DEEPSEEK XAI CEREBRAS OPENROUTER
    OLLAMA VLLM LITELLM LITELLM_PROXY INSPECT_EVAL_MODEL
"""
_MODEL_VARIABLE = re.compile(
    f"({'|'.join(_PROVIDERS.split())})_(BASE_URL|API_BASE|API_URL|ENDPOINT|HOST)"
    "|AZURE_API_BASE|AWS_ENDPOINT_URL_BEDROCK_RUNTIME"
)
_PROXY_REQUEST = re.compile(rb"(?:CONNECT (\S+)|[A-Z]+ (https?://[^\s/]+)\S*) HTTP/1\.[01]\r\n")
_MULTIPROCESSING = "*/pymp-*"
_CONNECTING = frozenset(("socket.connect", "socket.sendto", "socket.sendmsg"))


reached: set[Place] = set()
"""Where this process has connected over the network."""


def install(allowed: list[str]) -> None:
    """Guard every Python socket of this process. `allowed` holds URLs, hosts, host:port pairs and paths."""
    guard = _Guard(allowed)
    sys.addaudithook(guard.audit)
    socket.getaddrinfo = guard.resolving(socket.getaddrinfo)
    for name in ("send", "sendall"):
        setattr(socket.socket, name, guard.sending(getattr(socket.socket, name)))


class _Guard:
    def __init__(self, allowed: list[str]) -> None:
        self._paths = [_MULTIPROCESSING, *paths_of(allowed)]
        self._places = [(host, 443) for host in _MODEL_HOSTS.split()] + [
            *filter(None, map(place_of, allowed))
        ]
        self._passed: set[Place] = set()

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _CONNECTING or (address := arguments[1]) is None:
            return
        if arguments[0].family in (socket.AF_INET, socket.AF_INET6):
            self._check(address[0], address[1])
            reached.add((text_of(address[0]), address[1]))
        elif arguments[0].family == socket.AF_UNIX:
            path = os.fsdecode(address)
            if not any(fnmatchcase(path, pattern) for pattern in self._paths):
                _refuse(path)

    def resolving(self, getaddrinfo: Callable[..., Any]) -> Callable[..., Any]:
        """A name is checked before it is resolved, and then its addresses pass too."""

        def resolve(host: Any, port: Any, *arguments: Any, **options: Any) -> Any:
            flags = options.get("flags", arguments[3] if len(arguments) > 3 else 0)
            number = int(port) if port and port != "0" and text_of(port).isdigit() else None
            if host and number and not flags & socket.AI_PASSIVE:
                self._check(host, number)
            found = getaddrinfo(host, port, *arguments, **options)
            ports = [p for pattern, p in self._reachable() if fnmatchcase(host_of(host or ""), pattern)]
            self._passed |= {(host_of(entry[4][0]), p) for entry in found for p in ports}
            return found

        return resolve

    def sending(self, send: Callable[..., Any]) -> Callable[..., Any]:
        """A request to an HTTP proxy is checked for where it leads."""

        def checked(connection: socket.socket, data: Any, *flags: int) -> Any:
            if request := _PROXY_REQUEST.match(bytes(memoryview(data)[:16384])):
                place = place_of((request[1] or request[2]).decode("latin-1"))
                self._check(*place or ("an unreadable address", None))
            return send(connection, data, *flags)

        return checked

    def _check(self, host: Any, port: int | None) -> None:
        name = host_of(host)
        if (name, port) in self._passed or (name, None) in self._passed:
            return
        if not any(fnmatchcase(name, pattern) and p in (None, port) for pattern, p in self._reachable()):
            _refuse(written(host, port))
        self._passed.add((name, port))

    def _reachable(self) -> Iterator[Place]:
        """Read afresh each time, since an agent may load its own .env file."""
        yield from self._places
        for name, value in os.environ.items():
            # Only a plain HTTP proxy lets us see where a request goes.
            is_proxy = name.lower() in PROXY_VARIABLES and value.rpartition("://")[0] in ("", "http")
            if (is_proxy or _MODEL_VARIABLE.fullmatch(name)) and (place := place_of(value)):
                yield place


def _refuse(place: str) -> NoReturn:
    stop_run(
        "connection_refused",
        f"The runner tried to connect to {place}, and was stopped before it sent anything.",
        f"If a tool does this, mark it @whatifd.replayable. If replays may reach it, add {place!r} to "
        "target.allow_hosts.",
    )
