"""The console's lists apply the filters in their URL, or say that they cannot."""

import pytest

from mcpcenter.actions.audit_log import rollups
from mcpcenter.models import Server
from tests.support.center import make_browser, wait_for_event


def test_a_console_list_says_when_it_is_not_filtered(center):
    browser = make_browser("admin")
    for query in ("token/?owner=dev", "user/?password__startswith=x", "tool/?server__id__exact=x"):
        assert "this list is not filtered" in browser.get(f"/mcpcenter/{query}", follow=True).text, query
    assert "These exist: kind, member, q." in browser.get("/mcpcenter/token/?owner=dev", follow=True).text
    page = browser.get("/mcpcenter/user/?is_admin__exact=1&q=&o=1&p=1")
    assert [user.username for user in page.context["cl"].result_list] == ["admin"]


def test_the_tools_of_a_server_without_any_are_not_another_servers(center):
    empty = Server.objects.create(slug="empty", url="http://127.0.0.1:1/mcp")
    page = make_browser("admin").get(f"/mcpcenter/tool/?server__id__exact={empty.pk}")
    assert list(page.context["cl"].result_list) == []


def test_the_console_lists_one_members_tokens_and_sessions(center):
    for member in ("dev", "ops1"):
        center.host(member).text("shop_echo", text="a")
        wait_for_event("call.finished", actor=member)
    rollups.roll_up_new_events()
    browser = make_browser("admin")
    for table, field in ("token", "member"), ("session", "actor"):
        for member, wanted in ("dev", {"dev"}), ("nobody", set()), ("", set()), ("%00", set()):
            rows = browser.get(f"/mcpcenter/{table}/?member={member}").context["cl"].result_list
            assert {str(getattr(row, field)) for row in rows} == wanted, (table, member)
        assert len(browser.get(f"/mcpcenter/{table}/").context["cl"].result_list) == 2


@pytest.mark.parametrize("path", ["/mcpcenter/call/", "/audit/event/"])
def test_the_consoles_log_names_a_filter_that_it_cannot_apply(center, path):
    center.host("dev").text("shop_echo", text="a")
    wait_for_event("call.finished")
    for query, cause in [("user=ops1", "These exist"), ("ticket=a&ticket=", "only once"), ("before=x", "whole number")]:
        page = make_browser("admin").get(f"{path}?{query}").text
        assert cause in page and "shop_echo" not in page
