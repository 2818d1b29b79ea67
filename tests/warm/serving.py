"""The loop of a fork server. Its first argument is the socket to listen on, and it ends when stdin closes."""

import gc
import json
import os
import select
import shutil
import signal
import socket
import sys
import traceback
from pathlib import Path


def serve(warm_up, become):
    """For each request, call `warm_up`, and then `become` in a child with the client's environment."""
    gc.disable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(fileno=int(sys.argv[1]))
    try:
        while 0 not in select.select([0, listener], [], [])[0]:
            with listener.accept()[0] as connection:
                _answer(listener, connection, warm_up, become)
    finally:
        shutil.rmtree(Path(listener.getsockname()).parent)
    os._exit(0)


def _answer(listener, connection, warm_up, become):
    descriptors = socket.recv_fds(connection, 1, 16)[1]
    with connection.makefile("rb") as stream:
        line = stream.readline()
    if line.endswith(b"\n"):  # Otherwise the run ended first, and killed the client.
        request = json.loads(line)
        warm_up(request["arguments"])
        gc.freeze()
        if not os.fork():
            try:
                listener.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                os.chdir(request["cwd"])
                os.environ.clear()
                os.environ.update(request["env"])
                become(request["arguments"], descriptors, connection)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
    for descriptor in descriptors:
        os.close(descriptor)
