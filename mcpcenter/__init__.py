"""MCP Center keeps a team's MCP servers, and enforces their policy in its own gateway."""
