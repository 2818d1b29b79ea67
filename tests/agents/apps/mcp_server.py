"""The stdio MCP server of the pydantic-ai agent. It starts for each replay, so it imports no SDK."""

import json
import os
import sys
from pathlib import Path

SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}


def get_order(order):
    Path(os.environ["ROWS"]).write_text(order, encoding="utf-8")
    return "live"


def result_of(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "orders", "version": "1"}}
        return {"protocolVersion": params["protocolVersion"], **about}
    if method == "tools/list":
        return {"tools": [{"name": "get_order", "description": "Find an order.", "inputSchema": SCHEMA}]}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": get_order(**params["arguments"])}]}
    return None


for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = result_of(request["method"], request.get("params"))
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
