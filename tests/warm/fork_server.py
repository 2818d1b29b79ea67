"""Forks a model process for each request from `client.py`."""

import gc
import json
import os
import select
import shutil
import signal
import socket
import sys
import traceback
from functools import cache
from importlib import import_module
from pathlib import Path


@cache
def warm_up():
    """Make one call, since the libraries build much on first use. Gives the model process's `main`."""
    import asyncio

    from tests.standins.anthropic import Anthropic
    from whatifd.models import server
    from whatifd.models.call import Request
    from whatifd.models.local import LocalTransport

    async def call():
        transport, messages = LocalTransport(), [{"role": "user", "content": "question 1"}]
        await transport.send(Request(model="anthropic/claude-haiku-4-5", messages=messages), 60)
        await transport.close()

    with Anthropic() as standin:
        os.environ.clear()
        os.environ.update(standin.env)
        asyncio.run(call())
    return server.main


def become_model_process(request, log, sockets):
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.chdir(request["cwd"])
        os.environ.clear()
        os.environ.update(request["env"])
        warm_up()(request["model"], *map(str, sockets))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def serve(listener):
    while 0 not in select.select([0, listener], [], [])[0]:
        with listener.accept()[0] as connection, connection.makefile("rb") as stream:
            descriptors = socket.recv_fds(connection, 1, 16)[1]
            line = stream.readline()
        if line.endswith(b"\n"):  # Otherwise the run ended first, and killed the client.
            request = json.loads(line)
            warm_up()
            if request["model"].startswith("openai"):
                import_module("openai.resources.chat")
            gc.freeze()
            if not os.fork():
                listener.close()
                become_model_process(request, descriptors[0], descriptors[1:])
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    gc.disable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(fileno=int(sys.argv[1]))
    try:
        serve(listener)
    finally:
        shutil.rmtree(Path(listener.getsockname()).parent)
    os._exit(0)
