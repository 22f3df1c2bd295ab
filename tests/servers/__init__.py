"""This package holds the MCP servers that tests put behind the center."""
