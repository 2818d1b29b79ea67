"""What `target.allow_hosts` allows, where only an address can be seen and not the name behind it."""

import os
import socket
from collections.abc import Collection, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase

from whatifd.replay.workers.fence.peers import ABSTRACT, Host, Peer
from whatifd.replay.workers.places import PROXY_VARIABLES, Place, host_of, paths_of, place_of

_DNS_PORT = 53
# Names, users, logs, certificates and the desktop, which libraries ask for unbidden.
_SYSTEM_SOCKETS = """
    /dev/log /var/run/nscd/* /run/nscd/* /run/nslcd/* /var/lib/sss/pipes/* /run/samba/winbindd/*
    /run/systemd/* /run/user/*/systemd/* /run/dbus/* /var/run/dbus/* /run/user/*/bus @/tmp/dbus-*
    /run/avahi-daemon/*
    /run/user/*/p11-kit/* /var/lib/gssproxy/* /run/.heim_org.h5l.kcm-socket /tmp/.X11-unix/* @/tmp/.X11-unix/*
"""


class Allowed:
    def __init__(self, entries: Collection[str], *, models: Iterable[str]) -> None:
        abstract = [entry for entry in entries if entry.startswith(ABSTRACT)]
        self._sockets = [*_SYSTEM_SOCKETS.split(), *abstract, *map(os.path.realpath, paths_of(entries))]
        self._places, self._models = (
            _places(entry for entry in entries if entry not in abstract),
            _places(models),
        )
        self._proxies = _places(url for name, url in os.environ.items() if name.lower() in PROXY_VARIABLES)
        self._resolved: set[tuple[str, str]] = set()
        self._passed: set[Host] = set()

    def has(self, peer: Peer) -> bool:
        if isinstance(peer, str):
            return any(fnmatchcase(peer, pattern) for pattern in self._sockets)
        if peer not in self._passed and self._has_host(peer):  # To find out may take a lookup of each name.
            self._passed.add(peer)
        return peer in self._passed

    def is_model(self, peer: Peer) -> bool:
        return self._is_among(self._models, peer)

    def is_proxy(self, peer: Peer) -> bool:
        return self._is_among(self._proxies, peer)

    def _has_host(self, peer: Host) -> bool:
        """A pattern of names allows every host on its port but the model."""
        if peer.port == _DNS_PORT or self._is_among(self._places, peer):
            return True
        host, names = (
            host_of(peer.address),
            [name for name, port in self._places if port in (None, peer.port)],
        )
        may_be_meant = any(
            fnmatchcase(host, name) or _is_pattern_of_names(name) or self._resolves_to(name, host)
            for name in names
        )
        return may_be_meant and not self.is_model(peer)

    def _is_among(self, places: Iterable[Place], peer: Peer) -> bool:
        """Those that name one host and one port."""
        if isinstance(peer, str):
            return False
        host = host_of(peer.address)
        names = (name for name, port in places if port == peer.port and "*" not in name)
        return any(name == host or self._resolves_to(name, host) for name in names)

    def _resolves_to(self, name: str, host: str) -> bool:
        if (name, host) not in self._resolved and "*" not in name:
            with suppress(OSError, UnicodeError):
                self._resolved.update((name, host_of(each[4][0])) for each in socket.getaddrinfo(name, None))
        return (name, host) in self._resolved


def _places(texts: Iterable[str]) -> list[Place]:
    return list(filter(None, map(place_of, texts)))


def _is_pattern_of_names(pattern: str) -> bool:
    """As opposed to one of addresses, such as 10.0.*."""
    return "*" in pattern and ":" not in pattern and any(map(str.isalpha, pattern))
