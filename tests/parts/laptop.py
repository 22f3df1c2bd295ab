"""A member's machine: an empty home, and real hosts that can reach the center and nothing else."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from tests.parts import offline
from tests.parts.programs import need_sandbox, node_program

QUIET = {
    **dict.fromkeys(["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "NO_COLOR"], "1"),
    **{f"OPENCODE_DISABLE_{what}": "1" for what in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")},
    "GEMINI_CLI_TRUST_WORKSPACE": "true",
}


class Laptop:
    def __init__(self, project, center_url, token=""):
        self.project, self.home, self.port = project, project / "用户 home", urlsplit(center_url).port
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "BROWSER": "true", "MCPCENTER_TOKEN": token}
        self.home.mkdir(parents=True)

    def write(self, path, content):
        file = self.home / path[2:] if path.startswith("~/") else self.project / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def client(self, *arguments):
        """With no site-packages, as on a machine that has only Python."""
        return [sys.executable, "-S", str(self.project / "mcpcenter.pyz"), *arguments]

    def run(self, *arguments, stdin=""):
        options = {"env": self.env, "capture_output": True, "text": True, "timeout": 60}
        return subprocess.run(self.client(*arguments), input=stdin, **options)

    @contextmanager
    def host(self, program, *arguments):
        need_sandbox()
        with TemporaryDirectory() as folder, socket.create_server(door := f"{folder}/s", family=socket.AF_UNIX) as end:
            offline.forward(end, lambda: socket.create_connection(("127.0.0.1", self.port)))
            confined = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc"]
            inside = [sys.executable, offline.__file__, str(self.port), door, node_program(program, 22), *arguments]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
            command = [*confined, "--die-with-parent", *inside]
            with subprocess.Popen(command, cwd=self.project, env=self.env | QUIET, **pipes) as process:
                try:
                    yield process
                finally:
                    process.kill()

    def lists(self, host):
        self.write("~/.claude/settings.json", json.dumps({"enabledMcpjsonServers": ["mcp-center"]}))
        with self.host(host.removesuffix("-code"), "mcp", "list") as process:
            return process.communicate(timeout=90)[0]
