"""Serves the calls that outlast one request: held, slow and paged calls, which callers follow with a ticket."""
