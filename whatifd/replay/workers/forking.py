"""Making a forked worker as good as one that imported the runner itself."""

import fcntl
import os
import socket
import stat
import sys
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from whatifd.replay.workers.startup.sitecustomize import is_installed

# With tracing off, nothing waits for these libraries' threads.
_IDLE_THREADS = ("langfuse", "langsmith", "opentelemetry", "posthog", "sentry_sdk", "tqdm")
_GENERATORS = ("random.Random", "numpy.random._generator.Generator", "numpy.random.mtrand.RandomState")
_LATE_IMPORTS = {
    "httpx": ["httpcore", "anyio._backends._asyncio", "encodings.idna"],
    "httpx2": ["httpcore2", "anyio._backends._asyncio", "encodings.idna"],
    "anthropic": ["opentelemetry.propagate"],
    "agents": ["openai.resources.responses.responses"],
    "pydantic_ai.models.openai": ["openai.resources.responses.responses"],
}


class Snapshot:
    """The modules and open files of this process."""

    def __init__(self) -> None:
        self.modules = set(sys.modules)
        self.sockets: set[int] = set()
        self.read_files: set[int] = set()
        for descriptor in [int(entry.name) for entry in Path("/dev/fd").iterdir()]:
            with suppress(OSError):
                mode = os.fstat(descriptor).st_mode
                if stat.S_ISSOCK(mode):
                    self.sockets.add(descriptor)
                elif stat.S_ISREG(mode) and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == 0:
                    self.read_files.add(descriptor)


class Inheritance:
    """What an import left that workers cannot share: threads, connections, file positions, random state."""

    def __init__(self, before: Snapshot) -> None:
        now = Snapshot()
        self._sockets = now.sockets - before.sockets
        own = [name for name in now.modules - before.modules if _is_users(name)]
        unshareable = self._sockets or now.read_files - before.read_files or _has_working_thread()
        # uvloop connects unseen by Python, so its clients need the worker's own URL of the relay.
        unshareable = unshareable or "uvloop" in sys.modules
        self._stale = own if unshareable or any(map(_holds_generator, own)) else []

    def renew(self) -> bool:
        """In a new worker, let go of those things. True if the user's modules must be imported again."""
        for descriptor in self._sockets:
            # A pool that finds its connection closed opens another.
            closed, other_end = socket.socketpair()
            with closed, other_end:
                os.dup2(closed.fileno(), descriptor, inheritable=False)
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()
        for name in self._stale:
            del sys.modules[name]
        return bool(self._stale)


def _is_users(name: str) -> bool:
    attributes = _attributes(name)
    path = attributes.get("__file__") or next(iter(attributes.get("__path__") or ()), None)
    return isinstance(path, str) and not is_installed(path) and not path.endswith(".so")


def _attributes(name: str) -> dict[str, Any]:
    return getattr(sys.modules.get(name), "__dict__", {})


def _holds_generator(name: str) -> bool:
    kinds = {type(value) for value in _attributes(name).values()}
    return any(f"{kind.__module__}.{kind.__name__}" in _GENERATORS for kind in kinds)


def _has_working_thread() -> bool:
    others = [thread for thread in threading.enumerate() if thread is not threading.main_thread()]
    owners = [getattr(getattr(thread, "_target", None) or thread, "__module__", "") for thread in others]
    return any(not str(owner).startswith(_IDLE_THREADS) for owner in owners)


def warm_up() -> None:
    """The model SDKs build their reply types on first use. Done here, no worker has to do it again."""
    with suppress(Exception):  # Another version may differ, and is then only slower.
        if anthropic := sys.modules.get("anthropic"):
            blocks = [{"type": "text", "text": ""}, {"type": "tool_use", "id": "", "name": "", "input": {}}]
            fields = {"type": "message", "role": "assistant", "model": "", "stop_reason": "end_turn"}
            anthropic.types.Message.construct(**fields, content=blocks, usage={"input_tokens": 1})
    with suppress(Exception):
        if openai := sys.modules.get("openai"):
            import_module("openai.resources.chat.chat")
            message = {"tool_calls": [{"type": "function", "function": {}}]}
            openai.types.chat.ChatCompletion.construct(choices=[{"message": message}], usage={})
    # A plain function has a new worker for each replay, which would import these every time.
    for user, modules in _LATE_IMPORTS.items():
        for module in modules if user in sys.modules else ():
            with suppress(Exception):
                import_module(module)
