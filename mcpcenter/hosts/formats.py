"""The hosts, and the config file that points each of them at the center."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import tomlkit

ENTRY_NAME = "mcp-center"
TOKEN_VARIABLE = "MCPCENTER_TOKEN"


@dataclass(frozen=True, slots=True)
class Host:
    name: str
    title: str
    path: str
    section: str
    entry: Callable[[str], dict[str, Any]]

    @property
    def file_name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def media_type(self) -> str:
        return "application/toml" if self.path.endswith(".toml") else "application/json"

    def config(self, url: str) -> str:
        """It names the variable that holds the token, and never a token, so a team can commit it."""
        document = {self.section: {ENTRY_NAME: self.entry(url)}}
        return tomlkit.dumps(document) if self.path.endswith(".toml") else json.dumps(document, indent=2) + "\n"


def _bearer(variable: str) -> dict[str, str]:
    return {"Authorization": "Bearer " + variable % TOKEN_VARIABLE}


HOSTS = {
    host.name: host
    for host in (
        Host(
            "claude-code",
            "Claude Code",
            ".mcp.json",
            "mcpServers",
            lambda url: {"type": "http", "url": url, "headers": _bearer("${%s}")},
        ),
        Host(
            "cursor",
            "Cursor",
            ".cursor/mcp.json",
            "mcpServers",
            lambda url: {"url": url, "headers": _bearer("${env:%s}")},
        ),
        Host(
            "codex",
            "Codex",
            "~/.codex/config.toml",
            "mcp_servers",
            lambda url: {"url": url, "bearer_token_env_var": TOKEN_VARIABLE},
        ),
    )
}
