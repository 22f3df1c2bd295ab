"""Parses the client's command line, and runs the command."""

import argparse
import io
import os
import sys
from pathlib import Path
from urllib.parse import quote

from mcpcenter.client.account import Account
from mcpcenter.client.center_api import build_api_client, build_gateway_client
from mcpcenter.client.doctor import run_doctor
from mcpcenter.client.errors import ClientError
from mcpcenter.client.jsonrpc_pipes import JsonRpcPipes
from mcpcenter.client.local_server_proxy import LocalServerProxy
from mcpcenter.client.local_servers import start_server
from mcpcenter.client.login import log_in
from mcpcenter.client.private_files import install_client
from mcpcenter.client.stdio_bridge import run_bridge
from mcpcenter.client.sync import sync_hosts
from mcpcenter.hosts.supported_hosts import HOSTS


def main(default_center_url: str) -> None:
    """Run the command and exit. `default_center_url` is the center from which this program was downloaded."""
    options = _build_parser().parse_args()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = 0 if _run_command(options, default_center_url) else 1
    except (ClientError, OSError) as error:
        hint = " Run `login`." if getattr(error, "status", None) == 401 else ""
        print(f"MCP Center: {error}{hint}", file=sys.stderr)
        status = 1
    except KeyboardInterrupt:
        status = 130
    sys.stdout.flush()
    os._exit(status)  # Threads may still be blocked on pipes.


def _build_parser() -> argparse.ArgumentParser:
    # Members' config files hold `run SERVER --host HOST` and `connect --host HOST`, so these must stay as they are.
    parser = argparse.ArgumentParser("mcpcenter.pyz", description="Connects this machine's AI hosts to MCP Center.")
    commands = parser.add_subparsers(dest="command", required=True)
    login = commands.add_parser("login", help="sign in through the browser")
    login.add_argument("url", nargs="?", help="the center; by default, the one that served this program")
    login.add_argument("--ca", type=Path, help="the PEM file of a private CA")
    login.add_argument("--token", action="store_true", help="read a client token from standard input instead")
    sync = commands.add_parser("sync", help="add the center to each installed host")
    sync.add_argument("--dry-run", action="store_true")
    commands.add_parser("doctor", help="say why a host cannot connect")
    discover = commands.add_parser("discover", help="as a reviewer, tell the center what a local server offers now")
    discover.add_argument("server")
    run = commands.add_parser("run", help="serve a local server over stdio, as the center decides")
    run.add_argument("server")
    connect = commands.add_parser("connect", help="serve the center over stdio")
    for command in (run, connect):
        command.add_argument("--host", choices=HOSTS, default="generic", metavar="HOST")
    return parser


def _run_command(options: argparse.Namespace, default_center_url: str) -> bool:
    """Run the chosen command, and return whether it succeeded."""
    if options.command == "login":
        ca_file = str(options.ca.resolve()) if options.ca else ""
        log_in((options.url or default_center_url).rstrip("/"), ca_file, read_token=options.token)
        return True
    account = Account.load()
    if account is None:
        if options.command != "sync":
            raise ClientError("You are not signed in.", 401)
        account = log_in(default_center_url)
    match options.command:
        case "sync":
            if not options.dry_run:
                install_client()
            return sync_hosts(account, dry_run=options.dry_run)
        case "doctor":
            return run_doctor(account)
        case "connect":
            run_bridge(_open_host_pipes(), build_gateway_client(account, options.host, "/mcp"))
        case "discover":
            _discover_local_server(account, options.server)
        case "run":
            _run_local_server(account, options.server, options.host)
    return True


def _open_host_pipes() -> JsonRpcPipes:
    return JsonRpcPipes(sys.stdin.buffer, sys.stdout.buffer)


def _discover_local_server(account: Account, slug: str) -> None:
    """Start a local server, and replace the center's list of its tools with what it offers here."""
    api = build_api_client(account)
    path = f"servers/{quote(slug)}/"
    with start_server(api.request(path)) as server:
        tools = server.list_tools()
        api.request(path, {"tools": tools, "replace": True})
        print(f"It offers {len(tools)} tools. Review them at {account.center}/servers/{slug}/review/")


def _run_local_server(account: Account, slug: str, host_name: str) -> None:
    """Start a local server, and serve it to the host on standard input and output until the host leaves."""
    api = build_api_client(account)
    path = f"servers/{quote(slug)}/"
    with start_server(api.request(path)) as server:
        differing_tools = api.request(path, {"tools": server.list_tools(), "replace": False})["differing"]
        gateway = build_gateway_client(account, host_name, f"/local/{slug}/mcp")
        _open_host_pipes().serve(LocalServerProxy(gateway, server, differing_tools).handle)
