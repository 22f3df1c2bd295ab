"""What is known of a host, and the files that are written from it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import PurePosixPath
from typing import Any

import tomlkit

from mcpcenter.hosts.limits import ListSize, ResultLimit

Json = dict[str, Any]
ENTRY_NAME = "mcp-center"
LOCAL_PREFIX = "center-"  # Of the entries that run local servers.
TOKEN_VARIABLE = "MCPCENTER_TOKEN"
TOKEN_PLACEHOLDER = "<YOUR_TOKEN>"
SYSTEMS = {"darwin": "macOS", "win32": "Windows", "linux": "Linux"}
APP_FOLDERS = {"darwin": "~/Library/Application Support", "win32": "%APPDATA%", "linux": "~/.config"}


@dataclass(frozen=True, slots=True)
class Setup:
    url: str
    seconds: int  # For a call. Longer than the center's wait.
    quiet: Sequence[str] = ()  # The tools that may run without a prompt.
    prompted: Sequence[str] = ()
    token: str | None = None
    oauth: bool = False  # The host signs in by itself, and needs no token.


@dataclass(frozen=True, slots=True)
class File:
    paths: tuple[str, ...]
    content: Callable[[Setup, Json], Json]  # From the setup and the center's entry.


def _stdio(command: Sequence[str]) -> Json:
    return {"command": command[0], "args": list(command[1:])}


@dataclass(frozen=True, slots=True)
class Host:
    name: str
    title: str
    remote: Callable[[Setup, Json], Json]  # From the setup and the headers.
    user_files: tuple[str, ...] = ()  # The usual one first. APP is the system's folder for programs' settings.
    project_file: str = ""
    variable: str = ""  # How it names an environment variable, if it can.
    section: str = "mcpServers"
    stdio: Callable[[Sequence[str]], Json] = _stdio
    needs_bridge: bool = False
    beside: Callable[[Setup], Json] = lambda setup: {}  # Settings outside the entry.
    more_files: dict[str, File] = field(default_factory=dict)
    install: Callable[[Json], str] | None = None  # A link or a command, from the entry.
    limit: ListSize = field(default_factory=ListSize)
    result_limit: ResultLimit = field(default_factory=ResultLimit)
    windows_file: str = ""  # Where it differs by more than APP.

    @property
    def path(self) -> str:
        return self.project_file or next(iter(self.user_files), "mcp.json")

    @property
    def is_toml(self) -> bool:
        return self.path.endswith(".toml")

    def files_on(self, system: str) -> list[str]:
        files = [self.windows_file] if self.windows_file and system == "win32" else self.user_files
        return [spelled(path, system) for path in files]

    def entry(self, setup: Setup) -> Json:
        """Without a token it names a variable or a placeholder, so a team can commit it."""
        if setup.oauth:
            return {key: value for key, value in self.remote(setup, {}).items() if value != {}}
        token = setup.token or (self.variable % TOKEN_VARIABLE if self.variable else TOKEN_PLACEHOLDER)
        return self.remote(setup, {"Authorization": f"Bearer {token}"})

    def file(self, setup: Setup, which: str = "") -> tuple[str, str]:
        """The name and text of its config, or of one of its other files."""
        entry = self.entry(setup)
        if which:
            path, document = self.more_files[which].paths[0], self.more_files[which].content(setup, entry)
        else:
            path, document = self.path, {self.section: {ENTRY_NAME: entry}} | self.beside(setup)
        text = tomlkit.dumps(document) if path.endswith(".toml") else json.dumps(document, indent=2) + "\n"
        return PurePosixPath(path).name, text


def is_centers_own(name: str, entry: object) -> bool:
    return name == ENTRY_NAME or (name.startswith(LOCAL_PREFIX) and "mcpcenter.pyz" in str(entry))


def spelled(path: str, system: str) -> str:
    path = path.replace("APP/", APP_FOLDERS[system] + "/", 1) if path.startswith("APP/") else path
    return path.replace("~", "%USERPROFILE%", 1).replace("/", "\\") if system == "win32" else path


def nested(keys: str, value: Any) -> Json:
    document: Json = reduce(lambda inner, key: {key: inner}, reversed(keys.split(".")), value)
    return document
