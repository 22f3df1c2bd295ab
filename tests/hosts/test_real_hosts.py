"""Each host exits with 0 whether or not it connected, so the center's own records are the judge."""

import json
from itertools import count

import pytest

from mcpcenter.hosts.formats import HOSTS
from mcpcenter.models import Token
from tests.parts.center import event
from tests.parts.laptop import Laptop


def laptop_with(center, host, folder):
    laptop = Laptop(folder, center.url, center.token("dev"))
    place = HOSTS[host].user_files[0] if host in ("gemini", "qwen") else HOSTS[host].path
    laptop.write(place, center.api("admin").get(f"/config/{host}/?role=developer").content)
    return laptop


@pytest.mark.parametrize("host", ["claude-code", "gemini", "qwen", "opencode"])
def test_it_connects_with_the_downloaded_file(center, tmp_path, host):
    laptop, token = laptop_with(center, host, tmp_path), Token.objects.get(kind="host")
    laptop.lists(host)
    assert [event("token.connected")[key] for key in ("token_id", "role")] == [token.pk, "developer"]
    center.api("dev").post(f"/tokens/{token.pk}/revoke/").raise_for_status()
    laptop.lists(host)
    assert [event("token.refused")[key] for key in ("token_id", "reason")] == [token.pk, "token_revoked"]


def test_codex_lists_and_calls_a_tool(center, tmp_path):
    numbers = count()
    with laptop_with(center, "codex", tmp_path).host("codex", "app-server") as codex:

        def ask(method, **params):
            number = next(numbers)
            print(json.dumps({"id": number, "method": method, "params": params}), file=codex.stdin, flush=True)
            return next(reply for reply in map(json.loads, codex.stdout) if reply.get("id") == number)["result"]

        ask("initialize", clientInfo={"name": "test", "version": "1"})
        assert "shop_echo" in json.dumps(ask("mcpServerStatus/list"))
        call = {"threadId": ask("thread/start")["thread"]["id"], "server": "mcp-center", "tool": "shop_echo"}
        assert ask("mcpServer/tool/call", **call, arguments={"text": "你好"})["content"][0]["text"] == "你好"
    called = event("call.finished")
    assert (called["actor"], called["role"], called["outcome"]) == ("dev", "developer", "ok")
    assert "codex" in called["host"]
