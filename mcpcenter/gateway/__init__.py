"""Door: the MCP endpoint."""
