"""What the report says of a connection that the fence forbids."""

import json
import re
from enum import Enum
from pathlib import Path

from whatifd.replay.workers.fence.allowed import Allowed
from whatifd.replay.workers.fence.peers import Peer
from whatifd.replay.workers.places import written

TOOL = "<tool>"
"""Stands for the tool's name in a reason."""

CONTAINER_CLIENTS = ("docker", "docker-compose", "podman-remote", "nerdctl")
CONTAINER_SOCKET = re.compile(r"/(docker|podman|containerd)[^/]*\.sock$")
_USE_THE_RELAY = (
    "Have its model's client take its address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL, and not from a "
    "base URL in the code."
)


class Moment(Enum):
    """When the fence learnt of a connection. Each has what the agent did, and what came of it."""

    AT_START = "connected as it started to", "A replay could use that connection."
    BEFORE = "tried to connect to", "Nothing was sent."
    PLANNED = "is a client of", "Here its connection cannot be seen, so it was stopped for its name."
    AFTER = (
        "connected to",
        "Here a connection is seen only once it is made, so a request may have been sent. The agent was "
        "stopped sooner than a model takes to reply, and so before it could run a tool for that reply.",
    )


def early_file(rules: Path) -> Path:
    """Holds a cause and a fix, if the program passed the fence before there were any rules."""
    return rules.with_suffix(".early")


def reason(program: str, peer: Peer, allowed: Allowed, *, tool: str, moment: Moment) -> tuple[str, str]:
    """A cause and a fix."""
    (did, outcome), place = moment.value, peer if isinstance(peer, str) else written(*peer)
    allow = f"\ntarget:\n  allow_hosts: [{json.dumps(place, ensure_ascii=False)}]"
    if allowed.is_proxy(peer):
        what = "That is your proxy, which hides where a request goes."
        fix = f"{_USE_THE_RELAY} Allowing the proxy would let every request through, and so let tools run."
    elif allowed.is_model(peer):
        what = "That is its model's address, where the relay cannot answer for its tools."
        fix = f"{_USE_THE_RELAY} Allowing that address would let tools run."
    elif program in CONTAINER_CLIENTS or CONTAINER_SOCKET.search(place):
        what = "That is a container daemon, and nothing keeps a container to the relay."
        fix = (
            "Give the container the relay's address, as in `docker run -i --network host -e OPENAI_BASE_URL "
            "-e ANTHROPIC_BASE_URL`, and have its model's client use that. With Compose, set `network_mode: "
            "host` and list both under `environment`. Only then allow the daemon, since no connection from "
            f"the container is checked.{allow}"
        )
    else:
        what = "That may be its model, or the tool's own request."
        if moment is Moment.AFTER:
            outcome += " If the request was the tool's own, the tool may really have run."
        fix = f"{_USE_THE_RELAY} If that is something else that replays may reach, allow it.{allow}"
    return (
        f"The agent ({program}) {did} {place}, and has a tool that must not run, {tool}. {what} {outcome}",
        fix,
    )
