"""The project's own agent: a tool loop, as a Python runner and as an exec runner."""

import json
import os
import socket
import sys

PROMPT = "You are a helpful support agent."


def ask(system, messages):
    """Plain sockets, since importing an HTTP client would take most of the suite's time."""
    host, port = os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://").split(":")
    body = json.dumps({"model": "claude-haiku-4-5", "system": system, "messages": messages})
    head = f"x-api-key: {os.environ['ANTHROPIC_API_KEY']}\r\ncontent-length: {len(body)}"
    with socket.create_connection((host.encode(), int(port))) as link, link.makefile("rb") as stream:
        link.sendall(f"POST /v1/messages HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        link.shutdown(socket.SHUT_WR)
        return json.loads(stream.read().partition(b"\r\n\r\n")[2])


def answer(system, question, call_tool):
    messages = [{"role": "user", "content": question}]
    while True:
        blocks = ask(system or PROMPT, messages)["content"]  # An error has no content, so the agent crashes.
        if not (calls := [block for block in blocks if block["type"] == "tool_use"]):
            return "".join(block["text"] for block in blocks)
        results = [
            {"type": "tool_result", "tool_use_id": c["id"], "content": str(call_tool(c["name"], c["input"]))}
            for c in calls
        ]
        messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]


def run(trace_input, config, tool_cache):
    return answer(config.system_prompt, trace_input.user_message, tool_cache.lookup)


def serve():
    frames = map(json.loads, sys.stdin)

    def send(kind, **fields):
        print(json.dumps({"v": 1, "type": kind, **fields}), flush=True)

    def call_tool(name, args):
        send("tool_lookup", request_id=request["request_id"], lookup_id=name, tool_name=name, args=args)
        return next(frames).get("output", "The tool is not available.")

    send("hello", protocol="whatifd-exec/1", runner_name="support", runner_version="1", capabilities=[])
    for request in frames:
        if request["type"] == "replay_request":
            system = request["replay_config"]["system_prompt"]
            text = answer(system, request["trace_input"]["user_message"], call_tool)
            send("replay_response", request_id=request["request_id"], output={"text": text})


if __name__ == "__main__":
    serve()
