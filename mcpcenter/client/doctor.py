"""`doctor`: why a host cannot connect."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from mcpcenter.client import center
from mcpcenter.client.home import Account
from mcpcenter.client.sync import installed, own_entries
from mcpcenter.hosts.documents import Unreadable, decoded
from mcpcenter.hosts.entries import read_entries
from mcpcenter.hosts.host import ENTRY_NAME, TOKEN_VARIABLE, Host


def doctor(account: Account) -> bool:
    told = center.api(account).json("setup/")
    print(f"{account.center} answers, and you are {told['member']}.")
    is_well = True
    for host, file in installed():
        try:
            problems = list(_problems(account, host, file))
        except (Unreadable, OSError) as error:
            problems = [f"It cannot be read: {error}"]
        print(f"{host.title} ({file}): {' '.join(problems) or 'All is well.'}")
        is_well &= not problems
    return is_well


def _problems(account: Account, host: Host, file: Path) -> Iterator[str]:
    entries = own_entries(host, decoded(file.read_bytes()) if file.exists() else "")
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
            elif not center.is_live(account, token):
                yield "Its token has expired or was revoked. Run `sync`."
