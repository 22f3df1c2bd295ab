"""Checks the config files that the center writes for hosts, and its registry API."""

import json
import tomllib

import pytest

from mcpcenter.hosts.config_format import ConnectionSettings
from mcpcenter.hosts.server_entries import read_entries
from mcpcenter.hosts.supported_hosts import HOSTS
from tests.support.center import make_browser


@pytest.mark.parametrize("token", [None, "mcpc_abc"])
@pytest.mark.parametrize("host", HOSTS.values(), ids=HOSTS)
def test_every_generated_file_imports_again(host, token):
    [entry] = read_entries(host.render_file(ConnectionSettings("http://center.test/mcp", 300, ["a"], ["b"], token))[1])
    assert (entry.name, entry.transport, entry.url, entry.enabled) == (
        "mcp-center",
        "http",
        "http://center.test/mcp",
        True,
    )
    expected = token or ("MCPCENTER_TOKEN" if host.variable else "<YOUR_TOKEN>")
    assert list(entry.headers) == ["Authorization"] and expected in entry.headers["Authorization"]


def test_only_low_tools_run_without_a_prompt(center):
    api = center.api("ops1")
    low_tools = ["center_continue", "center_find", "shop_echo", "shop_get_env", "shop_get_reply", "shop_get_when_open"]
    assert list(tomllib.loads(api.get("/config/codex/").text)["mcp_servers"]["mcp-center"]["tools"]) == low_tools
    assert api.get("/config/cline/?role=ops").json()["mcpServers"]["mcp-center"]["autoApprove"] == low_tools
    allowed = api.get("/config/claude-code/?file=permissions").json()["permissions"]["allow"]
    assert allowed == [f"mcp__mcp-center__{name}" for name in low_tools]
    assert (
        "shop_refund"
        in api.get("/config/cherry-studio/").json()["mcpServers"]["mcp-center"]["disabledAutoApproveTools"]
    )
    assert api.get("/config/gemini/?file=managed").json()["mcp"] == {"allowed": ["mcp-center"]}


def test_a_config_keeps_its_etag_until_it_changes(center):
    api = center.api("dev")
    known = {"If-None-Match": api.get("/config/codex/").headers["ETag"]}
    assert api.get("/config/codex/", headers=known).status_code == 304
    center.apply({"roles": {"developer": {}}})
    assert api.get("/config/codex/", headers=known).status_code == 200


def test_every_host_has_its_page_and_a_personal_file_works(center):
    browser = make_browser("dev")
    for name, host in HOSTS.items():
        assert host.section in browser.get(f"/connect/?host={name}").text
    page = browser.post("/connect/?host=trae&role=developer")
    entry = json.loads(page.context["config"])["mcpServers"]["mcp-center"]
    assert page.context["link"].startswith("trae-cn://")
    host = center.host(token=entry["headers"]["Authorization"].split()[1], path=entry["url"].removeprefix(center.url))
    assert host.text("shop_echo", text="a") == "a"


def test_an_unknown_host_or_role_is_named(center):
    assert "Choose from: claude-code" in make_browser("dev").get("/api/v1/config/vim/").json()["detail"]
    assert 'no role "devs"' in make_browser("admin").get("/api/v1/config/codex/?role=devs").json()["detail"]


def test_the_registry_api_lists_what_the_caller_may_use(center, shop):
    center.add("second", url=shop.url)
    http = center.http(center.token("dev"), "/v0.1")
    first = http.get("/servers?limit=1").json()
    rest = http.get("/servers", params={"cursor": first["metadata"]["nextCursor"]}).json()
    assert [item["server"]["name"] for item in first["servers"] + rest["servers"]] == [
        "mcpcenter/second",
        "mcpcenter/shop",
    ]
    latest = http.get("/servers/mcpcenter%2Fshop/versions/latest")
    assert [entry.url for entry in read_entries(latest.text)] == [f"{center.url}/servers/shop/mcp"]
    assert shop.url not in latest.text
    assert center.http(center.token("outsider")).get("/v0.1/servers/mcpcenter%2Fshop/versions").status_code == 404
