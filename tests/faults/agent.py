"""A one-call agent, for each kind of runner. It misbehaves when the model says so."""

import json
import os
import resource
import signal
import socket
import sys
import time
from urllib.parse import urlsplit

PROMPT = "You are a helpful support agent."


class ServiceError(Exception):
    def __init__(self, status):
        self.status = status


def ask(system, question):
    """Plain sockets, since importing an HTTP client would take most of the suite's time."""
    url = urlsplit(os.environ["ANTHROPIC_BASE_URL"])
    messages = [{"role": "user", "content": question}]
    body = json.dumps({"model": "claude-haiku-4-5", "system": system, "messages": messages})
    head = f"x-api-key: {os.environ['ANTHROPIC_API_KEY']}\r\ncontent-length: {len(body)}"
    with socket.create_connection((url.hostname, url.port)) as link, link.makefile("rb") as stream:
        link.sendall(f"POST {url.path}/v1/messages HTTP/1.0\r\n{head}\r\n\r\n{body}".encode())
        head, _, body = stream.read().partition(b"\r\n\r\n")
    if head and (status := int(head.split()[1])) != 200:
        raise ServiceError(status)
    try:
        return json.loads(body)["content"][0]["text"]
    except ValueError:
        raise ConnectionError(f"no whole reply to {question}") from None


def answer(system, question, flooded):
    order, _, text = ask(system, question).rpartition("!")
    # A stored reply still holds its order after the faults have passed. The mark is outside the project.
    if os.access(f"{os.path.realpath('.')}.lifted", os.F_OK):
        return text
    if order == "hang":
        import subprocess

        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        subprocess.Popen(["sleep", "600"], start_new_session=True)
        time.sleep(600)
    elif order == "segfault":
        import ctypes

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(0)
    elif order.startswith("flood"):
        for stream in flooded + [sys.stdout] * (order == "flood_all"):
            print(f"{question} {'x' * 1000}\n" * 2000, file=stream, flush=True)
    return text


def reply(question):
    return answer(PROMPT, question, [sys.stdout, sys.stderr])


def run(trace_input, config, tool_cache):
    return answer(config.system_prompt, trace_input.user_message, [sys.stdout, sys.stderr])


def serve():
    def send(kind, **fields):
        print(json.dumps({"v": 1, "type": kind, **fields}), flush=True)

    send("hello", protocol="whatifd-exec/1", runner_name="faulty", runner_version="1", capabilities=[])
    for frame in map(json.loads, sys.stdin):
        if frame["type"] == "replay_request":
            system, question = frame["replay_config"]["system_prompt"], frame["trace_input"]["user_message"]
            try:
                output = {"text": answer(system, question, [sys.stderr])}
                send("replay_response", request_id=frame["request_id"], output=output)
            except (ServiceError, ConnectionError) as error:
                fields = {"code": "service", "message": str(error), "retryable": True}
                send("replay_error", request_id=frame["request_id"], **fields)


if __name__ == "__main__":
    if "--once" in sys.argv:
        print(answer(PROMPT, sys.stdin.read(), [sys.stderr]))
    else:
        serve()
