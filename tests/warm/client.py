"""Started in place of a model process. Hands all that it was given to the fork server."""

import json
import os
import socket
import sys

address, model, *sockets = sys.argv[1:]
with socket.socket(socket.AF_UNIX) as server:
    server.connect(address)
    socket.send_fds(server, [b"."], [1, *map(int, sockets)])
    request = {"model": model, "cwd": os.getcwd(), "env": dict(os.environ)}  # noqa: PTH109 - a slow import
    server.sendall(json.dumps(request).encode() + b"\n")
