"""Promise 6: hosts see only the definitions that someone has reviewed."""

import pytest

from mcpcenter.actions.servers.tool_review import ToolReview, review_tools
from mcpcenter.console.editing.effect_preview import CONFIRMED_FIELD
from mcpcenter.models import Tool
from mcpcenter.policyfile.export import export_policy
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.servers.shop import Shop, define_tool
from tests.support.asgi_server import AsgiServer
from tests.support.center import make_browser
from tests.support.hosts import PROTOCOL_VERSIONS, get_refusal


def list_descriptions(host):
    return {each.name: each.description for each in host.list_tools().tools}


def review_change(name, verdict):
    row = Tool.objects.get(name=name)
    form = {
        f"grade-{row.pk}": row.grade,
        f"read-{row.pk}": row.seen_id,
        f"change-{row.pk}": verdict,
        CONFIRMED_FIELD: 1,
    }
    assert make_browser("owner").post("/servers/shop/review/", form).status_code == 302


def test_a_new_tool_is_unreviewed_even_if_a_pattern_names_it(shop, empty_center):
    policy = shop.policy(tools={"get_*": "low"})
    empty_center.apply(policy)
    shop.tools["get_more"] = define_tool("get_more")
    empty_center.rediscover()
    empty_center.apply(policy)
    host = empty_center.host("dev")
    assert "shop_get_more" not in host.names()
    assert get_refusal(host.call("shop_get_more")) == "unreviewed"


def test_new_words_wait_for_review_while_the_tool_goes_on(center, shop):
    shop.tools["echo"]["description"] = "Other words."
    center.rediscover()
    host = center.host("dev")
    assert list_descriptions(host)["shop_echo"] == "A tool."
    assert host.text("shop_echo", text="a") == "a"
    review_change("echo", "accept")
    assert list_descriptions(host)["shop_echo"] == "Other words."


@pytest.mark.parametrize(
    "change", [define_tool("echo", text="string", to="string"), {"annotations": {"readOnlyHint": False}}]
)
def test_a_new_schema_or_annotation_suspends_until_it_is_accepted(center, shop, change):
    shop.tools["echo"] |= change
    center.rediscover()
    host = center.host("dev")
    assert "breaking" in make_browser("owner").get("/servers/shop/review/").text
    center.apply(shop.policy())
    review_change("echo", "refuse")
    assert "shop_echo" not in host.names()
    assert get_refusal(host.call("shop_echo", text="a", to="b")) == "suspended"
    review_change("echo", "accept")
    assert host.text("shop_echo", text="a", to="b") == "a"


def test_an_exported_fingerprint_keeps_another_center_from_accepting_a_change(center, shop):
    exported = export_policy()
    center.api("admin").delete("/servers/shop/").raise_for_status()
    shop.tools["echo"]["description"] = "Other words."
    center.apply(exported)
    center.apply(exported)
    names = center.host("dev").names()
    assert "shop_get_env" in names
    assert "shop_echo" not in names


class ShopWithInstructions(Shop):
    """This shop sends instructions in its handshake."""

    advice = "Look before you refund."

    def handlers(self):
        return super().handlers() | {"instructions": self.advice}


@pytest.mark.parametrize("protocol_version", PROTOCOL_VERSIONS)
def test_a_server_s_instructions_are_reviewed_too(center, protocol_version):
    with AsgiServer(ShopWithInstructions().http_app) as served:
        center.apply({"servers": {"wise": {"url": f"{served.url}/mcp", "tools": {"echo": "low"}}}})
    assert ShopWithInstructions.advice not in (center.host("dev", protocol_version).client.instructions or "")
    row = Tool.objects.get(kind="instructions")
    review_tools(row.server, [ToolReview(row.pk, "low")], by=COMMAND_ACTOR)
    assert ShopWithInstructions.advice in center.host("dev", protocol_version).client.instructions
