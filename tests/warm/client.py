"""Started in place of a process. Hands all that it was given to a fork server.

`client.py ADDRESS model SOCKET ...` leaves once it has its orders.
`client.py ADDRESS command PATH ...` ends as the command does.
"""

import json
import os
import socket
import sys

address, kind, *arguments = sys.argv[1:]
descriptors = [0, 1, 2]
if kind == "model":
    descriptors, arguments = list(map(int, arguments)), json.loads(sys.stdin.readline() or sys.exit())
with socket.socket(socket.AF_UNIX) as server:
    server.connect(address)
    socket.send_fds(server, [b"."], descriptors)
    request = {"arguments": arguments, "cwd": os.getcwd(), "env": dict(os.environ)}  # noqa: PTH109 - a slow import
    server.sendall(json.dumps(request).encode() + b"\n")
    if kind == "command":
        if (code := int(server.recv(16) or 70)) < 0:
            os.kill(os.getpid(), -code)
        sys.exit(code)
