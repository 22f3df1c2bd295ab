"""Implements the `login` command, which gets the client's credential through the browser or from a token."""

import hashlib
import platform
import secrets
import sys
import webbrowser
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

from mcpcenter.client.account import Account
from mcpcenter.client.center_api import build_api_client


def log_in(center_url: str, ca_file: str = "", *, read_token: bool = False) -> Account:
    """Sign in, and store and return the new account. With `read_token`, read the credential from standard input."""
    account = Account(center_url, ca_file)
    if read_token:
        account.credential = sys.stdin.readline().strip()
    else:
        verifier = secrets.token_urlsafe(32)
        code = _get_code_from_browser(center_url, challenge=hashlib.sha256(verifier.encode()).hexdigest())
        account.credential = build_api_client(account).request("login/", {"code": code, "verifier": verifier})["token"]
    member = build_api_client(account).request("setup/")["member"]
    print(f"You are signed in to {account.center} as {member}.")
    account.save()
    return account


def _get_code_from_browser(center_url: str, challenge: str) -> str:
    """Open the center's page in a browser, and wait until it redirects to this machine with a one-time code."""
    codes: list[str] = []

    class CallbackHandler(BaseHTTPRequestHandler):
        """Takes the code from the redirect, and sends the browser back to the center."""

        timeout = 2  # A browser opens spare connections that say nothing.

        def do_GET(self) -> None:
            codes.extend(parse_qs(urlsplit(self.path).query).get("code", ()))
            self.send_response(302)
            self.send_header("Location", f"{center_url}/connect/")
            self.end_headers()

        def log_message(self, *arguments: Any) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), CallbackHandler) as listener:
        query = {"challenge": challenge, "port": listener.server_port, "machine": platform.node()[:60] or "laptop"}
        link = f"{center_url}/connect/client/?{urlencode(query)}"
        print(f"Sign in with a browser on this machine: {link}", flush=True)
        webbrowser.open(link)
        while not codes:
            listener.handle_request()
    return codes[0]
