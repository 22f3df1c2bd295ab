"""What is known of a host, and the files that are written from it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import PurePosixPath
from typing import Any

import tomlkit

from mcpcenter.hosts.size_limits import ListSize, ResultLimit

Json = dict[str, Any]
ENTRY_NAME = "mcp-center"
LOCAL_PREFIX = "center-"  # Of the entries that run local servers.
TOKEN_VARIABLE = "MCPCENTER_TOKEN"
TOKEN_PLACEHOLDER = "<YOUR_TOKEN>"
SYSTEM_TITLES = {"darwin": "macOS", "win32": "Windows", "linux": "Linux"}
APP_FOLDERS = {"darwin": "~/Library/Application Support", "win32": "%APPDATA%", "linux": "~/.config"}


@dataclass(frozen=True, slots=True)
class ConnectionSettings:
    url: str
    seconds: int  # For a call. Longer than the center's wait.
    quiet: Sequence[str] = ()  # The tools that may run without a prompt.
    prompted: Sequence[str] = ()
    token: str | None = None
    oauth: bool = False  # The host signs in by itself, and needs no token.


@dataclass(frozen=True, slots=True)
class ExtraFile:
    paths: tuple[str, ...]
    content: Callable[[ConnectionSettings, Json], Json]  # From the setup and the center's entry.


def _stdio(command: Sequence[str]) -> Json:
    return {"command": command[0], "args": list(command[1:])}


@dataclass(frozen=True, slots=True)
class Host:
    name: str
    title: str
    build_remote_entry: Callable[[ConnectionSettings, Json], Json]  # From the setup and the headers.
    user_files: tuple[str, ...] = ()  # The usual one first. APP is the system's folder for programs' settings.
    project_file: str = ""
    variable: str = ""  # How it names an environment variable, if it can.
    section: str = "mcpServers"
    build_stdio_entry: Callable[[Sequence[str]], Json] = _stdio
    needs_bridge: bool = False
    build_extra_settings: Callable[[ConnectionSettings], Json] = lambda setup: {}  # Settings outside the entry.
    extra_files: dict[str, ExtraFile] = field(default_factory=dict)
    build_install_link: Callable[[Json], str] | None = None  # A link or a command, from the entry.
    list_limit: ListSize = field(default_factory=ListSize)
    result_limit: ResultLimit = field(default_factory=ResultLimit)
    windows_file: str = ""  # Where it differs by more than APP.

    @property
    def path(self) -> str:
        return self.project_file or next(iter(self.user_files), "mcp.json")

    @property
    def is_toml(self) -> bool:
        return self.path.endswith(".toml")

    def list_user_files(self, system: str) -> list[str]:
        files = [self.windows_file] if self.windows_file and system == "win32" else self.user_files
        return [format_path(path, system) for path in files]

    def build_entry(self, setup: ConnectionSettings) -> Json:
        """Without a token it names a variable or a placeholder, so a team can commit it."""
        if setup.oauth:
            return {key: value for key, value in self.build_remote_entry(setup, {}).items() if value != {}}
        token = setup.token or (self.variable % TOKEN_VARIABLE if self.variable else TOKEN_PLACEHOLDER)
        return self.build_remote_entry(setup, {"Authorization": f"Bearer {token}"})

    def render_file(self, setup: ConnectionSettings, which: str = "") -> tuple[str, str]:
        """The name and text of its config, or of one of its other files."""
        entry = self.build_entry(setup)
        if which:
            path, document = self.extra_files[which].paths[0], self.extra_files[which].content(setup, entry)
        else:
            path, document = self.path, {self.section: {ENTRY_NAME: entry}} | self.build_extra_settings(setup)
        text = tomlkit.dumps(document) if path.endswith(".toml") else json.dumps(document, indent=2) + "\n"
        return PurePosixPath(path).name, text


def is_center_entry(name: str, entry: object) -> bool:
    return name == ENTRY_NAME or (name.startswith(LOCAL_PREFIX) and "mcpcenter.pyz" in str(entry))


def format_path(path: str, system: str) -> str:
    path = path.replace("APP/", APP_FOLDERS[system] + "/", 1) if path.startswith("APP/") else path
    return path.replace("~", "%USERPROFILE%", 1).replace("/", "\\") if system == "win32" else path


def nest_under(keys: str, value: Any) -> Json:
    document: Json = reduce(lambda inner, key: {key: inner}, reversed(keys.split(".")), value)
    return document
