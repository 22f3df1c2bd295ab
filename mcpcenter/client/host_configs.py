"""Finds the config files of the hosts on this machine, edits the center's entries in them, and backs them up."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

import tomlkit

from mcpcenter.client.private_files import expand_path, get_system, write_private_file
from mcpcenter.hosts import jsonc
from mcpcenter.hosts.config_format import Host, Json, is_center_entry
from mcpcenter.hosts.config_parsing import parse_documents
from mcpcenter.hosts.supported_hosts import HOSTS


def find_installed_hosts() -> Iterator[tuple[Host, Path]]:
    """Yield each host that has made its config file, or a folder of its own for it, together with that file."""
    for host in HOSTS.values():
        for file in map(expand_path, host.list_user_files(get_system())):
            if file.exists():
                yield host, file
            elif file.parent != Path.home() and file.parent.is_dir():
                jsonc_file = file.with_suffix(".jsonc")
                yield host, jsonc_file if jsonc_file.exists() else file


def read_center_entries(host: Host, text: str) -> Json:
    """Return the entries in a host's config that the client manages, by name."""
    [config] = parse_documents(text)
    section = config.get(host.section) if isinstance(config, dict) else None
    if not isinstance(section, dict):
        return {}
    return {name: entry for name, entry in section.items() if is_center_entry(name, entry)}


def apply_changes(host: Host, text: str, changes: Json) -> str:
    """Return a config with these entries set, or removed where they are None. All else stays as it was typed."""
    if host.is_toml:
        return _apply_toml_changes(host, text, changes)
    if not jsonc.to_strict_json(text).strip():
        text += "{}\n"
    for name, entry in changes.items():
        text = jsonc.set_member(text, [host.section, name], entry)
    return text


def write_with_backup(file: Path, text: str, old_content: bytes) -> None:
    """Write a config in the encoding that it had, and keep what it held in a dated `.bak` file beside it."""
    if old_content:
        write_private_file(file.with_name(f"{file.name}.{time.strftime('%Y%m%d-%H%M%S')}.bak"), old_content)
    write_private_file(file, text.encode(json.detect_encoding(old_content)))


def _apply_toml_changes(host: Host, text: str, changes: Json) -> str:
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    section = document.setdefault(host.section, tomlkit.table(is_super_table=True))
    for name, entry in changes.items():
        if entry is None:
            del section[name]
        else:
            section[name] = entry
    line_ending = "\r\n" if "\r\n" in text else "\n"
    return tomlkit.dumps(document).replace("\n", line_ending)
