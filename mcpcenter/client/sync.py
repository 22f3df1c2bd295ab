"""Implements the `sync` command, which merges the center's entries into the configs of this machine's hosts."""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path

from tomlkit.exceptions import TOMLKitError

from mcpcenter.client.account import Account
from mcpcenter.client.center_api import build_api_client, ensure_host_token
from mcpcenter.client.host_configs import apply_changes, find_installed_hosts, read_center_entries, write_with_backup
from mcpcenter.client.private_files import get_installed_client
from mcpcenter.hosts.config_format import ENTRY_NAME, LOCAL_PREFIX, ConnectionSettings, Host, Json
from mcpcenter.hosts.config_parsing import ConfigParseError, decode_config
from mcpcenter.hosts.server_entries import read_entries

NEW_TOKEN_PLACEHOLDER = "<a new token>"


def sync_hosts(account: Account, *, dry_run: bool) -> bool:
    """Update the config of each installed host. Return whether every file could be read and written."""
    setup = build_api_client(account).request("setup/")
    installed_hosts = list(find_installed_hosts())
    succeeded = True
    for host, file in installed_hosts:
        try:
            _sync_file(account, setup, host, file, dry_run=dry_run)
        except (ConfigParseError, OSError, ValueError, TOMLKitError) as error:
            print(f"{host.title}: {file} was left as it is: {error}")
            succeeded = False
    if not installed_hosts:
        print("No host was found. Start yours once, or use the Connect page.")
    return succeeded


def _sync_file(account: Account, setup: Json, host: Host, file: Path, *, dry_run: bool) -> None:
    content = file.read_bytes() if file.exists() else b""
    text = decode_config(content)
    current = read_center_entries(host, text)
    token = account.tokens.get(host.name, NEW_TOKEN_PLACEHOLDER) if dry_run else ensure_host_token(account, host.name)
    wanted = _build_wanted_entries(host, account, setup, token)
    changes = {name: wanted.get(name) for name in current | wanted if current.get(name) != wanted.get(name)}
    new_text = apply_changes(host, text, changes)
    if read_center_entries(host, new_text) != wanted:
        raise ConfigParseError("the center's entries could not be merged into it.")

    if not changes:
        print(f"{host.title}: {file} is up to date.")
    elif dry_run:
        print(f"{host.title}: {file} would change.")
        for name, entry in changes.items():
            _print_entry("-", name, current.get(name))
            _print_entry("+", name, entry)
    else:
        print(f"{host.title}: {file} is updated.")
        write_with_backup(file, new_text, content)
    if others := [entry.name for entry in read_entries(text) if entry.enabled and entry.name not in current]:
        print(f"  These bypass the center: {', '.join(others)}")


def _build_wanted_entries(host: Host, account: Account, setup: Json, token: str) -> Json:
    """Return the entry for the center, and one for each local server that the member may use."""

    def build_client_entry(*arguments: str) -> Json:
        return host.build_stdio_entry([sys.executable, str(get_installed_client()), *arguments, "--host", host.name])

    if host.needs_bridge or account.ca_file:
        entries = {ENTRY_NAME: build_client_entry("connect")}
    else:
        entries = {ENTRY_NAME: host.build_entry(replace(ConnectionSettings(**setup["setup"]), token=token))}
    for slug in setup["local"]:
        entries[LOCAL_PREFIX + slug] = build_client_entry("run", slug)
    return entries


def _print_entry(sign: str, name: str, entry: object) -> None:
    """Print one line of a dry run's diff, with tokens masked."""
    if entry:
        masked = re.sub(r"mcpc_[-\w]+", "mcpc_…", json.dumps(entry, ensure_ascii=False))
        print(f"  {sign} {name}: {masked}")
