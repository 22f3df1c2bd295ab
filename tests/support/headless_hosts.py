"""These classes run each real host without a terminal against a scripted model, and unwrap its tool results.

Every switch here is about signing in, starting up or finding tools. None changes a limit on results.
"""

import json
import re
import subprocess
from dataclasses import dataclass

from mcpcenter.hosts.config_format import ENTRY_NAME

API_KEY = "dummy"
PROMPT = "Do your tasks."
STARTUP_SECONDS = 120  # Hosts give a server only a few seconds to connect, which a busy machine can miss.
RUN_SECONDS = 600
NO_TELEMETRY = {
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}
NOTICE = r"\[MCP Center[^\n]*?\]"
ERROR_AS_JSON = re.compile(r"MCP tool '\w+' reported tool error for .*? with response: (.*)", re.DOTALL)


@dataclass(frozen=True)
class ParsedResult:
    """This is a result as the model can read it: the center's notices, and the text between them."""

    notices: str
    text: str
    is_error: bool


class HeadlessHost:
    """A subclass says how one host is started, and how it wraps a tool's result for its model."""

    separator = "\n"  # What the host puts between a result's text parts.
    marks_errors = True  # Whether its model is told of `isError`.

    def prepare(self, machine, url):
        """Point the host at the model API at `url`, and return the command that runs one turn."""
        raise NotImplementedError

    def parts(self, result):
        """Return the result's text without what the host wraps it in."""
        return result.parts

    def converse(self, machine, model):
        """Run the host until its model has no more to ask, and return what the host printed."""
        machine.ports.append(model.port)
        with machine.host(*self.prepare(machine, model.url), stderr=subprocess.STDOUT) as process:
            return process.communicate(timeout=RUN_SECONDS)[0]

    def read(self, result):
        """Split a result that the model received into the center's notices and the tool's text."""
        as_json = ERROR_AS_JSON.fullmatch(result.text)
        whole = self.separator.join(parse_error_parts(as_json[1]) if as_json else self.parts(result))
        layout = f"((?:{NOTICE}{self.separator})*)(.*?)((?:{self.separator}{NOTICE})*)"
        before, text, after = re.fullmatch(layout, whole, re.DOTALL).groups()
        return ParsedResult(before + after, text, bool(result.is_error or as_json))


def parse_error_parts(text):
    """Return the text parts of an error, which Gemini CLI and Qwen Code hand over as the JSON of the whole result."""
    return [part["text"] for part in json.loads(text)[0]["functionResponse"]["response"]["content"]]


class ClaudeCode(HeadlessHost):
    """Claude Code uses Anthropic's Messages API."""

    def prepare(self, machine, url):
        machine.write("~/.claude/settings.json", json.dumps({"enabledMcpjsonServers": [ENTRY_NAME]}))
        machine.env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": API_KEY, "ENABLE_TOOL_SEARCH": "false"}
        machine.env |= dict.fromkeys(["MCP_TIMEOUT", "MCP_CONNECT_TIMEOUT_MS"], str(STARTUP_SECONDS * 1000))
        machine.env["MCP_CONNECTION_NONBLOCKING"] = "false"
        return ["claude", "--print", PROMPT, "--allowedTools", f"mcp__{ENTRY_NAME}"]


class Codex(HeadlessHost):
    """Codex uses OpenAI's Responses API, and puts the wall time before each result."""

    marks_errors = False

    def prepare(self, machine, url):
        machine.env["MODEL_API_KEY"] = API_KEY
        settings = [
            'model="scripted"',  # Codex has its smallest limit for a model that it does not know.
            'model_provider="scripted"',
            f'model_providers.scripted={{name="scripted", base_url="{url}/v1", env_key="MODEL_API_KEY"}}',
            "check_for_update_on_startup=false",
            "analytics.enabled=false",
            "feedback.enabled=false",
            f"mcp_servers.{ENTRY_NAME}.required=true",
            f"mcp_servers.{ENTRY_NAME}.startup_timeout_sec={STARTUP_SECONDS}",
        ]
        return ["codex", "exec", "--skip-git-repo-check", *(f"--config={setting}" for setting in settings), PROMPT]

    def parts(self, result):
        return [re.sub(r"\AWall time: .*\nOutput:\n", "", "\n".join(result.parts))]


class GeminiCli(HeadlessHost):
    """Gemini CLI uses the Gemini API, and wraps each result in a tag."""

    def prepare(self, machine, url):
        sign_in = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        machine.write(".gemini/settings.json", json.dumps(NO_TELEMETRY | sign_in))
        machine.env |= {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": API_KEY}
        return ["gemini", "--model", "gemini-2.5-pro", "--approval-mode", "yolo", "--prompt", PROMPT]

    def parts(self, result):
        return [re.sub("<untrusted_context>\n|\n</untrusted_context>", "", result.text)]


class QwenCode(HeadlessHost):
    """Qwen Code uses OpenAI's Chat Completions API."""

    def prepare(self, machine, url):
        generated = json.loads((machine.home / ".qwen/settings.json").read_text())
        generated["mcpServers"][ENTRY_NAME]["discoveryTimeoutMs"] = STARTUP_SECONDS * 1000
        overrides = {"tools": {"toolSearch": {"enabled": False}}, "memory": {"enableManagedAutoMemory": False}}
        machine.write("~/.qwen/settings.json", json.dumps(generated | NO_TELEMETRY | overrides))
        machine.env |= {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": API_KEY, "OPENAI_MODEL": "scripted"}
        return ["qwen", "--auth-type", "openai", "--approval-mode", "yolo", PROMPT]


class OpenCode(HeadlessHost):
    """OpenCode uses OpenAI's Chat Completions API, and puts a blank line between a result's parts."""

    separator = "\n\n"
    marks_errors = False

    def prepare(self, machine, url):
        options = {"baseURL": f"{url}/v1", "apiKey": API_KEY}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"scripted": {}}}
        machine.write("~/.config/opencode/opencode.json", json.dumps({"provider": {"scripted": provider}}))
        return ["opencode", "run", "--model", "scripted/scripted", PROMPT]


HEADLESS_HOSTS = {
    "claude-code": ClaudeCode(),
    "codex": Codex(),
    "gemini": GeminiCli(),
    "qwen": QwenCode(),
    "opencode": OpenCode(),
}
