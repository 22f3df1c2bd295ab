"""`sync`: the center's entries, merged into the files of the hosts on this machine."""

import json
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError

from mcpcenter.client import login
from mcpcenter.client.account import Account, expanded, own_command, system, write_private
from mcpcenter.hosts import jsonc
from mcpcenter.hosts.config_format import ENTRY_NAME, LOCAL_PREFIX, ConnectionSettings, Host, Json, is_center_entry
from mcpcenter.hosts.config_parsing import ConfigParseError, decode_config, parse_documents
from mcpcenter.hosts.server_entries import read_entries
from mcpcenter.hosts.supported_hosts import HOSTS

NEW_TOKEN = "<a new token>"


def find_installed_hosts() -> Iterator[tuple[Host, Path]]:
    """A host counts as installed once it has made its file, or a folder of its own for it."""
    for host in HOSTS.values():
        for file in map(expanded, host.list_user_files(system())):
            commented = file.with_suffix(".jsonc")
            if file.exists() or (file.parent != Path.home() and file.parent.is_dir()):
                yield host, commented if commented.exists() and not file.exists() else file


def read_center_entries(host: Host, text: str) -> Json:
    [settings] = parse_documents(text)
    section = settings.get(host.section) if isinstance(settings, dict) else None
    return {
        name: entry
        for name, entry in (section.items() if isinstance(section, dict) else ())
        if is_center_entry(name, entry)
    }


def wanted_entries(host: Host, account: Account, told: Json, token: str) -> Json:
    def through_client(*arguments: str) -> Json:
        return host.build_stdio_entry([*own_command(), *arguments, "--host", host.name])

    direct = host.build_entry(replace(ConnectionSettings(**told["setup"]), token=token))
    main = through_client("connect") if host.needs_bridge or account.ca_file else direct
    return {ENTRY_NAME: main} | {LOCAL_PREFIX + slug: through_client("run", slug) for slug in told["local"]}


def merged(host: Host, text: str, changes: Json) -> str:
    if not host.is_toml:
        text = text if jsonc.to_strict_json(text).strip() else text + "{}\n"
        for name, entry in changes.items():
            text = jsonc.set_member(text, [host.section, name], entry)
        return text
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    section = document.setdefault(host.section, tomlkit.table(is_super_table=True))
    for name, entry in changes.items():
        if entry is None:
            del section[name]
        else:
            section[name] = entry
    return tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in text else "\n")


def sync_hosts(account: Account, *, dry_run: bool) -> bool:
    """Whether every file could be read and written."""
    told, is_well = login.build_api_client(account).json("setup/"), True
    found = list(find_installed_hosts())
    for host, file in found:
        try:
            _sync_file(account, told, host, file, dry_run)
        except (ConfigParseError, OSError, ValueError, TOMLKitError) as error:
            print(f"{host.title}: {file} was left as it is: {error}")
            is_well = False
    if not found:
        print("No host was found. Start yours once, or use the Connect page.")
    return is_well


def _sync_file(account: Account, told: Json, host: Host, file: Path, dry_run: bool) -> None:
    content = file.read_bytes() if file.exists() else b""
    text = decode_config(content)
    held = read_center_entries(host, text)
    token = account.tokens.get(host.name, NEW_TOKEN) if dry_run else login.ensure_host_token(account, host.name)
    wanted = wanted_entries(host, account, told, token)
    changes = {name: wanted.get(name) for name in held | wanted if held.get(name) != wanted.get(name)}
    new_text = merged(host, text, changes)
    if read_center_entries(host, new_text) != wanted:
        raise ConfigParseError("the center's entries could not be merged into it.")
    print(f"{host.title}: {file} {'is up to date' if not changes else 'would change' if dry_run else 'is updated'}.")
    for name in changes if dry_run else ():
        for sign, entry in (("-", held.get(name)), ("+", wanted.get(name))):
            if entry:
                print(f"  {sign} {name}:", re.sub(r"mcpc_[-\w]+", "mcpc_…", json.dumps(entry, ensure_ascii=False)))
    if changes and not dry_run:
        if content:
            write_private(file.with_name(f"{file.name}.{time.strftime('%Y%m%d-%H%M%S')}.bak"), content)
        write_private(file, new_text.encode(json.detect_encoding(content)))
    if others := [entry.name for entry in read_entries(text) if entry.enabled and entry.name not in held]:
        print(f"  These bypass the center: {', '.join(others)}")
