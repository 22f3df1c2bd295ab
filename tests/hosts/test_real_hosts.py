"""Checks that real hosts connect. Each exits with 0 in any case, so the center's own records decide."""

import json
import re
from contextlib import contextmanager
from itertools import count

import pytest
from oauth2_provider.models import RefreshToken

from mcpcenter.hosts.supported_hosts import HOSTS
from mcpcenter.models import Token
from tests.support.center import wait_for_event
from tests.support.member_machine import MemberMachine, make_configured_machine
from tests.support.oauth_consent import give_consent, short_lived_access_tokens


@pytest.mark.parametrize("host", ["claude-code", "gemini", "qwen", "opencode"])
def test_it_connects_with_the_downloaded_file(center, tmp_path, host):
    machine = make_configured_machine(center, host, tmp_path)
    token = Token.objects.get(kind="host")
    machine.list_mcp_servers(host)
    assert [wait_for_event("token.connected")[key] for key in ("token_id", "role")] == [token.pk, "developer"]
    center.api("dev").post(f"/tokens/{token.pk}/revoke/").raise_for_status()
    machine.list_mcp_servers(host)
    assert [wait_for_event("token.refused")[key] for key in ("token_id", "reason")] == [token.pk, "token_revoked"]


@contextmanager
def run_codex_server(machine):
    numbers = count()
    with machine.host("codex", "app-server") as codex:

        def request(method, **params):
            number = next(numbers)
            print(json.dumps({"id": number, "method": method, "params": params}), file=codex.stdin, flush=True)
            return next(reply for reply in map(json.loads, codex.stdout) if reply.get("id") == number)["result"]

        request("initialize", clientInfo={"name": "test", "version": "1"})
        yield request


def test_codex_lists_and_calls_a_tool(center, tmp_path):
    with run_codex_server(make_configured_machine(center, "codex", tmp_path)) as request:
        assert "shop_echo" in json.dumps(request("mcpServerStatus/list"))
        call = {"threadId": request("thread/start")["thread"]["id"], "server": "mcp-center", "tool": "shop_echo"}
        assert request("mcpServer/tool/call", **call, arguments={"text": "你好"})["content"][0]["text"] == "你好"
    called = wait_for_event("call.finished")
    assert (called["actor"], called["role"], called["outcome"]) == ("dev", "developer", "ok")
    assert "codex" in called["host"]


def test_codex_signs_in_by_oauth_renews_and_is_revoked(center, tmp_path, monkeypatch):
    machine = MemberMachine(tmp_path, center.url)
    machine.write(HOSTS["codex"].path, center.api("dev").get("/config/codex/?auth=oauth").content)
    machine.write(
        HOSTS["codex"].path,
        'mcp_oauth_credentials_store = "file"\n' + (machine.home / ".codex/config.toml").read_text(),
    )
    with (
        short_lived_access_tokens(monkeypatch),
        machine.host("codex", "mcp", "login", "mcp-center", "--no-browser") as codex,
    ):
        url = next(found[0] for line in codex.stdout if (found := re.search(r"http\S+authorize\S+", line)))
        assert codex.communicate(give_consent("dev", url) + "\n", timeout=30) and codex.returncode == 0
    token = Token.objects.get(kind="host")
    assert token.host == "codex"
    with run_codex_server(machine) as request:
        assert "shop_echo" in json.dumps(request("mcpServerStatus/list"))
    assert RefreshToken.objects.count() > 1 and wait_for_event("token.connected")["token_id"] == token.pk
    center.api("dev").post(f"/tokens/{token.pk}/revoke/").raise_for_status()
    with run_codex_server(machine) as request:
        assert "shop_echo" not in json.dumps(request("mcpServerStatus/list"))
    assert wait_for_event("token.refused", token_id=token.pk)["reason"] == "token_revoked"
