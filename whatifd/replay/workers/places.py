"""The hosts and ports that an agent may reach, as users and programs write them."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

Place = tuple[str, int | None]
"""A host or a pattern of hosts, and a port or any port."""

PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_LOOPBACK = ("127.0.0.1", "::1", "0.0.0.0", "")
_LOGS = ("/dev/log", "/var/run/syslog")


def place_of(text: str) -> Place | None:
    """Of a URL, a host or a host:port pair."""
    text = text.strip()
    if text.count(":") > 1 and not set("[/") & set(text):
        return host_of(text), None
    try:
        url = urlsplit(text if "://" in text else f"//{text}")
        port = url.port or {"http": 80, "https": 443}.get(url.scheme)
    except ValueError:
        return None
    return (host_of(url.hostname), port) if url.hostname else None


def paths_of(allowed: Iterable[str]) -> list[str]:
    """The patterns of the Unix sockets that may be reached."""
    return [*_LOGS, *(entry for entry in allowed if entry.startswith("/"))]


def host_of(host: Any) -> str:
    name = text_of(host).lower().rstrip(".")
    return "localhost" if name in _LOOPBACK else name


def written(host: Any, port: int | None) -> str:
    """As `target.allow_hosts` takes it."""
    name = text_of(host)
    return f"[{name}]:{port}" if ":" in name else f"{name}:{port}"


def text_of(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
