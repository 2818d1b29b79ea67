"""The URLs that lead an agent to the relay, and tell it which child is asking and for which endpoint."""

import json
import os
import socket
import sys
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from ipaddress import IPv4Address
from typing import Any
from urllib.parse import urlsplit

from whatifd.replay.workers.startup.barring import RELAY_VARIABLE

VARIABLES = (
    "OPENAI_BASE_URL",
    "OPENAI_API_BASE",
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_API_BASE",
    "ANTHROPIC_API_URL",
    "AZURE_OPENAI_ENDPOINT",
    "AZURE_API_BASE",
    "OPENROUTER_BASE_URL",
    "LITELLM_PROXY_API_BASE",
)
HOST = "127.0.0.1"
TEMPLATE = 0
"""The number of the process that children are forked from."""


class Door:
    """One process's way to the relay.

    Attributes:
        endpoints: Where each variable leads in the end.
    """

    def __init__(self) -> None:
        self._relay, self.endpoints = json.loads(os.environ[RELAY_VARIABLE])
        self.address = HOST, urlsplit(self._relay).port
        self._child = TEMPLATE

    def url(self, endpoint: str) -> str:
        if endpoint.startswith(self._relay):
            rest = endpoint.removeprefix(f"{self._relay}/").partition("/")[2]
            return f"{self._relay}/{self._child}/{rest}"
        return f"{self._relay}/{self._child}/{urlsafe_b64encode(endpoint.encode()).decode().rstrip('=')}"

    def open_as(self, child: int) -> None:
        """Point this process's variables at the relay."""
        self._child = child
        os.environ.update({name: self.url(os.environ[name]) for name in VARIABLES if os.environ.get(name)})
        if any(name.lower() in ("http_proxy", "all_proxy") for name in os.environ):
            exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
            if exempt != "*" and HOST not in exempt.split(","):
                os.environ["no_proxy"] = os.environ["NO_PROXY"] = f"{exempt},{HOST}".lstrip(",")

    def mark_connections(self) -> None:
        """In a forked child, a client that was made on import still has the template's URL.

        Linux gives loopback a whole network, so the child connects from an address of its own.
        """
        relay, own = self.address, (str(IPv4Address(HOST) + self._child), 0)

        def bind(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "socket.connect" and arguments[0].family == socket.AF_INET and arguments[1] == relay:
                with suppress(OSError):  # It is bound already.
                    arguments[0].bind(own)

        sys.addaudithook(bind)


def environment_for(relay: str, endpoints: dict[str, str]) -> dict[str, str]:
    """What a `Door` needs. The relay's URL holds a secret, so it stays off the command line."""
    return {RELAY_VARIABLE: json.dumps([relay, endpoints])}


def child_at(source: str) -> int:
    return int(IPv4Address(source)) - int(IPv4Address(HOST))


def endpoint_of(segment: str) -> str:
    return urlsafe_b64decode(segment + "==").decode()
