"""The shop behind a door that wants a bearer token, with an authorization server that rotates refresh tokens."""

import asyncio
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from tests.servers.shop import Shop, text_result


class OAuthShop(Shop):
    def __init__(self, sessions_only=False):
        super().__init__(sessions_only)
        self.bearers, self.refreshes, self.grants, self.lifetime = {}, {}, [], 3600

    async def call(self, context, name, arguments):
        token = context.request.headers["authorization"].removeprefix("Bearer ")
        return text_result(f"{self.bearers[token]} by {token}")

    def oauth(self, **more):
        urls = {"oauth_token_url": f"{self.served.url}/token", "oauth_authorize_url": f"{self.served.url}/authorize"}
        return {"url": self.url, "oauth_client_id": "center", "oauth_client_secret": "Client-secret-1"} | urls | more

    async def _token(self, request):
        form = dict(parse_qsl((await request.body()).decode()))
        if form.get("client_secret") != "Client-secret-1" or form["resource"] != self.url:
            return JSONResponse({"error": "invalid_client"}, 401)
        self.grants.append(form["grant_type"])
        await asyncio.sleep(0.1)
        who = self.refreshes.pop(form["refresh_token"], None) if "refresh_token" in form else form.get("code", "center")
        if who is None:
            return JSONResponse({"error": "invalid_grant"}, 400)
        access, refresh = f"Access-{len(self.grants):04}-x", f"Refresh-{len(self.grants):04}-x"
        self.bearers[access] = self.refreshes[refresh] = who
        return JSONResponse({"access_token": access, "refresh_token": refresh, "expires_in": self.lifetime})

    def http_app(self):
        shop = super().http_app()

        async def app(scope, receive, send):
            if scope["type"] != "http":
                return await shop(scope, receive, send)
            request = Request(scope, receive)
            is_known = request.headers.get("authorization", "").removeprefix("Bearer ") in self.bearers
            reply = await self._token(request) if scope["path"] == "/token" else shop if is_known else Response("", 401)
            return await reply(scope, receive, send)

        return app
