import json
import tomllib

import pytest

from tests.parts.center import browser_of

URL = "/roles/developer/mcp"


@pytest.mark.parametrize(
    ("host", "read", "section", "entry"),
    [
        (
            "claude-code",
            json.loads,
            "mcpServers",
            {"type": "http", "headers": {"Authorization": "Bearer ${MCPCENTER_TOKEN}"}},
        ),
        ("cursor", json.loads, "mcpServers", {"headers": {"Authorization": "Bearer ${env:MCPCENTER_TOKEN}"}}),
        ("codex", tomllib.loads, "mcp_servers", {"bearer_token_env_var": "MCPCENTER_TOKEN"}),
    ],
)
def test_a_roles_config_points_at_the_center_and_holds_no_secret(center, host, read, section, entry):
    reply = center.http(center.token("dev")).get(f"/api/v1/config/{host}/?role=developer")
    assert read(reply.text) == {section: {"mcp-center": {"url": center.url + URL} | entry}}


def test_an_unknown_host_or_role_is_named(center):
    assert "Choose from: claude-code" in browser_of("dev").get("/api/v1/config/vim/").json()["detail"]
    assert 'no role "devs"' in browser_of("admin").get("/api/v1/config/codex/?role=devs").json()["detail"]
