"""A process that sends model requests for its parent. Frames are pickles, each after its length."""

import asyncio
import gc
import os
import pickle
import socket
import sys
from contextlib import suppress
from typing import Any

from whatifd.models.local import LocalTransport
from whatifd.types.errors import RunStoppedError


def write_frame(writer: asyncio.StreamWriter, value: Any) -> None:
    data = pickle.dumps(value)
    writer.write(len(data).to_bytes(8) + data)


async def read_frame(reader: asyncio.StreamReader) -> Any:
    return pickle.loads(await reader.readexactly(int.from_bytes(await reader.readexactly(8))))


async def _serve(channel: socket.socket, model: str) -> None:
    reader, writer = await asyncio.open_connection(sock=channel)
    # Imports make many objects and no garbage, so collecting during them is wasted.
    gc.disable()
    transport = LocalTransport()
    with suppress(RunStoppedError):  # Raised again, to the parent, when the model is asked for.
        await transport.check(model)
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()

    async def answer(number: int, method: str, arguments: tuple[Any, ...]) -> None:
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


if __name__ == "__main__":
    asyncio.run(_serve(socket.socket(fileno=int(sys.argv[1])), sys.argv[2]))
