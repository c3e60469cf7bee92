"""A server made with the official SDK, which speaks the newest protocol. Run as a script, it serves over stdio."""

from pathlib import Path

import mcp_types as types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError


async def list_tools(ctx, params):
    tools = [
        types.Tool(name=name, input_schema={"type": "object"}) for name in ("large", "again", "mismatch")
    ]
    return types.ListToolsResult(tools=tools)


async def call_tool(ctx, params):
    with Path("calls.txt").open("a") as calls:
        print(params.name, file=calls)
    # The SDK's own client answers either of these by sending the call again.
    if params.name == "again":
        return types.InputRequiredResult(request_state="more")
    if params.name == "mismatch":
        raise MCPError(types.HEADER_MISMATCH, "Wrong headers.")
    return types.CallToolResult(content=[types.TextContent(text="x" * 2_000_000)])


def make_server():
    return Server("sdk", on_list_tools=list_tools, on_call_tool=call_tool)


async def serve_stdio():
    server = make_server()
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    import asyncio

    asyncio.run(serve_stdio())
