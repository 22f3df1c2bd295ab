"""This module serves everything on one port: the MCP endpoint directly, and the rest through Django on threads."""

from typing import Any, cast

from a2wsgi import WSGIMiddleware
from django.core.wsgi import get_wsgi_application
from starlette.types import ASGIApp, Receive, Scope, Send

from mcpcenter.calls.service import CallService
from mcpcenter.gateway.endpoint import Gateway
from mcpcenter.policy.gateway_addresses import GATEWAY_ADDRESS

DJANGO_THREADS = 48


class Application:
    """This ASGI application routes each request to the gateway or to Django."""

    def __init__(self) -> None:
        self._django = cast(ASGIApp, WSGIMiddleware(cast(Any, get_wsgi_application()), workers=DJANGO_THREADS))
        self._gateway: Gateway

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._run_lifespan(receive, send)
        elif address := GATEWAY_ADDRESS.fullmatch(scope["path"]):
            await self._gateway(scope, receive, send, address)
        else:
            await self._django(scope, receive, send)

    async def _run_lifespan(self, receive: Receive, send: Send) -> None:
        """Keep the call service open from the server's startup event to its shutdown event."""
        await receive()
        async with CallService.serve() as service:
            self._gateway = Gateway(service)
            await send({"type": "lifespan.startup.complete"})
            await receive()
        await send({"type": "lifespan.shutdown.complete"})
