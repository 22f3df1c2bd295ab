"""Each host exits with 0 whether or not it connected, so the center's own records are the judge."""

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
    laptop, token = make_configured_machine(center, host, tmp_path), Token.objects.get(kind="host")
    laptop.list_mcp_servers(host)
    assert [wait_for_event("token.connected")[key] for key in ("token_id", "role")] == [token.pk, "developer"]
    center.api("dev").post(f"/tokens/{token.pk}/revoke/").raise_for_status()
    laptop.list_mcp_servers(host)
    assert [wait_for_event("token.refused")[key] for key in ("token_id", "reason")] == [token.pk, "token_revoked"]


@contextmanager
def codex_server(laptop):
    numbers = count()
    with laptop.host("codex", "app-server") as codex:

        def ask(method, **params):
            number = next(numbers)
            print(json.dumps({"id": number, "method": method, "params": params}), file=codex.stdin, flush=True)
            return next(reply for reply in map(json.loads, codex.stdout) if reply.get("id") == number)["result"]

        ask("initialize", clientInfo={"name": "test", "version": "1"})
        yield ask


def test_codex_lists_and_calls_a_tool(center, tmp_path):
    with codex_server(make_configured_machine(center, "codex", tmp_path)) as ask:
        assert "shop_echo" in json.dumps(ask("mcpServerStatus/list"))
        call = {"threadId": ask("thread/start")["thread"]["id"], "server": "mcp-center", "tool": "shop_echo"}
        assert ask("mcpServer/tool/call", **call, arguments={"text": "你好"})["content"][0]["text"] == "你好"
    called = wait_for_event("call.finished")
    assert (called["actor"], called["role"], called["outcome"]) == ("dev", "developer", "ok")
    assert "codex" in called["host"]


def test_codex_signs_in_by_oauth_renews_and_is_revoked(center, tmp_path, monkeypatch):
    laptop = MemberMachine(tmp_path, center.url)
    laptop.write(HOSTS["codex"].path, center.api("dev").get("/config/codex/?auth=oauth").content)
    laptop.write(
        HOSTS["codex"].path, 'mcp_oauth_credentials_store = "file"\n' + (laptop.home / ".codex/config.toml").read_text()
    )
    with (
        short_lived_access_tokens(monkeypatch),
        laptop.host("codex", "mcp", "login", "mcp-center", "--no-browser") as codex,
    ):
        url = next(found[0] for line in codex.stdout if (found := re.search(r"http\S+authorize\S+", line)))
        assert codex.communicate(give_consent("dev", url) + "\n", timeout=30) and codex.returncode == 0
    token = Token.objects.get(kind="host")
    assert token.host == "codex"
    with codex_server(laptop) as ask:
        assert "shop_echo" in json.dumps(ask("mcpServerStatus/list"))
    assert RefreshToken.objects.count() > 1 and wait_for_event("token.connected")["token_id"] == token.pk
    center.api("dev").post(f"/tokens/{token.pk}/revoke/").raise_for_status()
    with codex_server(laptop) as ask:
        assert "shop_echo" not in json.dumps(ask("mcpServerStatus/list"))
    assert wait_for_event("token.refused", token_id=token.pk)["reason"] == "token_revoked"
