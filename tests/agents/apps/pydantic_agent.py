"""pydantic-ai, with structured output and its tool on a stdio MCP server."""

import os
import sys
from pathlib import Path

from fastmcp.client.transports import StdioTransport
from pydantic import BaseModel
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.mcp import MCPToolset

PROMPT = "You are a helpful support agent."
SERVER = str(Path(__file__).with_name("mcp_server.py"))


class Reply(BaseModel):
    text: str


orders = MCPToolset(
    StdioTransport(sys.executable, [SERVER], env={"ROWS": os.environ["ROWS"]}), init_timeout=60
)
agent = Agent("openai:gpt-4o-mini", instructions=PROMPT, output_type=Reply, toolsets=[orders])


async def answer(question):
    return (await agent.run(question, usage_limits=UsageLimits(request_limit=8))).output.text
