"""Lists the supported hosts. A new host is one more entry in the table at its end."""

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
from mcpcenter.hosts.types import ListSize, ResultLimit

EntryBuilder = Callable[[ConnectionSettings, Json], Json]
CLAUDE_FOLDERS = ("/etc/claude-code/", "/Library/Application Support/ClaudeCode/", "C:\\Program Files\\ClaudeCode\\")


def _make_entry_builder(url_key: str = "url", **fixed: str) -> EntryBuilder:
    """Return a builder of entries that hold the `fixed` members, the URL and the headers."""
    return lambda settings, headers: {**fixed, url_key: settings.url, "headers": headers}


def _make_timed_entry_builder(url_key: str = "url", **fixed: str) -> EntryBuilder:
    """Return a builder of entries that also hold a timeout in milliseconds."""
    build_entry = _make_entry_builder(url_key, **fixed)
    return lambda settings, headers: build_entry(settings, headers) | {"timeout": settings.seconds * 1000}


def _build_codex_entry(settings: ConnectionSettings, headers: Json) -> Json:
    entry: Json = {"url": settings.url}
    if settings.token or settings.oauth:
        entry["http_headers"] = headers
    else:
        entry["bearer_token_env_var"] = TOKEN_VARIABLE
    entry["tool_timeout_sec"] = settings.seconds
    if settings.quiet:
        entry["tools"] = {name: {"approval_mode": "approve"} for name in settings.quiet}
    return entry


def _build_mcp_remote_entry(settings: ConnectionSettings, headers: Json) -> Json:
    arguments = ["-y", "mcp-remote@0.18.3", settings.url]
    env = {}
    if headers:  # Windows mangles an argument with a space in it, so the header's value goes by a variable.
        arguments += ["--header", "Authorization:${AUTH}"]
        env["AUTH"] = headers["Authorization"]
    arguments += ["--transport", "http-only"]
    if settings.url.startswith("http:"):
        arguments.append("--allow-http")
    return {"command": "npx", "args": arguments, "env": env}


def _build_trae_entry(settings: ConnectionSettings, headers: Json) -> Json:
    return {"url": settings.url, "headers": headers | {"RUN_MCP_TIMEOUT_MS": f"{settings.seconds}000"}}


def _build_opencode_entry(settings: ConnectionSettings, headers: Json) -> Json:
    entry = {"type": "remote", "url": settings.url, "headers": headers, "timeout": settings.seconds * 1000}
    return entry if settings.oauth else entry | {"oauth": False}


def _build_opencode_settings(settings: ConnectionSettings) -> Json:
    allowed = {f"{ENTRY_NAME}_{name}": "allow" for name in settings.quiet}
    return {"permission": {f"{ENTRY_NAME}_*": "ask"} | allowed}


def _build_cline_entry(settings: ConnectionSettings, headers: Json) -> Json:
    return {
        "type": "streamableHttp",
        "url": settings.url,
        "headers": headers,
        "timeout": settings.seconds,
        "autoApprove": list(settings.quiet),
    }


def _build_zed_settings(settings: ConnectionSettings) -> Json:
    allowed = {f"mcp:{ENTRY_NAME}:{name}": {"default": "allow"} for name in settings.quiet}
    return {"context_server_timeout": min(settings.seconds, 600)} | nest_under("agent.tool_permissions.tools", allowed)


def _build_cherry_studio_entry(settings: ConnectionSettings, headers: Json) -> Json:
    return {
        "type": "streamableHttp",
        "baseUrl": settings.url,
        "headers": headers,
        "isActive": True,
        "timeout": settings.seconds,
        "disabledAutoApproveTools": list(settings.prompted),
    }


def _describe_system_settings(folder_name: str, macos_folder_name: str) -> ExtraFile:
    """Return the managed settings of Gemini CLI, or of a host that is derived from it."""
    paths = (
        f"/etc/{folder_name}/settings.json",
        f"/Library/Application Support/{macos_folder_name}/settings.json",
        f"C:\\ProgramData\\{folder_name}\\settings.json",
    )
    return ExtraFile(
        paths, lambda settings, entry: {"mcpServers": {ENTRY_NAME: entry}, "mcp": {"allowed": [ENTRY_NAME]}}
    )


def _dump_compact(value: Json) -> str:
    return json.dumps(value, separators=(",", ":"))


def _encode_for_link(text: str) -> str:
    return quote(b64encode(text.encode()), safe="")


_HOSTS = (
    Host(
        "claude-code",
        "Claude Code",
        _make_timed_entry_builder(type="http"),
        user_files=("~/.claude.json",),
        project_file=".mcp.json",
        variable="${%s}",
        extra_files={
            "permissions": ExtraFile(
                (".claude/settings.json",),
                lambda settings, entry: nest_under(
                    "permissions.allow", [f"mcp__{ENTRY_NAME}__{name}" for name in settings.quiet]
                ),
            ),
            "managed": ExtraFile(
                tuple(folder + "managed-mcp.json" for folder in CLAUDE_FOLDERS),
                lambda settings, entry: {"mcpServers": {ENTRY_NAME: entry}},
            ),
        },
        build_install_link=lambda entry: shlex.join(
            ["claude", "mcp", "add-json", "--scope", "user", ENTRY_NAME, _dump_compact(entry)]
        ),
        list_limit=ListSize(longest=2048),
        result_limit=ResultLimit(bytes=50_000, error_bytes=10_000),
    ),
    Host(
        "claude-desktop",
        "Claude Desktop",
        _build_mcp_remote_entry,
        user_files=("APP/Claude/claude_desktop_config.json",),
        needs_bridge=True,
    ),
    Host(
        "cursor",
        "Cursor",
        _make_entry_builder(),
        user_files=("~/.cursor/mcp.json",),
        project_file=".cursor/mcp.json",
        variable="${env:%s}",
        extra_files={
            "permissions": ExtraFile(
                (".cursor/permissions.json",),
                lambda settings, entry: {"mcpAllowlist": [f"{ENTRY_NAME}:{name}" for name in settings.quiet]},
            )
        },
        build_install_link=lambda entry: (
            f"cursor://anysphere.cursor-deeplink/mcp/install?name={ENTRY_NAME}"
            f"&config={_encode_for_link(_dump_compact(entry))}"
        ),
    ),
    Host(
        "codex",
        "Codex",
        _build_codex_entry,
        user_files=("~/.codex/config.toml",),
        variable="%s",
        section="mcp_servers",
        extra_files={
            "managed": ExtraFile(
                ("/etc/codex/requirements.toml", "%ProgramData%\\OpenAI\\Codex\\requirements.toml"),
                lambda settings, entry: nest_under(f"mcp_servers.{ENTRY_NAME}.identity.url", settings.url),
            )
        },
        result_limit=ResultLimit(bytes=12_000),
    ),
    Host(
        "vscode",
        "VS Code",
        _make_entry_builder(type="http"),
        user_files=("APP/Code/User/mcp.json",),
        project_file=".vscode/mcp.json",
        variable="${env:%s}",
        section="servers",
        build_install_link=lambda entry: (
            "vscode:mcp/install?" + quote(_dump_compact({"name": ENTRY_NAME} | entry), safe="")
        ),
        list_limit=ListSize(tools=128),
    ),
    Host(
        "trae",
        "Trae",
        _build_trae_entry,
        user_files=("APP/Trae CN/User/mcp.json", "APP/Trae/User/mcp.json"),
        build_install_link=lambda entry: (
            f"trae-cn://trae.ai-ide/mcp-import?type=http&name={ENTRY_NAME}"
            f"&config={_encode_for_link(_dump_compact(entry))}"
        ),
        list_limit=ListSize(tools=40, characters=8000),
    ),
    Host(
        "lingma",
        "Lingma / Qoder",
        _make_entry_builder(),
        user_files=("APP/Lingma/SharedClientCache/mcp.json", "APP/Qoder/SharedClientCache/mcp.json"),
        needs_bridge=True,  # Lingma's guide knows no Streamable HTTP.
        build_install_link=lambda entry: (
            f"qoder://aicoding.aicoding-deeplink/mcp/add?name={ENTRY_NAME}"
            f"&config={_encode_for_link(quote(_dump_compact(entry), safe=''))}"
        ),
    ),
    Host(
        "gemini",
        "Gemini CLI",
        _make_timed_entry_builder("httpUrl"),
        user_files=("~/.gemini/settings.json",),
        project_file=".gemini/settings.json",
        variable="${%s}",
        extra_files={"managed": _describe_system_settings("gemini-cli", "GeminiCli")},
        result_limit=ResultLimit(bytes=40_000),
    ),
    Host(
        "qwen",
        "Qwen Code",
        _make_timed_entry_builder("httpUrl"),
        user_files=("~/.qwen/settings.json",),
        project_file=".qwen/settings.json",
        variable="${%s}",
        extra_files={"managed": _describe_system_settings("qwen-code", "QwenCode")},
        result_limit=ResultLimit(bytes=28_000, error_bytes=10_000),
    ),
    Host(
        "opencode",
        "OpenCode",
        _build_opencode_entry,
        user_files=("~/.config/opencode/opencode.json",),
        project_file="opencode.json",
        variable="{env:%s}",
        section="mcp",
        build_stdio_entry=lambda command: {"type": "local", "command": list(command)},
        build_extra_settings=_build_opencode_settings,
        result_limit=ResultLimit(bytes=51_200, lines=2000),
    ),
    Host(
        "windsurf",
        "Windsurf",
        _make_entry_builder("serverUrl"),
        user_files=("~/.codeium/windsurf/mcp_config.json",),
        variable="${env:%s}",
        list_limit=ListSize(tools=100),
    ),
    Host(
        "cline",
        "Cline",
        _build_cline_entry,
        user_files=(
            "~/.cline/data/settings/cline_mcp_settings.json",
            "APP/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
        ),
        variable="${env:%s}",
    ),
    Host(
        "zed",
        "Zed",
        _make_entry_builder(),
        user_files=("~/.config/zed/settings.json",),
        section="context_servers",
        build_extra_settings=_build_zed_settings,
        windows_file="APP/Zed/settings.json",
    ),
    Host(
        "cherry-studio",
        "Cherry Studio",
        _build_cherry_studio_entry,
        build_install_link=lambda entry: (
            "cherrystudio://mcp/install?servers=" + _encode_for_link(_dump_compact({"mcpServers": {ENTRY_NAME: entry}}))
        ),
    ),
    Host("generic", "Another host", _make_entry_builder(type="http")),
)
HOSTS = {host.name: host for host in _HOSTS}
