"""Signing in, and what the client's credential can ask for."""

import hashlib
import platform
import secrets
import webbrowser
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

from mcpcenter.client.account import Account, ClientError
from mcpcenter.client.http_client import HttpClient, build_bearer_header

STATELESS_PROTOCOL_VERSION = "2026-07-28"


def build_api_client(account: Account) -> HttpClient:
    return HttpClient(
        f"{account.center}/api/v1/client/",
        build_bearer_header(account.credential) if account.credential else {},
        account.ca_file,
    )


def sign_in(account: Account) -> None:
    verifier, codes = secrets.token_urlsafe(32), list[str]()

    class Callback(BaseHTTPRequestHandler):
        timeout = 2  # A browser opens spare connections that say nothing.

        def do_GET(self) -> None:
            codes.extend(parse_qs(urlsplit(self.path).query).get("code", ()))
            self.send_response(302)
            self.send_header("Location", f"{account.center}/connect/")
            self.end_headers()

        def log_message(self, *arguments: Any) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Callback) as listener:
        asked = {"challenge": hashlib.sha256(verifier.encode()).hexdigest(), "port": listener.server_port}
        link = f"{account.center}/connect/client/?{urlencode(asked | {'machine': platform.node()[:60] or 'laptop'})}"
        print(f"Sign in with a browser on this machine: {link}", flush=True)
        webbrowser.open(link)
        while not codes:
            listener.handle_request()
    account.credential = ""
    account.credential = build_api_client(account).json("login/", {"code": codes[0], "verifier": verifier})["token"]


def is_token_valid(account: Account, token: str) -> bool:
    try:
        HttpClient(account.center, build_bearer_header(token), account.ca_file).json("/v0.1/servers?limit=1")
    except ClientError as trouble:
        if trouble.status != 401:
            raise
        return False
    return True


def ensure_host_token(account: Account, host: str) -> str:
    """The one that is kept, for as long as it works."""
    if host not in account.tokens or not is_token_valid(account, account.tokens[host]):
        account.tokens[host] = build_api_client(account).json("tokens/", {"host": host})["token"]
        account.save()
    return account.tokens[host]
