"""The servers that any host's settings define."""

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
SECTIONS = sorted({host.section for host in HOSTS.values()})
URL_KEYS = ("httpUrl", "url", "serverUrl", "baseUrl")
TRANSPORTS = {"sse": "sse", "sseonly": "sse", "ssefirst": "sse"} | dict.fromkeys(
    ("http", "streamablehttp", "httponly", "httpfirst"), "http"
)
HOSTS_OWN = ("RUN_MCP_TIMEOUT_MS", "START_MCP_TIMEOUT_MS")


@dataclass(frozen=True, slots=True)
class ServerEntry:
    name: str
    transport: str
    enabled: bool = True
    url: str = ""
    command: list[str] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    description: str = ""


def read_entries(text: str) -> list[ServerEntry]:
    found = [entry for document in parse_documents(text) for entry in _in_document(_mapping(document))]
    if len(found) > MAX_SERVERS:
        raise ConfigParseError(f"it is over the limit of {MAX_SERVERS} servers.")
    return found


def _mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _texts(value: Any) -> list[str]:
    return [str(item) for item in value if isinstance(item, str | int | float)] if isinstance(value, list) else []


def _pairs(value: Any) -> dict[str, str]:
    given = {name: item for name, item in _mapping(value).items() if item is not None and name not in HOSTS_OWN}
    return {name: str(item).lower() if isinstance(item, bool) else str(item) for name, item in given.items()}


def _in_document(document: Json) -> Iterator[ServerEntry]:
    if published := convert_server_json(_mapping(document.get("server")) or document):
        document = {"mcpServers": published}
    editor = _mapping(_mapping(document.get("customizations")).get("vscode"))
    scopes = [document, editor, *map(_mapping, _mapping(document.get("projects")).values())]
    sections = [(scope, scope[key]) for scope in scopes for key in SECTIONS if key in scope]
    sections += [(scope, section["servers"]) for scope, section in sections if "servers" in _mapping(section)]
    if not sections and all(isinstance(value, dict) for value in document.values()):
        sections = [(document, document)]  # A fragment.
    for scope, section in sections:
        off = _texts(scope.get("disabledMcpServers")) + _texts(_mapping(scope.get("mcp")).get("excluded"))
        for key, settings in _mapping(section).items():
            if entry := _entry(key, _mapping(settings)):
                yield replace(entry, enabled=False) if key in off else entry


def _entry(key: str, given: Json) -> ServerEntry | None:
    given = given | _mapping(given.get("transport"))
    if nested := _mapping(given.get("command")):
        given = given | nested | {"command": nested.get("path")}
    program, url_key = given.get("command"), next((name for name in URL_KEYS if given.get(name)), "")
    command = _texts([program] if isinstance(program, str) and program else program)
    if given.get("type") == "command" or not (command or isinstance(given.get(url_key), str)):
        return None
    is_off = given.get("disabled") is True or False in (given.get("enabled"), given.get("isActive"))
    about: Json = {"name": str(given.get("name") or key), "description": str(given.get("description") or "")}
    about["enabled"] = not is_off
    declared = (
        "http"
        if url_key == "httpUrl"
        else str(given.get("type") or given.get("transportType") or given.get("transport"))
    )
    if command and not (url_key and declared not in ("stdio", "local", "None")):
        command, env = command + _texts(given.get("args")), _pairs(given.get("env") or given.get("environment"))
        return _unwrapped(command, env, about) or ServerEntry(transport="stdio", command=command, env=env, **about)
    headers = _pairs(given.get("headers") or given.get("http_headers"))
    headers |= {name: f"${{{variable}}}" for name, variable in _pairs(given.get("env_http_headers")).items()}
    if variable := given.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{variable}}}"
    return _remote(str(given[url_key]), declared, headers, about)


def _remote(url: str, declared: str, headers: dict[str, str], about: Json) -> ServerEntry:
    by_path = "sse" if re.split("[?#]", url)[0].rstrip("/").endswith("/sse") else "http"
    transport = TRANSPORTS.get(re.sub("[^a-z]", "", declared.lower()), by_path)
    return ServerEntry(transport=transport, url=url.strip(), headers=headers, **about)


def _unwrapped(command: list[str], env: dict[str, str], about: Json) -> ServerEntry | None:
    """The server behind an `mcp-remote` wrapper."""
    start = next(
        (at for at, word in enumerate(command) if re.search(r"(?:^|[/\\])mcp-remote(?:@|\.cmd$|$)", word)), None
    )
    url = next((word for word in command[start:] if word.startswith(("http://", "https://"))), None)
    if start is None or url is None:
        return None
    options = list(pairwise(command[start:]))
    lines = (value.partition(":") for option, value in options if option == "--header")
    headers = {
        name: re.sub(r"\$\{(\w+)\}", lambda use: env.get(use[1], use[0]), value.strip()) for name, _, value in lines
    }
    return _remote(url, dict(options).get("--transport", ""), headers, about)
