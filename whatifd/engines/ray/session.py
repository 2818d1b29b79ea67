"""Joining a Ray cluster that the user started."""

import importlib
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from whatifd.errors import ConfigError

_CONNECT_S = 5
_CLIENT_PORT = 10001
_UV_UPLOAD = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"
_READ_ON_IMPORT = {
    _UV_UPLOAD: "0",  # Under uv run, Ray would upload the whole working directory, with its traces.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # A driver takes its node's address, so need not look for one.
    "RAY_NUM_REDIS_GET_RETRIES": "1",  # Ray would keep trying a dead cluster for minutes.
}


@contextmanager
def open_session(address: str | None) -> Iterator[Any]:
    """Gives `ray`, connected. A session that the caller had opened is used as it is, and stays open."""
    if (ray := sys.modules.get("ray")) and ray.is_initialized():
        yield ray
        return
    ray = _import_ray()
    if address is None or address == "auto":
        address = os.environ.get("RAY_ADDRESS") or "auto"
    if address != "auto":
        _check_reachable(address)
    try:
        _connect(ray, address)
        yield ray
    finally:
        ray.shutdown()


@cache
def _import_ray() -> Any:
    if sys.modules.get("ray") and "UV_RUN_RECURSION_DEPTH" in os.environ and _UV_UPLOAD not in os.environ:
        raise ConfigError(
            "Your program imported Ray under uv run, so joining would upload the whole working directory. "
            f"Set {_UV_UPLOAD}=0, or call ray.init yourself."
        )
    added = {name: value for name, value in _READ_ON_IMPORT.items() if name not in os.environ}
    os.environ.update(added)
    try:
        return importlib.import_module("ray")
    except ImportError:
        raise ConfigError(
            "execution.engine: ray needs a package that is not installed. "
            "Run pip install 'ray[client]', or use engine: embedded."
        ) from None
    finally:
        for name in added:
            del os.environ[name]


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
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except Exception as error:
            raise _unreachable(address, " ".join(str(error).split())[:300].rstrip(".")) from None


def _unreachable(address: str, reason: str) -> ConfigError:
    return ConfigError(
        f"Cannot join the Ray cluster at {address}: {reason}. Start one with ray start --head, check it "
        "with ray status, or correct execution.address."
    )
