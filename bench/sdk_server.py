"""This is an untuned server on the MCP SDK. It speaks stdio or, given a port, HTTP with replies by SSE."""

import sys

from mcp.server.mcpserver import MCPServer

server = MCPServer("sdk", log_level="WARNING")


@server.tool()
async def echo(text: str) -> str:
    """Return the given text."""
    return text


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", port=int(sys.argv[-1]))
    else:
        server.run()
