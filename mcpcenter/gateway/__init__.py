"""This package is the MCP endpoint that hosts connect to."""
