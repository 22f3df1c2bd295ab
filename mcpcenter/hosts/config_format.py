"""Defines what the center knows about a host, and writes config files from that."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import tomlkit

from mcpcenter.hosts.types import ListSize, ResultLimit

Json = dict[str, Any]
ENTRY_NAME = "mcp-center"
LOCAL_PREFIX = "center-"  # It begins the names of the entries that run local servers.
TOKEN_VARIABLE = "MCPCENTER_TOKEN"
TOKEN_PLACEHOLDER = "<YOUR_TOKEN>"
SYSTEM_TITLES = {"darwin": "macOS", "win32": "Windows", "linux": "Linux"}
APP_FOLDERS = {"darwin": "~/Library/Application Support", "win32": "%APPDATA%", "linux": "~/.config"}


@dataclass(frozen=True, slots=True)
class ConnectionSettings:
    """Says how a member's hosts connect to the center. The API sends the fields to the client by name."""

    url: str
    seconds: int  # The host's timeout for a call. It is longer than the center's wait.
    quiet: Sequence[str] = ()  # The tools that may run without a prompt.
    prompted: Sequence[str] = ()  # The tools that the host should ask about.
    token: str | None = None
    oauth: bool = False  # The host signs in by itself, and needs no token.


@dataclass(frozen=True, slots=True)
class ExtraFile:
    """Describes a file that a host reads beside its config, such as its permissions or its managed settings."""

    paths: tuple[str, ...]
    build_content: Callable[[ConnectionSettings, Json], Json]  # It takes the settings and the center's entry.


def _build_usual_stdio_entry(command: Sequence[str]) -> Json:
    return {"command": command[0], "args": list(command[1:])}


@dataclass(frozen=True, slots=True)
class Host:
    """Describes one host: where its config is, what an entry there looks like, and what its limits are."""

    name: str
    title: str
    build_remote_entry: Callable[[ConnectionSettings, Json], Json]  # It takes the settings and the headers.
    user_files: tuple[str, ...] = ()  # The usual one is first. APP is the system's folder for programs' settings.
    project_file: str = ""
    variable: str = ""  # The format in which its config refers to an environment variable, if it can.
    section: str = "mcpServers"  # The key under which its config lists servers.
    build_stdio_entry: Callable[[Sequence[str]], Json] = _build_usual_stdio_entry
    needs_bridge: bool = False  # It cannot use Streamable HTTP, so the client connects it over stdio.
    build_extra_settings: Callable[[ConnectionSettings], Json] = lambda settings: {}  # These go outside the entry.
    extra_files: dict[str, ExtraFile] = field(default_factory=dict)
    build_install_link: Callable[[Json], str] | None = None  # It takes the entry, and may return a command instead.
    list_limit: ListSize = field(default_factory=ListSize)
    result_limit: ResultLimit = field(default_factory=ResultLimit)
    windows_file: str = ""  # It is set where the path on Windows differs by more than APP.

    @property
    def path(self) -> str:
        """Return the config file that a download is meant for: the project's, or else the user's."""
        return self.project_file or next(iter(self.user_files), "mcp.json")

    @property
    def is_toml(self) -> bool:
        return self.path.endswith(".toml")

    def list_user_files(self, system: str) -> list[str]:
        """Return where a user's config may be on an operating system, which is named as in `sys.platform`."""
        files = [self.windows_file] if self.windows_file and system == "win32" else self.user_files
        return [format_path(path, system) for path in files]

    def build_entry(self, settings: ConnectionSettings) -> Json:
        """Return the center's entry. Without a token it names a variable or a placeholder, so a team can commit it."""
        if settings.oauth:
            entry = self.build_remote_entry(settings, {})
            return {key: value for key, value in entry.items() if value != {}}
        placeholder = self.variable % TOKEN_VARIABLE if self.variable else TOKEN_PLACEHOLDER
        return self.build_remote_entry(settings, {"Authorization": f"Bearer {settings.token or placeholder}"})

    def render_file(self, settings: ConnectionSettings, extra_file_name: str = "") -> tuple[str, str]:
        """Return the file name and the text of the host's config, or of one of its extra files."""
        entry = self.build_entry(settings)
        if extra_file_name:
            extra_file = self.extra_files[extra_file_name]
            path = extra_file.paths[0]
            document = extra_file.build_content(settings, entry)
        else:
            path = self.path
            document = {self.section: {ENTRY_NAME: entry}} | self.build_extra_settings(settings)
        text = tomlkit.dumps(document) if path.endswith(".toml") else json.dumps(document, indent=2) + "\n"
        return PurePosixPath(path).name, text


def is_center_entry(name: str, entry: object) -> bool:
    """Return whether an entry in a host's config is the center's own, or runs a local server through the client."""
    return name == ENTRY_NAME or (name.startswith(LOCAL_PREFIX) and "mcpcenter.pyz" in str(entry))


def format_path(path: str, system: str) -> str:
    """Return a path as it is written on an operating system, with a leading APP replaced."""
    if path.startswith("APP/"):
        path = APP_FOLDERS[system] + path.removeprefix("APP")
    if system == "win32":
        return path.replace("~", "%USERPROFILE%", 1).replace("/", "\\")
    return path


def nest_under(dotted_keys: str, value: Any) -> Json:
    """Return `value` within one object for each key, so that "a.b" gives `{"a": {"b": value}}`."""
    key, _, inner_keys = dotted_keys.partition(".")
    return {key: nest_under(inner_keys, value) if inner_keys else value}
