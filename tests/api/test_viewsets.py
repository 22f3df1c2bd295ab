"""The API holds the audit log's lock only while it writes, in a dry run too."""

from rest_framework.generics import GenericAPIView
from rest_framework.serializers import Serializer

from mcpcenter.models import Grant, Tool
from tests.support.center import list_events, make_browser
from tests.support.transactions import track_transactions


def test_a_write_is_parsed_and_answered_outside_the_logs_lock(center, monkeypatch):
    browser = make_browser("admin")
    grant = f"grants/{Grant.objects.get(role__name='developer').pk}/"
    tool = f"tools/{Tool.objects.get(name='echo').pk}/"
    in_transaction = track_transactions(
        monkeypatch, (GenericAPIView, "get_object"), (Serializer, "run_validation"), (Serializer, "to_representation")
    )
    for query, changes in [("?dry_run=true", 0), ("", 1)]:
        for send, path, body in [
            (browser.post, "grants/", {"role": "developer", "server": "shop", "tools": ["refund"]}),
            (browser.patch, tool, {"grade": "high"}),
            (browser.patch, grant, {"up_to": "medium"}),
            (browser.delete, grant, {}),
        ]:
            assert send(f"/api/v1/{path}{query}", body, "application/json").status_code < 300, path
        for kind in ("grant.added", "tool.reviewed", "grant.changed", "grant.deleted"):
            assert len(list_events(kind, actor="admin")) == changes, kind
    assert in_transaction == {"get_object": {False}, "run_validation": {False}, "to_representation": {False}}
