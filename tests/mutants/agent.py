"""The project's own agent: a tool loop, as a plain function, a command and both kinds of runner."""

import json
import os
import socket
import sys

PROMPT = "You are a helpful support agent."
TOOLS = ("get_order", "get_payment", "refund", "cancel_order")
SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}}


def ask(system, messages):
    """Plain sockets, since importing an HTTP client would take most of the suite's time."""
    address, slash, path = os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://").partition("/")
    host, port = address.split(":")
    tools = [{"name": name, "input_schema": SCHEMA} for name in TOOLS]
    body = json.dumps({"model": "claude-haiku-4-5", "system": system, "messages": messages, "tools": tools})
    head = f"host: {address}\r\nx-api-key: {os.environ['ANTHROPIC_API_KEY']}\r\ncontent-length: {len(body)}"
    with socket.create_connection((host.encode(), int(port))) as link, link.makefile("rb") as stream:
        link.sendall(f"POST {slash}{path}/v1/messages HTTP/1.0\r\n{head}\r\n\r\n{body}".encode())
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


def live_tool(name, args):
    raise AssertionError(f"{name} ran")


def reply(question):
    return answer(None, question, live_tool)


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
    if "--once" in sys.argv:
        print(reply(sys.stdin.read().strip()))
    else:
        serve()
