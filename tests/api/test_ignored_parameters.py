from django.urls import URLResolver

from mcpcenter.api import urls
from mcpcenter.api.query_parameters import StrictQueryView
from mcpcenter.models import Server
from tests.support.center import make_browser


def views_of(patterns):
    for each in patterns:
        yield from (
            views_of(each.url_patterns) if isinstance(each, URLResolver) else [getattr(each.callback, "cls", None)]
        )


def test_every_view_of_the_api_checks_its_parameters():
    ours = {view for view in views_of(urls.urlpatterns) if view and view.__module__.startswith("mcpcenter.")}
    assert ours and [view for view in ours if not issubclass(view, StrictQueryView)] == []


def test_an_import_with_a_misspelt_dry_run_adds_nothing(center, shop):
    text = f'{{"mcpServers": {{"other": {{"url": "{shop.url}/other"}}}}}}'
    reply = center.api("admin").post("/import/?dryrun=true", json={"text": text})
    assert reply.status_code == 400 and "dry_run" in reply.text
    assert Server.objects.count() == 1


def test_a_console_list_says_when_it_is_not_filtered(center):
    browser = make_browser("admin")
    for query in ("token/?owner=dev", "user/?password__startswith=x", "tool/?server__id__exact=x"):
        assert "this list is not filtered" in browser.get(f"/mcpcenter/{query}", follow=True).text, query
    assert "These exist: kind, member, q." in browser.get("/mcpcenter/token/?owner=dev", follow=True).text
    page = browser.get("/mcpcenter/user/?is_admin__exact=1&q=&o=1&p=1")
    assert [user.username for user in page.context["cl"].result_list] == ["admin"]


def test_the_tools_of_a_server_without_any_are_not_another_server_s(center):
    empty = Server.objects.create(slug="empty", url="http://127.0.0.1:1/mcp")
    page = make_browser("admin").get(f"/mcpcenter/tool/?server__id__exact={empty.pk}")
    assert list(page.context["cl"].result_list) == []
