"""Checks that published servers work through the center, each in the sandbox."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from mcp_types import PromptReference

from bench.ports import free_port
from mcpcenter.models import Tool
from tests.gateway.test_relaying import build_host_callbacks
from tests.support.hosts import PROTOCOL_VERSIONS, SESSION_VERSION, get_text
from tests.support.programs import require_node_program, require_program
from tests.support.waiting import wait_until


@pytest.mark.parametrize("protocol_version", PROTOCOL_VERSIONS)
def test_every_feature_of_server_everything_works(center, protocol_version):
    center.add("all", command=[require_node_program("mcp-server-everything")], sampling=True)
    progress = []
    host = center.host("dev", protocol_version, path="/servers/all/mcp", **build_host_callbacks(logs=[]))

    async def record_progress(done, total, message):
        progress.append(done)

    host.list_tools()
    assert "image" in {part.type for part in host.call("get-tiny-image").content}
    assert "temperature" in host.call("get-structured-content", location="Chicago").structured_content
    host.call_tool("trigger-long-running-operation", {"duration": 0.2, "steps": 2}, progress_callback=record_progress)
    wait_until(lambda: progress == [1, 2])
    assert "Hello." in host.text("trigger-sampling-request", prompt="Hi")
    assert "张三" in host.text("trigger-elicitation-request")
    assert host.read_resource(host.list_resources().resources[0].uri).contents[0].text
    assert "Resource 3" in host.read_resource("demo://resource/dynamic/text/3").contents[0].text
    assert "Paris" in host.get_prompt("args-prompt", {"city": "Paris"}).messages[0].content.text
    completion = host.complete(PromptReference(name="completable-prompt"), {"name": "department", "value": "Eng"})
    assert completion.completion.values == ["Engineering"]


@pytest.mark.parametrize(("mode", "path", "transport"), [("streamableHttp", "mcp", "http"), ("sse", "sse", "sse")])
def test_server_everything_works_over_http_and_after_its_restart(center, stack, mode, path, transport):
    program = require_node_program("mcp-server-everything")
    port = free_port()
    # It takes only a port, and would listen on every address.
    loopback = "data:text/javascript,import n from 'net';const l=n.Server.prototype.listen;" + (
        "n.Server.prototype.listen=function(p,f){return l.call(this,p,'127.0.0.1',f)}"
    )

    def start():
        options = {"env": {"PATH": os.environ["PATH"], "PORT": str(port)}, "stdout": subprocess.DEVNULL}
        process = stack.enter_context(subprocess.Popen(["node", "--import", loopback, program, mode], **options))
        stack.callback(process.kill)
        wait_until(
            lambda: any(connection.status == "LISTEN" for connection in psutil.Process(process.pid).net_connections())
        )
        return process

    first = start()
    center.add("all", url=f"http://127.0.0.1:{port}/{path}", transport=transport)
    host = center.host("dev", **build_host_callbacks(logs=[]))
    assert "张三" in host.text("all_trigger_elicitation_request")
    first.kill()
    first.wait()
    start()
    assert host.text("all_echo", message="again") == "Echo: again"


@pytest.mark.parametrize("protocol_version", PROTOCOL_VERSIONS)
def test_a_hosts_roots_cannot_widen_what_server_filesystem_reaches(center, tmp_path, protocol_version):
    for name in ("public", "private"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "planted").write_text(name)
    center.add(
        "files", command=[require_node_program("mcp-server-filesystem"), str(tmp_path / "public")], sandbox=False
    )
    roots = [
        (tmp_path / "private").as_uri(),
        f"file:///nowhere/..{tmp_path}",
        f"file://localhost{tmp_path}",
        "file:///",
    ]
    host = center.host("dev", protocol_version, **build_host_callbacks(roots=roots))
    for _ in range(5):
        assert host.text("files_read_text_file", path=str(tmp_path / "public" / "planted")) == "public"
        assert "Access denied" in get_text(
            host.call("files_read_text_file", path=str(tmp_path / "private" / "planted"))
        )


def test_playwright_gives_each_token_a_browser_of_its_own(center):
    chromium = require_program("chromium", "chromium-browser", "google-chrome")
    command = [require_node_program("playwright-mcp"), "--headless", "--no-sandbox", "--executable-path", chromium]
    center.add("web", command=command)
    mine, theirs = (
        center.host(token=center.token(user, wait_seconds=90), protocol_version=SESSION_VERSION)
        for user in ("dev", "dev")
    )
    assert "Sign in | MCP Center" in mine.text("web_browser_navigate", url=f"{center.url}/accounts/login/")
    assert "image" in {part.type for part in mine.call("web_browser_take_screenshot", type="png", scale="css").content}
    assert "about:blank" in theirs.text("web_browser_snapshot")
    assert Tool.objects.get(name="browser_evaluate").suggestion.grade == "critical"


def test_server_git_works_and_gets_fitting_grades(center, tmp_path):
    git = require_program("git")
    repository = tmp_path / "repository"
    subprocess.run([git, "init", "-q", repository], check=True)
    (repository / "新文件.txt").write_text("new")
    trust_any_owner = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}
    center.add(
        "git",
        command=[str(Path(sys.executable).with_name("mcp-server-git")), "--repository", str(repository)],
        env=trust_any_owner,
    )
    for protocol_version in PROTOCOL_VERSIONS:
        assert "Untracked files" in center.host("dev", protocol_version).text(
            "git_git_status", repo_path=str(repository)
        )
    grades = {tool.name: tool.suggestion.grade for tool in Tool.objects.filter(server__slug="git")}
    assert (grades["git_log"], grades["git_commit"], grades["git_reset"]) == ("low", "medium", "high")
