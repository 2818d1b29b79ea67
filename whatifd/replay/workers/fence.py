"""Keeping a program that cannot be watched from other hosts, if it has a tool that must not run.

Such a program may have a fixed address for its model, and would then run the tools that the model asks for.
"""

import errno
import json
import os
import shutil
import socket
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path

import psutil

from whatifd.replay.workers.addresses import Door
from whatifd.replay.workers.descendants import kill_descendants
from whatifd.replay.workers.exempt import is_exempt
from whatifd.replay.workers.places import PROXY_VARIABLES, Place, host_of, place_of, written
from whatifd.replay.workers.plan import Launch
from whatifd.replay.workers.seccomp import Connect
from whatifd.replay.workers.startup.sitecustomize import BARRED_VARIABLE, leave_reason

TOOL = "<tool>"
"""Stands for the tool's name in a reason."""

_DNS_PORT = 53


def early_file(rules: Path) -> Path:
    """Holds a cause and a fix, if the program passed the fence before there were any rules."""
    return rules.with_suffix(".early")


def is_wanted(launch: Launch) -> bool:
    """A runner that makes lookups may call any model. Behind the fence, no program can gain privileges."""
    if not launch.argv or launch.lookups or "*" in launch.allowed:
        return False
    programs = filter(None, map(shutil.which, " ".join(launch.argv).split()))
    return not any(map(_gains_privileges, map(Path, programs)))


def _gains_privileges(program: Path) -> bool:
    return bool(program.stat().st_mode & 0o4000) or program.resolve().name in ("snap", "podman")


class Fence:
    """Lives in the supervisor. The file of barred tools says whether it is up."""

    def __init__(self, launch: Launch) -> None:
        door = Door()
        self._rules, self._relay = Path(launch.env[BARRED_VARIABLE]), door.address
        self._allowed, self._models = _places(launch.allowed), _places(door.endpoints.values())
        self._proxies = _places(url for name, url in os.environ.items() if name.lower() in PROXY_VARIABLES)
        self._resolved: set[tuple[str, str]] = set()

    def error_for(self, connect: Connect) -> int:
        """0 for a connection that may be made. One that may not also stops the run."""
        try:
            if not (target := connect.tcp_address()) or (str(target[0]), target[1]) == self._relay:
                return 0
            is_early, process = not self._rules.exists(), psutil.Process(connect.pid)
            tool = TOOL if is_early else json.loads(self._rules.read_bytes())["fenced_for"]
            if not tool or is_exempt(process) or self._allows(*target):
                return 0
            program = Path(process.exe()).name
        except (OSError, psutil.Error):  # It has ended, or this system hides its memory.
            return 0
        if _is_local(target[0]):
            if not (owners := _listeners(target[1])):
                return errno.ECONNREFUSED  # The program may be waiting for its own server to start.
            if owners <= {each.pid for each in psutil.Process().children(recursive=True)}:
                return 0
        if is_early:
            # Whether it has tools is not known before the first replay, which could use this connection.
            reason = self._reason(f"As it started, the agent ({program}) connected to", tool, *target)
            (draft := self._rules.with_suffix(".noted")).write_text(json.dumps(reason), encoding="utf-8")
            draft.replace(early_file(self._rules))
            return 0
        cause, fix = self._reason(f"The agent ({program}) tried to connect to", tool, *target)
        leave_reason("relay_bypassed", f"{cause} Nothing was sent.", fix)
        kill_descendants(os.getpid())
        return errno.EACCES

    def _allows(self, address: IPv4Address | IPv6Address, port: int) -> bool:
        """Only the address can be seen, so a pattern of names allows every host on its port but the model."""
        host = host_of(address)
        if port == _DNS_PORT or self._is_among(self._allowed, host, port):
            return True
        names = [name for name, given in self._allowed if given in (None, port)]
        may_be_meant = any(
            fnmatchcase(host, name) or _is_pattern_of_names(name) or self._resolves_to(name, host)
            for name in names
        )
        return may_be_meant and not self._is_among(self._models, host, port)

    def _is_among(self, places: Iterable[Place], host: str, port: int) -> bool:
        """Those that name one host and one port."""
        names = (name for name, given in places if given == port and "*" not in name)
        return any(name == host or self._resolves_to(name, host) for name in names)

    def _resolves_to(self, name: str, host: str) -> bool:
        if (name, host) not in self._resolved and "*" not in name:
            with suppress(OSError, UnicodeError):
                self._resolved.update((name, host_of(each[4][0])) for each in socket.getaddrinfo(name, None))
        return (name, host) in self._resolved

    def _reason(self, did: str, tool: str, address: IPv4Address | IPv6Address, port: int) -> tuple[str, str]:
        host, place = host_of(address), written(address, port)
        if self._is_among(self._proxies, host, port):
            what = "That is your proxy, which hides where a request goes"
            otherwise = "Allowing the proxy would let every request through, and so let tools run."
        elif self._is_among(self._models, host, port):
            what = "That is its model's address, so the tool would really have run"
            otherwise = "Allowing that address would let tools run."
        else:
            what = "If that is its model or that tool, the tool would really have run"
            otherwise = (
                "If that host is something else that replays may reach, allow it by name or address.\n"
                f'target:\n  allow_hosts: ["{place}"]'
            )
        return (
            f"{did} {place}, and has a tool that must not run, {tool}. {what}.",
            "Have its client take its address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL, and not from a "
            f"base URL in the code. {otherwise}",
        )


def _places(texts: Iterable[str]) -> list[Place]:
    return list(filter(None, map(place_of, texts)))


def _is_pattern_of_names(pattern: str) -> bool:
    """As opposed to one of addresses, such as 10.0.*."""
    return "*" in pattern and ":" not in pattern and any(map(str.isalpha, pattern))


def _is_local(address: IPv4Address | IPv6Address) -> bool:
    return address.is_loopback or address.is_unspecified


def _listeners(port: int) -> set[int | None]:
    """Their process ids, with `None` for another user's."""
    listening = (each for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN)
    return {each.pid for each in listening if each.laddr and each.laddr.port == port}
