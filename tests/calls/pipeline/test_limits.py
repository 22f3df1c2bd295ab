"""Rate limits and budgets, through the gateway."""

import re

from mcpcenter.models import Usage
from tests.support.center import Center
from tests.support.hosts import get_refusal, get_text
from tests.support.waiting import wait_until


def echoes(host, times=1, text="a"):
    return [get_refusal(host.call("shop_echo", text=text)) for _ in range(times)]


def test_a_rate_limit_counts_each_member_and_says_when_to_try_again(center, shop):
    center.apply(shop.policy(limits=[{"tool": "echo", "calls": 2, "per": "hour"}]))
    host = center.host("dev")
    assert echoes(host, 3) == [None, None, "rate_limited"]
    assert re.search(r"Try again in 3[56]\d\d s", get_text(center.host("dev").call("shop_echo", text="a")))
    assert host.text("shop_get_env")
    assert echoes(center.host("ops1")) == [None]


def test_a_role_s_limit_can_count_each_token_or_all_together(center, shop):
    policy = shop.policy()
    policy["roles"]["developer"]["limits"] = [{"calls": 1, "each": "token"}]
    policy["roles"]["ops"]["limits"] = [{"calls": 1, "each": "all"}]
    center.apply(policy)
    assert echoes(center.host("dev"), 2) + echoes(center.host("dev")) == [None, "rate_limited", None]
    assert echoes(center.host("ops1")) + echoes(center.host("ops2")) == [None, "rate_limited"]


def test_calls_at_once_do_not_slip_past_a_limit(center, shop):
    center.apply(shop.policy(limits=[{"calls": 5}]))
    host = center.host("dev")
    calls = [host.start("shop_echo", text="a") for _ in range(20)]
    assert sum(not call.result().is_error for call in calls) == len(shop.calls) == 5


def test_a_limit_opens_again(center, shop):
    center.apply(shop.policy(limits=[{"calls": 1, "per": "second"}]))
    host = center.host("dev")
    wait_until(lambda: echoes(host) == ["rate_limited"])
    wait_until(lambda: echoes(host) == [None])


def test_a_budget_counts_results_and_holds_in_another_process(center, shop, portal):
    center.apply(shop.policy() | {"limits": [{"result_tokens": 1000}]})
    assert echoes(center.host("dev"), 3, "a" * 2400) == [None, None, "over_budget"]
    wait_until(Usage.objects.filter(amount__gte=1000).exists)
    with Center(portal) as other:
        assert echoes(other.host("dev")) == ["over_budget"]
