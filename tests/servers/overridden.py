"""Serves a test server over HTTP, with some of its responses replaced."""

from tests.support.asgi_server import AsgiServer


def serve_with_overrides(server, override):
    """Serve `server`, except where `override(path, mcp_method)` returns a status, headers and a body."""
    original_app = server.http_app()

    async def app(scope, receive, send):
        response = None
        if scope["type"] == "http":
            response = override(scope["path"], dict(scope["headers"]).get(b"mcp-method"))
        if not response:
            await original_app(scope, receive, send)
            return
        status, headers, body = response
        await send({"type": "http.response.start", "status": status, "headers": list(headers.items())})
        await send({"type": "http.response.body", "body": body})

    return AsgiServer(lambda: app)
