"""Connects to MCP servers, and installs and runs the processes behind them. It needs no Django."""
