"""The client's commands."""

import argparse
import io
import os
import sys
from pathlib import Path
from urllib.parse import quote

from mcpcenter.client import local_servers, login
from mcpcenter.client.account import Account, ClientError, install_self
from mcpcenter.client.doctor import run_doctor
from mcpcenter.client.http_client import HttpClient, build_bearer_header
from mcpcenter.client.jsonrpc_pipes import JsonRpcPipes
from mcpcenter.client.local_server_proxy import LocalServerProxy
from mcpcenter.client.stdio_bridge import run_bridge
from mcpcenter.client.sync import sync_hosts
from mcpcenter.hosts.supported_hosts import HOSTS


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("mcpcenter.pyz", description="Connects this machine's AI hosts to MCP Center.")
    add = parser.add_subparsers(dest="command", required=True).add_parser
    login = add("login", help="sign in through the browser")
    login.add_argument("url", nargs="?", help="the center; by default, the one that served this program")
    login.add_argument("--ca", type=Path, help="the PEM file of a private CA")
    login.add_argument("--token", action="store_true", help="read a client token from standard input instead")
    add("sync", help="add the center to each installed host").add_argument("--dry-run", action="store_true")
    add("doctor", help="say why a host cannot connect")
    add("discover", help="as a reviewer, tell the center what a local server offers now").add_argument("server")
    run = add("run", help="serve a local server over stdio, as the center decides")
    run.add_argument("server")
    for serving in (run, add("connect", help="serve the center over stdio")):
        serving.add_argument("--host", choices=HOSTS, default="generic", metavar="HOST")
    return parser


def main(origin: str) -> None:
    options = _parser().parse_args()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = 0 if _do(options, origin) else 1
    except (ClientError, OSError) as trouble:
        again = " Run `login`." if getattr(trouble, "status", None) == 401 else ""
        print(f"MCP Center: {trouble}{again}", file=sys.stderr)
        status = 1
    except KeyboardInterrupt:
        status = 130
    sys.stdout.flush()
    os._exit(status)  # Threads may still be blocked on pipes.


def _login(account: Account, *, by_token: bool = False) -> Account:
    if by_token:
        account.credential = sys.stdin.readline().strip()
    else:
        login.sign_in(account)
    print(f"You are signed in to {account.center} as {login.build_api_client(account).json('setup/')['member']}.")
    account.save()
    return account


def _do(options: argparse.Namespace, origin: str) -> bool:
    if options.command == "login":
        ca_file = str(options.ca.resolve()) if options.ca else ""
        _login(Account((options.url or origin).rstrip("/"), ca_file), by_token=options.token)
        return True
    account = Account.load() or (_login(Account(origin)) if options.command == "sync" else None)
    if account is None:
        raise ClientError("You are not signed in.", 401)
    if options.command == "sync":
        if not options.dry_run:
            install_self()
        return sync_hosts(account, dry_run=options.dry_run)
    if options.command == "doctor":
        return run_doctor(account)
    host = JsonRpcPipes(sys.stdin.buffer, sys.stdout.buffer)

    def gateway(path: str) -> HttpClient:
        return HttpClient(
            account.center + path, build_bearer_header(login.ensure_host_token(account, options.host)), account.ca_file
        )

    if options.command == "connect":
        run_bridge(host, gateway("/mcp"))
        return True
    address = f"servers/{quote(options.server)}/"
    with local_servers.start_server(login.build_api_client(account).json(address)) as server:
        tools, is_discovery = server.tools(), options.command == "discover"
        differing = login.build_api_client(account).json(address, {"tools": tools, "replace": is_discovery})[
            "differing"
        ]
        if is_discovery:
            print(f"It offers {len(tools)} tools. Review them at {account.center}/servers/{options.server}/review/")
        else:
            host.serve(LocalServerProxy(gateway(f"/local/{options.server}/mcp"), server, differing).handle)
    return True
