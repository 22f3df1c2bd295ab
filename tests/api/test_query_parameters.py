"""The API applies the query parameters that its schema describes, and names any that it refuses."""

import re
from datetime import timedelta

from django.utils.timezone import now
from drf_spectacular.generators import SchemaGenerator

from audit.models import Head
from mcpcenter.models import Grant, Token
from tests.support.center import wait_for_event


def test_every_operation_takes_just_the_parameters_that_its_description_gives(center):
    api = center.api("admin")
    head = Head.objects.get().seq
    for path, operations in SchemaGenerator().get_schema(public=True)["paths"].items():
        if path == "/api/v1/import/":  # test_ignored_parameters.py has it.
            continue
        url = center.url + re.sub(r"\{\w+\}", "1", path.replace("{form}", "csv"))
        for method, operation in operations.items():
            reply = api.request(method, url, params={"nonsense": "1"})
            assert reply.status_code == 400, (method, path)
            [message] = reply.json()["nonsense"]
            named = set(re.findall(r"\w+", message.partition("These exist:")[2]))
            described = {
                parameter["name"] for parameter in operation.get("parameters", ()) if parameter["in"] == "query"
            }
            assert named - {"format"} == described, (method, path)
    assert Head.objects.get().seq == head


def test_lists_apply_their_filters(center):
    api = center.api("admin")
    for member in ("dev", "dev", "ops1"):
        center.token(member)
    Token.objects.filter(member__username="ops1").update(revoked_at=now())
    center.host("dev").text("shop_echo", text="a")
    wait_for_event("call.finished")
    for query, field, wanted in [
        ("tokens/?member=dev", "member", {"dev"}),
        ("tokens/?state=revoked", "member", {"ops1"}),
        ("tokens/?state=live&kind=host&format=json", "member", {"dev"}),
        ("tokens/?member=nobody", "member", set()),
        ("users/?is_admin=true", "username", {"admin"}),
        ("users/?is_admin=false&search=aud", "username", {"auditor"}),
        ("memberships/?member=dev", "role", {"developer"}),
        ("grants/?role=ops&deny=false", "role", {"ops"}),
        ("approvers/?role=developer", "role", set()),
        ("servers/?enabled=false", "slug", set()),
        ("servers/?owner=owner", "slug", {"shop"}),
        ("tools/?name=shop_echo,refund", "name", {"echo", "refund"}),
        ("events/?tool=shop_echo&member=dev", "kind", {"call.started", "call.finished"}),
    ]:
        assert {row[field] for row in api.get(f"/{query}").json()["results"]} == wanted, query


def test_a_bad_empty_or_repeated_value_is_named(center):
    api = center.api("admin")
    approvals_cursor = "cD0yMDI3LTAxLTAx"
    for path, name, values in [
        ("tokens", "member", [""]),
        ("tokens", "member", ["dev", "ops1"]),
        ("tokens", "state", ["dead"]),
        ("users", "is_admin", ["maybe"]),
        ("users", "limit", ["many"]),
        ("users", "limit", ["0"]),
        ("users", "cursor", ["x"]),
        ("users", "cursor", [approvals_cursor]),
        ("users", "format", ["csv"]),
        ("users/dev", "search", ["dev"]),
        ("calls", "outcome", ["ok", "error"]),
        ("calls", "since", ["yesterday"]),
        ("calls/export/csv", "format", ["json"]),
        ("events", "before", ["x"]),
        ("config/cursor", "auth", ["none"]),
    ]:
        reply = api.get(f"/{path}/", params={name: values})
        assert (reply.status_code, list(reply.json())) == (400, [name]), (path, values)


def test_a_dry_run_that_is_not_understood_changes_nothing(center):
    api = center.api("admin")
    grant = f"/grants/{Grant.objects.first().pk}/"
    revoke = f"/tokens/{Token.objects.get().pk}/revoke/"
    head = Head.objects.get().seq
    for method, url, body in [
        *(("DELETE", f"{grant}?{query}", None) for query in ("dryrun=true", "dry-run=1", "dry_run=maybe", "dry_run")),
        ("DELETE", f"{grant}?dry_run=true&dry_run=false", None),
        ("DELETE", grant, {"dry_run": True}),
        ("POST", f"{revoke}?dry_run=true", None),
        ("POST", revoke, {"dry_run": True}),
    ]:
        assert api.request(method, url, json=body).status_code == 400, url
    assert Head.objects.get().seq == head


def test_the_registry_applies_its_official_parameters(center):
    http = center.http(center.token("dev"), "/v0.1")

    def count(**query):
        return http.get("/servers", params=query).json()["metadata"]["count"]

    since = now()
    assert count(limit=30, cursor="", search="shop", version="latest", include_deleted="true") == 1
    assert count(updated_since=(since - timedelta(hours=1)).isoformat()) == 1
    assert count(updated_since=since.isoformat()) == 0
    center.api("admin").patch("/servers/shop/", json={"title": "Shop"})
    assert count(updated_since=since.isoformat()) == 1
    assert http.get("/servers/mcpcenter%2Fshop/versions/latest?include_deleted=false").status_code == 200
    for name in ("owner", "updated_since", "include_deleted"):
        reply = http.get("/servers", params={name: "x"})
        assert (reply.status_code, list(reply.json())) == (400, [name])
