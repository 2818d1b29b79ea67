"""Started in place of a process. Hands all that it was given to a fork server.

`client.py ADDRESS model NAME SOCKET ...` leaves at once. `client.py ADDRESS command PATH ...` ends as the
command does.
"""

import json
import os
import socket
import sys

address, kind, *arguments = sys.argv[1:]
with socket.socket(socket.AF_UNIX) as server:
    server.connect(address)
    socket.send_fds(server, [b"."], [0, 1, 2] if kind == "command" else [1, *map(int, arguments[1:])])
    request = {"arguments": arguments, "cwd": os.getcwd(), "env": dict(os.environ)}  # noqa: PTH109 - a slow import
    server.sendall(json.dumps(request).encode() + b"\n")
    if kind == "command":
        if (code := int(server.recv(16) or 70)) < 0:
            os.kill(os.getpid(), -code)
        sys.exit(code)
