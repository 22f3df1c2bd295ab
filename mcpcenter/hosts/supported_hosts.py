"""The hosts. Adding one is one entry here."""

import json
import shlex
from base64 import b64encode
from collections.abc import Callable
from urllib.parse import quote

from mcpcenter.hosts.config_format import (
    ENTRY_NAME,
    TOKEN_VARIABLE,
    ConnectionSettings,
    ExtraFile,
    Host,
    Json,
    nest_under,
)
from mcpcenter.hosts.size_limits import ListSize, ResultLimit


def _plain(key: str = "url", **more: str) -> Callable[[ConnectionSettings, Json], Json]:
    return lambda setup, headers: {**more, key: setup.url, "headers": headers}


def _timed(key: str = "url", **more: str) -> Callable[[ConnectionSettings, Json], Json]:
    return lambda setup, headers: {**more, key: setup.url, "headers": headers, "timeout": setup.seconds * 1000}


def _compact(value: Json) -> str:
    return json.dumps(value, separators=(",", ":"))


def _encoded(text: str) -> str:
    return quote(b64encode(text.encode()), safe="")


def _codex(setup: ConnectionSettings, headers: Json) -> Json:
    bearer: Json = {"http_headers": headers} if setup.token or setup.oauth else {"bearer_token_env_var": TOKEN_VARIABLE}
    tools = {"tools": {name: {"approval_mode": "approve"} for name in setup.quiet}} if setup.quiet else {}
    return {"url": setup.url} | bearer | {"tool_timeout_sec": setup.seconds} | tools


def _mcp_remote(setup: ConnectionSettings, headers: Json) -> Json:
    """Windows mangles an argument with a space in it, so the header's value goes by a variable."""
    arguments = [
        "-y",
        "mcp-remote@0.18.3",
        setup.url,
        *["--header", "Authorization:${AUTH}"] * bool(headers),
        "--transport",
        "http-only",
    ]
    insecure = ["--allow-http"] if setup.url.startswith("http:") else []
    return {"command": "npx", "args": arguments + insecure, "env": headers and {"AUTH": headers["Authorization"]}}


def _system_settings(linux: str, macos: str) -> dict[str, ExtraFile]:
    folders = (f"/etc/{linux}/", f"/Library/Application Support/{macos}/", f"C:\\ProgramData\\{linux}\\")
    return {
        "managed": ExtraFile(
            tuple(folder + "settings.json" for folder in folders),
            lambda setup, entry: {"mcpServers": {ENTRY_NAME: entry}, "mcp": {"allowed": [ENTRY_NAME]}},
        )
    }


CLAUDE_FOLDERS = ("/etc/claude-code/", "/Library/Application Support/ClaudeCode/", "C:\\Program Files\\ClaudeCode\\")
_HOSTS = (
    Host(
        "claude-code",
        "Claude Code",
        _timed(type="http"),
        ("~/.claude.json",),
        ".mcp.json",
        "${%s}",
        extra_files={
            "permissions": ExtraFile(
                (".claude/settings.json",),
                lambda setup, entry: nest_under(
                    "permissions.allow", [f"mcp__{ENTRY_NAME}__{name}" for name in setup.quiet]
                ),
            ),
            "managed": ExtraFile(
                tuple(folder + "managed-mcp.json" for folder in CLAUDE_FOLDERS),
                lambda setup, entry: {"mcpServers": {ENTRY_NAME: entry}},
            ),
        },
        build_install_link=lambda entry: shlex.join(
            ["claude", "mcp", "add-json", "--scope", "user", ENTRY_NAME, _compact(entry)]
        ),
        list_limit=ListSize(longest=2048),
        result_limit=ResultLimit(bytes=50_000, error_bytes=10_000),
    ),
    Host(
        "claude-desktop", "Claude Desktop", _mcp_remote, ("APP/Claude/claude_desktop_config.json",), needs_bridge=True
    ),
    Host(
        "cursor",
        "Cursor",
        _plain(),
        ("~/.cursor/mcp.json",),
        ".cursor/mcp.json",
        "${env:%s}",
        extra_files={
            "permissions": ExtraFile(
                (".cursor/permissions.json",),
                lambda setup, entry: {"mcpAllowlist": [f"{ENTRY_NAME}:{name}" for name in setup.quiet]},
            )
        },
        build_install_link=lambda entry: (
            f"cursor://anysphere.cursor-deeplink/mcp/install?name={ENTRY_NAME}&config={_encoded(_compact(entry))}"
        ),
    ),
    Host(
        "codex",
        "Codex",
        _codex,
        ("~/.codex/config.toml",),
        variable="%s",
        section="mcp_servers",
        extra_files={
            "managed": ExtraFile(
                ("/etc/codex/requirements.toml", "%ProgramData%\\OpenAI\\Codex\\requirements.toml"),
                lambda setup, entry: nest_under(f"mcp_servers.{ENTRY_NAME}.identity.url", setup.url),
            )
        },
        result_limit=ResultLimit(bytes=12_000),
    ),
    Host(
        "vscode",
        "VS Code",
        _plain(type="http"),
        ("APP/Code/User/mcp.json",),
        ".vscode/mcp.json",
        "${env:%s}",
        "servers",
        build_install_link=lambda entry: "vscode:mcp/install?" + quote(_compact({"name": ENTRY_NAME} | entry), safe=""),
        list_limit=ListSize(tools=128),
    ),
    Host(
        "trae",
        "Trae",
        lambda setup, headers: {"url": setup.url, "headers": headers | {"RUN_MCP_TIMEOUT_MS": f"{setup.seconds}000"}},
        ("APP/Trae CN/User/mcp.json", "APP/Trae/User/mcp.json"),
        build_install_link=lambda entry: (
            f"trae-cn://trae.ai-ide/mcp-import?type=http&name={ENTRY_NAME}&config={_encoded(_compact(entry))}"
        ),
        list_limit=ListSize(tools=40, characters=8000),
    ),
    Host(
        "lingma",
        "Lingma / Qoder",
        _plain(),
        ("APP/Lingma/SharedClientCache/mcp.json", "APP/Qoder/SharedClientCache/mcp.json"),
        needs_bridge=True,  # Lingma's guide knows no Streamable HTTP.
        build_install_link=lambda entry: (
            f"qoder://aicoding.aicoding-deeplink/mcp/add?name={ENTRY_NAME}"
            f"&config={_encoded(quote(_compact(entry), safe=''))}"
        ),
    ),
    Host(
        "gemini",
        "Gemini CLI",
        _timed("httpUrl"),
        ("~/.gemini/settings.json",),
        ".gemini/settings.json",
        "${%s}",
        extra_files=_system_settings("gemini-cli", "GeminiCli"),
        result_limit=ResultLimit(bytes=40_000),
    ),
    Host(
        "qwen",
        "Qwen Code",
        _timed("httpUrl"),
        ("~/.qwen/settings.json",),
        ".qwen/settings.json",
        "${%s}",
        extra_files=_system_settings("qwen-code", "QwenCode"),
        result_limit=ResultLimit(bytes=28_000, error_bytes=10_000),
    ),
    Host(
        "opencode",
        "OpenCode",
        lambda setup, headers: _timed(type="remote")(setup, headers) | ({} if setup.oauth else {"oauth": False}),
        ("~/.config/opencode/opencode.json",),
        "opencode.json",
        "{env:%s}",
        "mcp",
        build_stdio_entry=lambda command: {"type": "local", "command": list(command)},
        result_limit=ResultLimit(bytes=51_200, lines=2000),
        build_extra_settings=lambda setup: {
            "permission": {f"{ENTRY_NAME}_*": "ask"} | {f"{ENTRY_NAME}_{name}": "allow" for name in setup.quiet}
        },
    ),
    Host(
        "windsurf",
        "Windsurf",
        _plain("serverUrl"),
        ("~/.codeium/windsurf/mcp_config.json",),
        variable="${env:%s}",
        list_limit=ListSize(tools=100),
    ),
    Host(
        "cline",
        "Cline",
        lambda setup, headers: (
            _plain(type="streamableHttp")(setup, headers) | {"timeout": setup.seconds, "autoApprove": list(setup.quiet)}
        ),
        (
            "~/.cline/data/settings/cline_mcp_settings.json",
            "APP/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
        ),
        variable="${env:%s}",
    ),
    Host(
        "zed",
        "Zed",
        _plain(),
        ("~/.config/zed/settings.json",),
        section="context_servers",
        build_extra_settings=lambda setup: (
            {"context_server_timeout": min(setup.seconds, 600)}
            | nest_under(
                "agent.tool_permissions.tools",
                {f"mcp:{ENTRY_NAME}:{name}": {"default": "allow"} for name in setup.quiet},
            )
        ),
        windows_file="APP/Zed/settings.json",
    ),
    Host(
        "cherry-studio",
        "Cherry Studio",
        lambda setup, headers: (
            _plain("baseUrl", type="streamableHttp")(setup, headers)
            | {"isActive": True, "timeout": setup.seconds, "disabledAutoApproveTools": list(setup.prompted)}
        ),
        build_install_link=lambda entry: (
            "cherrystudio://mcp/install?servers=" + _encoded(_compact({"mcpServers": {ENTRY_NAME: entry}}))
        ),
    ),
    Host("generic", "Another host", _plain(type="http")),
)
HOSTS = {host.name: host for host in _HOSTS}
