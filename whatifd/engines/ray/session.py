"""Joining or starting a Ray cluster, and leaving things as they were."""

import importlib
import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from whatifd.errors import ConfigError

_CONNECT_S = 5
_CLIENT_PORT = 10001
_CONSTANTS = "ray._private.ray_constants"


def import_ray() -> Any:
    try:
        return importlib.import_module("ray")
    except ImportError:
        raise ConfigError(
            "execution.engine: ray needs a package that is not installed. "
            "Run pip install 'ray[client]', or use engine: embedded."
        ) from None


@contextmanager
def open_session(address: str | None) -> Iterator[Any]:
    """Gives `ray`, connected. A session that the caller had opened is used as it is, and stays open."""
    ray = import_ray()
    if ray.is_initialized():
        yield ray
        return
    address = _resolved(ray, address)
    if address != "local":
        _check_reachable(address)
    try:
        _connect(ray, address)
        yield ray
    finally:
        ray.shutdown()


@contextmanager
def on_loopback() -> Iterator[None]:
    """Ray processes that start inside this listen on 127.0.0.1 alone, and contact no other host."""
    with (
        patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        patch(f"{_CONSTANTS}.ENABLE_RAY_CLUSTER", False),
        # Ray has no switch for this process. With the dashboard and usage statistics both off, it
        # would still start, and ask the clouds' metadata addresses where it is.
        patch("ray._private.services.start_api_server", return_value=(None, None)),
    ):
        yield


def head_is_up(ray: Any) -> bool:
    """Without the head, Ray's calls block, and after a minute it ends this process with Don't Ship's code."""
    if ray.util.client.ray.is_connected():  # A Ray Client raises errors instead.
        return True
    head = urlsplit(f"//{ray.get_runtime_context().gcs_address}")
    try:
        socket.create_connection((head.hostname, head.port or 0), 3 * _CONNECT_S).close()
    except OSError:
        return False
    return True


def _resolved(ray: Any, address: str | None) -> str:
    if address not in (None, "auto"):
        return str(address)
    try:
        return ray._private.services.get_ray_address_from_environment(address, None) or "local"
    except ConnectionError:
        raise ConfigError(
            "execution.address: no Ray cluster is running on this machine. Start one with ray start, "
            "give its host:port, or remove the address."
        ) from None


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        host, port = url.hostname, url.port or (url.scheme and _CLIENT_PORT)
    except ValueError:
        host = port = None
    if not (host and port) or address.partition("://")[0] not in (address, "ray"):
        raise ConfigError(
            f"execution.address: {address!r} is not a Ray address. Use host:port, ray://host:port or auto."
        )
    try:
        with socket.create_connection((host, int(port)), _CONNECT_S) as connection:
            if not (url.scheme or os.environ.get("RAY_USE_TLS") or _speaks_grpc(connection)):
                raise _unreachable(address, "something else listens on that port, such as the dashboard")
    except OSError as error:
        raise _unreachable(address, error.strerror or "no answer") from None


def _speaks_grpc(connection: socket.socket) -> bool:
    """An HTTP/2 server answers the preface with a SETTINGS frame (RFC 9113, section 3.4)."""
    connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
    return connection.recv(4, socket.MSG_WAITALL)[3:] == b"\x04"


def _connect(ray: Any, address: str) -> None:
    with ExitStack() as stack:
        stack.enter_context(on_loopback())  # A driver that joins takes the address of its node.
        # Under uv run, Ray would upload the whole working directory, with its traces.
        stack.enter_context(patch(f"{_CONSTANTS}.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
        if address != "local":
            stack.enter_context(patch(f"{_CONSTANTS}.NUM_REDIS_GET_RETRIES", 1))
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        options = {"include_dashboard": False} if address == "local" else {}
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
        except Exception as error:
            raise _unreachable(address, " ".join(str(error).split())[:300].rstrip(".")) from None


def _unreachable(address: str, reason: str) -> ConfigError:
    if address == "local":
        return ConfigError(f"Ray did not start on this machine: {reason}. Use execution.engine: embedded.")
    return ConfigError(
        f"Cannot join the Ray cluster at {address}: {reason}. Check it with ray status, "
        "or correct execution.address."
    )
