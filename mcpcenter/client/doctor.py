"""Implements the `doctor` command, which says why a host on this machine cannot connect."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from mcpcenter.client.account import Account
from mcpcenter.client.center_api import build_api_client, is_token_valid
from mcpcenter.client.host_configs import find_installed_hosts, read_center_entries
from mcpcenter.hosts.config_format import ENTRY_NAME, TOKEN_VARIABLE, Host
from mcpcenter.hosts.config_parsing import ConfigParseError, decode_config
from mcpcenter.hosts.server_entries import read_entries


def run_doctor(account: Account) -> bool:
    """Print the problems of each installed host. Return whether there are none."""
    member = build_api_client(account).request("setup/")["member"]
    print(f"{account.center} answers, and you are {member}.")
    is_healthy = True
    for host, file in find_installed_hosts():
        try:
            problems = list(_find_problems(account, host, file))
        except (ConfigParseError, OSError) as error:
            problems = [f"It cannot be read: {error}"]
        print(f"{host.title} ({file}): {' '.join(problems) or 'All is well.'}")
        if problems:
            is_healthy = False
    return is_healthy


def _find_problems(account: Account, host: Host, file: Path) -> Iterator[str]:
    text = decode_config(file.read_bytes()) if file.exists() else ""
    entries = read_center_entries(host, text)
    if ENTRY_NAME not in entries:
        yield "It has no entry for the center. Run `sync`."
        return
    for entry in read_entries(json.dumps({"mcpServers": entries})):
        if not entry.enabled:
            yield f"{entry.name} is switched off in the host."
        if entry.command and not all(Path(part).exists() for part in entry.command[:2]):
            yield f"The program of {entry.name} has moved. Run `sync`."
        if entry.url and not entry.url.startswith(account.center + "/"):
            yield "It points at another address. Run `sync`."
        elif entry.url:
            token = entry.headers.get("Authorization", "").removeprefix("Bearer ")
            if TOKEN_VARIABLE in token:
                token = os.environ.get(TOKEN_VARIABLE, "")
            if not token:
                yield f"{TOKEN_VARIABLE} is not set. Run `sync`, which needs no variable."
            elif not is_token_valid(account, token):
                yield "Its token has expired or was revoked. Run `sync`."
