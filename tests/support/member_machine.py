"""Tests run the client and real hosts on a stand-in for a member's machine."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from mcpcenter.hosts.supported_hosts import HOSTS
from tests.support import port_forwarding
from tests.support.programs import require_node_program, require_sandbox

NO_BACKGROUND_TRAFFIC = {
    **dict.fromkeys(["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "NO_COLOR"], "1"),
    **{f"OPENCODE_DISABLE_{what}": "1" for what in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")},
    "GEMINI_CLI_TRUST_WORKSPACE": "true",
}


class MemberMachine:
    """This is a project folder and an empty home. Its hosts can reach only the loopback ports in `ports`."""

    def __init__(self, project, center_url, token=""):
        self.project = project
        self.home = project / "用户 home"
        self.ports = [urlsplit(center_url).port]
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "BROWSER": "true", "MCPCENTER_TOKEN": token}
        self.home.mkdir(parents=True)

    def write(self, path, content):
        """Write a file in the project, or in the home if the path starts with `~/`, and return it."""
        file = self.home / path[2:] if path.startswith("~/") else self.project / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def client(self, *arguments):
        """Return a command that runs the client without site-packages, as on a machine that has only Python."""
        return [sys.executable, "-S", str(self.project / "mcpcenter.pyz"), *arguments]

    def run(self, *arguments, stdin=""):
        """Run the client to its end, and return the `CompletedProcess`."""
        options = {"env": self.env, "capture_output": True, "text": True, "timeout": 60}
        return subprocess.run(self.client(*arguments), input=stdin, **options)

    @contextmanager
    def host(self, program, *arguments, stderr=subprocess.DEVNULL):
        """Yield the process of a real host, which runs in a network namespace of its own."""
        require_sandbox()
        with TemporaryDirectory() as folder, ExitStack() as listeners:
            for port in self.ports:
                listener = listeners.enter_context(socket.create_server(f"{folder}/{port}", family=socket.AF_UNIX))
                port_forwarding.forward(listener, partial(socket.create_connection, ("127.0.0.1", port)))
            confined = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc"]
            inside = [sys.executable, port_forwarding.__file__, folder, require_node_program(program, 22), *arguments]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr, "text": True}
            command = [*confined, "--die-with-parent", *inside]
            with subprocess.Popen(command, cwd=self.project, env=self.env | NO_BACKGROUND_TRAFFIC, **pipes) as process:
                try:
                    yield process
                finally:
                    process.kill()

    def list_mcp_servers(self, host):
        """Return what the host's `mcp list` prints."""
        self.write("~/.claude/settings.json", json.dumps({"enabledMcpjsonServers": ["mcp-center"]}))
        with self.host(host.removesuffix("-code"), "mcp", "list") as process:
            return process.communicate(timeout=90)[0]


def make_configured_machine(center, host, folder):
    """Return a developer's machine that has the config file which the center generates for this host."""
    machine = MemberMachine(folder, center.url, center.token("dev"))
    path = HOSTS[host].user_files[0] if host in ("gemini", "qwen") else HOSTS[host].path
    machine.write(path, center.api("admin").get(f"/config/{host}/?role=developer").content)
    return machine
