"""Requests from a client that kept only the host and port of its base URL, as `urljoin` does.

They lack the secret, the child's number and the endpoint, so those must be found in other ways.
"""

from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from whatifd.replay.workers.addresses import TEMPLATE

Address = tuple[str, int]


def child_connected(
    peer: Address, relay: Address, *, supervisor: int, numbers: Mapping[int, int]
) -> int | None:
    """The child whose process made that connection, or `None` for a stranger. `numbers` are by process id."""
    import psutil

    with suppress(psutil.Error):
        for process in psutil.Process(supervisor).children(recursive=True):
            with suppress(psutil.Error):
                if any((each.laddr, each.raddr) == (peer, relay) for each in process.net_connections("tcp4")):
                    line = (each.pid for each in (process, *process.parents()))
                    return next((numbers[pid] for pid in line if pid in numbers), TEMPLATE)
    return None


def origin_for(path: str, endpoints: Mapping[str, str]) -> str | None:
    """`None` where the variables for that API lead to several hosts, since the key is for one of them."""
    is_anthropics = "/messages" in path
    urls = [urlsplit(url) for name, url in endpoints.items() if name.startswith("ANTHROPIC") == is_anthropics]
    origins = {f"{url.scheme}://{url.netloc}" for url in urls}
    return origins.pop() if len(origins) == 1 else None
