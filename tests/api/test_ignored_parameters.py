"""No view of the API ignores a query parameter that it does not know."""

from django.urls import URLResolver

from mcpcenter.api import urls
from mcpcenter.api.strict_query_view import StrictQueryView
from mcpcenter.models import Server


def iter_view_classes(patterns):
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            yield from iter_view_classes(pattern.url_patterns)
        elif hasattr(pattern.callback, "cls"):
            yield pattern.callback.cls


def test_every_view_of_the_api_checks_its_parameters():
    ours = {view for view in iter_view_classes(urls.urlpatterns) if view.__module__.startswith("mcpcenter.")}
    assert ours and [view for view in ours if not issubclass(view, StrictQueryView)] == []


def test_an_import_with_a_misspelt_dry_run_adds_nothing(center, shop):
    text = f'{{"mcpServers": {{"other": {{"url": "{shop.url}/other"}}}}}}'
    reply = center.api("admin").post("/import/?dryrun=true", json={"text": text})
    assert reply.status_code == 400 and "dry_run" in reply.text
    assert Server.objects.count() == 1
