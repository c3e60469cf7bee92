"""The tools of an MCP server. The SDK is imported only by connection.py, and that only when it is needed."""

from pausepoint.agents.mcp.server import MCPServer

__all__ = ["MCPServer"]
