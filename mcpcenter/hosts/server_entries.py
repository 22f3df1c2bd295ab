"""Reads the servers that a config defines, in the format of any host."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from mcpcenter.hosts.config_format import Json
from mcpcenter.hosts.config_parsing import ConfigParseError, parse_documents
from mcpcenter.hosts.server_json import convert_server_json
from mcpcenter.hosts.supported_hosts import HOSTS

MAX_SERVERS = 1000
SECTION_KEYS = sorted({host.section for host in HOSTS.values()})
URL_KEYS = ("httpUrl", "url", "serverUrl", "baseUrl")
# These are the names that hosts give to transports, in lower-case letters only.
TRANSPORT_NAMES = {
    "sse": "sse",
    "sseonly": "sse",
    "ssefirst": "sse",
    "http": "http",
    "streamablehttp": "http",
    "httponly": "http",
    "httpfirst": "http",
}
# Trae reads these among the headers and variables for itself. They are not meant for the server.
HOST_SETTING_NAMES = ("RUN_MCP_TIMEOUT_MS", "START_MCP_TIMEOUT_MS")
MCP_REMOTE_PATTERN = re.compile(r"(?:^|[/\\])mcp-remote(?:@|\.cmd$|$)")


@dataclass(frozen=True, slots=True)
class ServerEntry:
    """Describes one server as a host's config defines it."""

    name: str
    transport: str
    enabled: bool = True
    url: str = ""
    command: list[str] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    description: str = ""


def read_entries(text: str) -> list[ServerEntry]:
    """Return the servers in a config file or in pasted text, or raise `ConfigParseError`."""
    entries: list[ServerEntry] = []
    for document in parse_documents(text):
        entries.extend(_read_document(_as_dict(document)))
    if len(entries) > MAX_SERVERS:
        raise ConfigParseError(f"it is over the limit of {MAX_SERVERS} servers.")
    return entries


def _as_dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _as_strings(value: Any) -> list[str]:
    if not isinstance(value, list):
        return []
    return [str(item) for item in value if isinstance(item, str | int | float)]


def _as_string_dict(value: Any) -> dict[str, str]:
    """Return headers or variables as strings, without null values and without the host's own settings."""
    strings = {}
    for name, item in _as_dict(value).items():
        if item is not None and name not in HOST_SETTING_NAMES:
            strings[name] = str(item).lower() if isinstance(item, bool) else str(item)
    return strings


def _read_document(document: Json) -> Iterator[ServerEntry]:
    if published := convert_server_json(_as_dict(document.get("server")) or document):
        document = {"mcpServers": published}
    for scope, section in _find_sections(document):
        disabled = _as_strings(scope.get("disabledMcpServers"))
        disabled += _as_strings(_as_dict(scope.get("mcp")).get("excluded"))
        for key, settings in _as_dict(section).items():
            if entry := _read_entry(key, _as_dict(settings)):
                yield replace(entry, enabled=False) if key in disabled else entry


def _find_sections(document: Json) -> list[tuple[Json, Any]]:
    """Return each object that lists servers, after the scope that holds it: the file, a dev container or a project."""
    dev_container = _as_dict(_as_dict(document.get("customizations")).get("vscode"))
    projects = [_as_dict(project) for project in _as_dict(document.get("projects")).values()]
    sections = []
    for scope in (document, dev_container, *projects):
        sections += [(scope, scope[key]) for key in SECTION_KEYS if key in scope]
    sections += [(scope, section["servers"]) for scope, section in sections if "servers" in _as_dict(section)]
    if not sections and all(isinstance(value, dict) for value in document.values()):
        return [(document, document)]  # It is a fragment that holds only entries.
    return sections


def _read_entry(key: str, settings: Json) -> ServerEntry | None:
    """Return the server that one member of a section defines, or None if it defines none."""
    settings = settings | _as_dict(settings.get("transport"))
    if nested_command := _as_dict(settings.get("command")):
        settings = settings | nested_command | {"command": nested_command.get("path")}
    program = settings.get("command")
    command = _as_strings([program] if isinstance(program, str) and program else program)
    url_key = next((name for name in URL_KEYS if settings.get(name)), "")
    if settings.get("type") == "command" or not (command or isinstance(settings.get(url_key), str)):
        return None

    is_disabled = settings.get("disabled") is True or False in (settings.get("enabled"), settings.get("isActive"))
    entry = ServerEntry(
        name=str(settings.get("name") or key),
        transport="stdio",
        enabled=not is_disabled,
        description=str(settings.get("description") or ""),
    )
    declared_transport = str(settings.get("type") or settings.get("transportType") or settings.get("transport"))
    if url_key == "httpUrl":
        declared_transport = "http"
    prefers_url = url_key and declared_transport not in ("stdio", "local", "None")
    if command and not prefers_url:
        command += _as_strings(settings.get("args"))
        env = _as_string_dict(settings.get("env") or settings.get("environment"))
        return _unwrap_mcp_remote(entry, command, env) or replace(entry, command=command, env=env)
    return _make_remote(entry, str(settings[url_key]), declared_transport, _read_headers(settings))


def _read_headers(settings: Json) -> dict[str, str]:
    """Return an entry's headers. One that Codex takes from a variable gets `${VARIABLE}` as its value."""
    headers = _as_string_dict(settings.get("headers") or settings.get("http_headers"))
    for name, variable in _as_string_dict(settings.get("env_http_headers")).items():
        headers[name] = f"${{{variable}}}"
    if token_variable := settings.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{token_variable}}}"
    return headers


def _make_remote(entry: ServerEntry, url: str, declared_transport: str, headers: dict[str, str]) -> ServerEntry:
    """Return the entry with this URL. If no known transport is declared, the URL's path decides it."""
    path = re.split("[?#]", url)[0].rstrip("/")
    default_transport = "sse" if path.endswith("/sse") else "http"
    transport = TRANSPORT_NAMES.get(re.sub("[^a-z]", "", declared_transport.lower()), default_transport)
    return replace(entry, transport=transport, url=url.strip(), headers=headers)


def _unwrap_mcp_remote(entry: ServerEntry, command: list[str], env: dict[str, str]) -> ServerEntry | None:
    """Return the server behind an `mcp-remote` wrapper, or None if the command is no such wrapper."""
    start = next((position for position, word in enumerate(command) if MCP_REMOTE_PATTERN.search(word)), None)
    if start is None:
        return None
    words = command[start:]
    url = next((word for word in words if word.startswith(("http://", "https://"))), None)
    if url is None:
        return None
    declared_transport = ""
    headers = {}
    for option, argument in pairwise(words):
        if option == "--transport":
            declared_transport = argument
        elif option == "--header":
            name, _, value = argument.partition(":")
            headers[name] = re.sub(r"\$\{(\w+)\}", lambda variable: env.get(variable[1], variable[0]), value.strip())
    return _make_remote(entry, url, declared_transport, headers)
