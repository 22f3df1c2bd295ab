"""`doctor`: why a host cannot connect."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from mcpcenter.client import login
from mcpcenter.client.account import Account
from mcpcenter.client.sync import find_installed_hosts, read_center_entries
from mcpcenter.hosts.config_format import ENTRY_NAME, TOKEN_VARIABLE, Host
from mcpcenter.hosts.config_parsing import ConfigParseError, decode_config
from mcpcenter.hosts.server_entries import read_entries


def run_doctor(account: Account) -> bool:
    told = login.build_api_client(account).json("setup/")
    print(f"{account.center} answers, and you are {told['member']}.")
    is_well = True
    for host, file in find_installed_hosts():
        try:
            problems = list(_problems(account, host, file))
        except (ConfigParseError, OSError) as error:
            problems = [f"It cannot be read: {error}"]
        print(f"{host.title} ({file}): {' '.join(problems) or 'All is well.'}")
        is_well &= not problems
    return is_well


def _problems(account: Account, host: Host, file: Path) -> Iterator[str]:
    entries = read_center_entries(host, decode_config(file.read_bytes()) if file.exists() else "")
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
            given = entry.headers.get("Authorization", "").removeprefix("Bearer ")
            token = os.environ.get(TOKEN_VARIABLE, "") if TOKEN_VARIABLE in given else given
            if not token:
                yield f"{TOKEN_VARIABLE} is not set. Run `sync`, which needs no variable."
            elif not login.is_token_valid(account, token):
                yield "Its token has expired or was revoked. Run `sync`."
