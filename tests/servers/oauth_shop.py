"""This MCP server needs a bearer token, and has an authorization server that rotates refresh tokens."""

import asyncio
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from tests.servers.shop import Shop, text_result


class OAuthShop(Shop):
    """This shop answers every call with the user and the access token that made it."""

    def __init__(self, sessions_only=False):
        super().__init__(sessions_only)
        self.bearers = {}  # The user of each valid access token.
        self.refreshes = {}  # The user of each unused refresh token.
        self.grants = []  # The grant type of each request for a token.
        self.lifetime = 3600

    async def call(self, context, name, arguments):
        token = context.request.headers["authorization"].removeprefix("Bearer ")
        return text_result(f"{self.bearers[token]} by {token}")

    def oauth(self, **more):
        """Return this server's settings for a policy."""
        urls = {"oauth_token_url": f"{self.served.url}/token", "oauth_authorize_url": f"{self.served.url}/authorize"}
        return {"url": self.url, "oauth_client_id": "center", "oauth_client_secret": "Client-secret-1"} | urls | more

    async def _issue_tokens(self, request):
        form = dict(parse_qsl((await request.body()).decode()))
        if form.get("client_secret") != "Client-secret-1" or form["resource"] != self.url:
            return JSONResponse({"error": "invalid_client"}, 401)
        self.grants.append(form["grant_type"])
        await asyncio.sleep(0.1)  # Two renewals that the center failed to join would overlap here.
        if "refresh_token" in form:
            user = self.refreshes.pop(form["refresh_token"], None)
        else:
            user = form.get("code", "center")
        if user is None:
            return JSONResponse({"error": "invalid_grant"}, 400)
        access = f"Access-{len(self.grants):04}-x"
        refresh = f"Refresh-{len(self.grants):04}-x"
        self.bearers[access] = user
        self.refreshes[refresh] = user
        return JSONResponse({"access_token": access, "refresh_token": refresh, "expires_in": self.lifetime})

    def http_app(self):
        shop = super().http_app()

        async def app(scope, receive, send):
            if scope["type"] != "http":
                return await shop(scope, receive, send)
            request = Request(scope, receive)
            if scope["path"] == "/token":
                reply = await self._issue_tokens(request)
            elif request.headers.get("authorization", "").removeprefix("Bearer ") in self.bearers:
                reply = shop
            else:
                reply = Response("", 401)
            return await reply(scope, receive, send)

        return app
