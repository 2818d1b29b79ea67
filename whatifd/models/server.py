"""Processes that send model requests for their parent, one for each socket that it hands over.

A line on stdin names the model and the log. Frames are pickles, each after its length.
"""

import asyncio
import gc
import json
import os
import pickle
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from whatifd.errors import RunStoppedError
from whatifd.models.local import LocalTransport

# What the first call would import in each fork. Another version may lack one, and is then only slower.
_LATE_IMPORTS = ("whatifd.models.chat", "httpcore2", "anyio._backends._asyncio", "opentelemetry.propagate")


def write_frame(writer: asyncio.StreamWriter, value: Any) -> None:
    data = pickle.dumps(value)
    writer.write(len(data).to_bytes(8) + data)


async def read_frame(reader: asyncio.StreamReader) -> Any:
    return pickle.loads(await reader.readexactly(int.from_bytes(await reader.readexactly(8))))


def _keep_no_bodies() -> None:
    """Inspect would hash and copy this task's request and reply, for a log that nothing writes."""
    with suppress(Exception):  # Another version may differ, and is then only slower.
        from inspect_ai.log._transcript import Transcript, init_transcript

        init_transcript(Transcript(log_model_api=False))


async def _serve(channel: socket.socket, transport: LocalTransport) -> None:
    reader, writer = await asyncio.open_connection(sock=channel)

    async def answer(number: int, method: str, arguments: tuple[Any, ...]) -> None:
        _keep_no_bodies()
        try:
            result = await getattr(transport, method)(*arguments)
        except RunStoppedError as stop:
            result = stop
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
        write_frame(writer, (number, result))

    async with asyncio.TaskGroup() as calls:
        try:
            while True:
                calls.create_task(answer(*await read_frame(reader)))
        except (asyncio.IncompleteReadError, ConnectionError):
            os._exit(0)  # The parent has gone.


def _load(transport: LocalTransport, model: str) -> None:
    with suppress(RunStoppedError):  # Raised again, to the parent, when the model is asked for.
        transport.load(model)
    import yaml
    from inspect_ai.model import get_model_info

    # Or each fork would parse Inspect's table of models, in the time allowed for its first call.
    vars(yaml)["SafeLoader"] = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # It is ten times as fast.
    get_model_info("openai/gpt-4o")
    for module in _LATE_IMPORTS:
        with suppress(Exception):
            import_module(module)


def import_inspect() -> None:
    """With pydantic's `defer_build`, as the SDKs have it, since a call uses few of Inspect's many types."""
    from pydantic import BaseModel
    from pydantic.version import version_short

    # Before 2.14, pydantic cannot always write out an instance of a type that it has yet to build.
    if tuple(map(int, version_short().split("."))) >= (2, 14):
        BaseModel.model_config["defer_build"] = True
    import_module("inspect_ai.model")


def main(*descriptors: str) -> None:
    gc.disable()  # Imports make many objects and no garbage.
    with suppress(Exception):  # Raised again once there is a log.
        import_inspect()
    if orders := sys.stdin.readline():  # Otherwise the parent has gone.
        model, log = json.loads(orders)
        with suppress(OSError), Path(log).open("ab") as file:  # The store reports a disk that fails.
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        serve(model, descriptors)


def serve(model: str, descriptors: Sequence[str]) -> None:
    _load(transport := LocalTransport(), model)
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    # Forks share what was imported, in both time and memory.
    own = next((descriptor for descriptor in descriptors[1:] if os.fork() == 0), descriptors[0])
    for other in set(descriptors) - {own}:
        os.close(int(other))
    asyncio.run(_serve(socket.socket(fileno=int(own)), transport))


if __name__ == "__main__":
    main(*sys.argv[1:])
