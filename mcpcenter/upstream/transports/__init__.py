"""Carries JSON-RPC messages to and from servers over Streamable HTTP, legacy SSE and stdio."""
