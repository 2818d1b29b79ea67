"""The stdio MCP server of the pydantic-ai agent."""

import os
from pathlib import Path

from mcp.server.mcpserver import MCPServer

server = MCPServer("orders")


@server.tool()
def get_order(order: str) -> str:
    """Find an order."""
    Path(os.environ["ROWS"]).write_text(order, encoding="utf-8")
    return "live"


server.run()
