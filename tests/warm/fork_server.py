"""Forks a model process for each request from `client.py`."""

import os
from functools import cache
from importlib import import_module

from tests.warm.serving import serve


@cache
def first_call():
    """Make one call, since the libraries build much on first use. Gives the model process's `serve`."""
    import asyncio

    from tests.standins.anthropic import Anthropic
    from whatifd.models import server
    from whatifd.models.call import Request
    from whatifd.models.local import LocalTransport

    server.import_inspect()

    async def call():
        transport, messages = LocalTransport(), [{"role": "user", "content": "question 1"}]
        await transport.send(Request(model="anthropic/claude-haiku-4-5", messages=messages), 60)
        await transport.close()

    with Anthropic() as standin:
        os.environ.clear()
        os.environ.update(standin.env)
        asyncio.run(call())
    return server.serve


def warm_up(arguments):
    first_call()
    if arguments[0].startswith("openai"):
        import_module("openai.resources.chat")


def become_model_process(arguments, descriptors, connection):
    connection.close()
    model, path = arguments
    log = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(log, 1)
    os.dup2(log, 2)
    first_call()(model, list(map(str, descriptors)))


if __name__ == "__main__":
    serve(warm_up, become_model_process)
