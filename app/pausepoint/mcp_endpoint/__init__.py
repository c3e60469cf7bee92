"""A toolbox as an MCP server. It only translates: `runs` decides, records and recovers every call.

This package needs the `mcp` extra, so it is imported when the first MCP client comes.
"""

from pausepoint.mcp_endpoint.transport import respond

__all__ = ["respond"]
