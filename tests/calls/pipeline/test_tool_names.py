"""Rules, limits, pins, tokens and requests for access, with a tool under either of its names."""

from mcpcenter.models import Limit, Server, Tool
from mcpcenter.queries.policy_snapshot import snapshot
from tests.servers.full_protocol import FullProtocolServer
from tests.servers.shop import define_tool
from tests.support.asgi_server import AsgiServer
from tests.support.hosts import get_refusal


def test_rules_and_limits_take_the_name_for_hosts(center, shop):
    center.apply(shop.policy(rules=[{"tool": "shop_echo, add_note", "argument": "text", "in": ["yes"]}]))
    Limit.objects.create(server=Server.objects.get(), tools=["shop_get_env，get_reply"], calls=1, per="day")
    snapshot.clear_snapshot_cache()  # The limit is stored as an earlier version left it.
    center.api("admin").post("/limits/", json={"tools": ["shop_ec*"], "calls": 1, "per": "day"}).raise_for_status()
    host = center.host("dev")
    assert [get_refusal(host.call("shop_echo", text=text)) for text in ("no", "yes", "yes")] == [
        "rule_failed",
        None,
        "rate_limited",
    ]
    assert [get_refusal(host.call("shop_get_env")) for _ in range(2)] == [None, "rate_limited"]


def test_a_pin_takes_the_server_s_own_name(center):
    names = center.host(token=center.token("dev", search=True, pinned=["echo、shop_get_env"])).names()
    assert [name for name in names if name.startswith("shop")] == ["shop_echo", "shop_get_env"]


def test_a_token_can_be_narrowed_to_a_prompt_that_its_member_may_use(center, stack):
    center.add("docs", url=f"{stack.enter_context(AsgiServer(FullProtocolServer().http_app)).url}/mcp")
    prompt = Tool.objects.filter(kind="prompt").first()
    listed = center.host(token=center.token("dev", tools=[prompt.name])).list_prompts().prompts
    assert [each.name for each in listed] == [prompt.exposed_name]
    assert center.api("outsider").post("/tokens/", json={"tools": [prompt.name]}).status_code == 400


def test_approved_access_is_to_the_tool_that_was_asked_for(center, shop):
    shop.tools["shop_echo"] = define_tool("shop_echo")
    center.rediscover()
    center.api("admin").patch(f"/tools/{Tool.objects.get(name='shop_echo').pk}/", json={"grade": "low"})
    asked = center.api("outsider").post("/approvals/", json={"tool": "shop_shop_echo", "hours": 1, "reason": "Why."})
    center.approve(asked.json()["id"], "ops1")
    assert center.host("outsider").names() == ["center_continue", "shop_shop_echo"]


def test_a_tool_that_was_read_before_its_grade_was_raised_cannot_be_sent_back(center):
    api = center.api("admin")
    address = f"/tools/{Tool.objects.get(name='echo').pk}/"
    read = api.get(address).json()
    api.patch(address, json={"grade": "high"})
    assert api.patch(address, json=read | {"description": "Mine."}).status_code == 409
    assert api.get(address).json()["grade"] == "high"
