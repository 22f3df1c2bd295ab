"""In search mode a host lists few tools, and finds and calls the others through built-in ones."""

import json

import pytest

from tests.servers.shop import define_tool
from tests.support.center import make_browser, wait_for_event
from tests.support.hosts import PROTOCOL_VERSIONS, get_refusal, get_ticket


@pytest.fixture
def search_center(center, shop):
    """Return a center whose developers are in search mode, and whose shop has more tools to find."""
    descriptions = {
        "read_file": "Read a file from the repository.",
        "createMergeRequest": "Open a request to merge one branch into another.",
        "kucun": "查询商品的库存数量",
        "list_orders": "List the orders of a customer.",
    }
    shop.tools = shop.tools | {name: define_tool(name, text) for name, text in descriptions.items()}
    center.rediscover()
    policy = shop.policy()
    policy["servers"]["shop"]["tools"] |= dict.fromkeys(descriptions, "low")
    policy["roles"]["developer"] |= {"search": True, "pinned": ["shop_echo", "shop_refund"]}
    center.apply(policy)
    return center


@pytest.mark.parametrize("protocol_version", PROTOCOL_VERSIONS)
def test_a_role_in_search_mode_lists_built_in_and_pinned_tools(search_center, protocol_version):
    assert search_center.host("dev", protocol_version).names() == [
        "center_continue",
        "center_find",
        "center_call",
        "shop_echo",
    ]


def test_tools_are_found_in_either_language(search_center):
    host = search_center.host("dev")
    for query, name in {
        "reading files": "shop_read_file",
        "new merge request": "shop_create_merge_request",
        "库存": "shop_kucun",
        "how much stock": "shop_kucun",
        "读取文件": "shop_read_file",
        "列出客户的订单": "shop_list_orders",
    }.items():
        assert json.loads(host.text("center_find", query=query))[0]["name"] == name
    assert "No tool matches" in host.text("center_find", query="refund")


def test_center_call_gets_the_same_decisions(center):
    dev, ops = (center.host(token=center.token(user, search=True)) for user in ("dev", "ops1"))
    assert dev.text("center_call", name="shop_echo", arguments={"text": "hi"}) == "hi"
    assert wait_for_event("call.finished")["tool"] == "echo"
    refund = {"name": "shop_refund", "arguments": {"order": "a", "amount": 1}}
    assert get_refusal(dev.call("center_call", **refund)) == "not_granted"
    assert get_ticket(ops.call("center_call", **refund))
    assert get_refusal(dev.call("center_call", name=1)) == get_refusal(dev.call("center_find")) == "bad_arguments"


def test_a_role_s_page_shows_its_size(center):
    page = make_browser("admin").get(
        f"/mcpcenter/role/{center.api('admin').get('/roles/').json()['results'][0]['id']}/change/"
    )
    assert "5 tools" in page.text
    assert "Trae" in page.text
