"""Tests that visit every address of the center get the addresses here, and a row of each kind to put into them."""

import re

from django.urls import get_resolver

from mcpcenter import models
from mcpcenter.actions.audit_log import rollups
from mcpcenter.actions.audit_log.kept_results import keep_result
from mcpcenter.actions.credentials.secrets import store_secret
from mcpcenter.models import Exposure
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.support.center import wait_for_event
from tests.support.hosts import get_ticket

REQUIRED_QUERIES = {
    "autocomplete/": "?app_label=mcpcenter&model_name=membership&field_name=member",
    "catalogue/ask/": "?role=ops",
    "api/v1/config/ID/": "?role=developer",
}


def list_routes(resolver=None, prefix=""):
    """Yield every route of the URL configuration, with ID in place of each parameter."""
    for pattern in (resolver or get_resolver()).url_patterns:
        route = prefix + re.sub(r"\(\?P<\w+>[^)]*\)|<[\w:]+>", "ID", str(pattern.pattern)).strip("^$")
        yield from list_routes(pattern, route) if hasattr(pattern, "url_patterns") else [route]


def create_sample_rows(center):
    """Create a row of each kind, and return the value for ID by the path segment that comes before it."""
    center.apply({"users": {"dev": {"grants": [{"server": "shop", "tools": ["refund"]}]}}})
    ticket = get_ticket(center.host("dev").call("shop_refund", order="1", amount=1))
    held = wait_for_event("call.held")["seq"]
    rollups.roll_up_new_events()
    keep_result(0, {}, 5)
    shop = models.Server.objects.get()
    rule = models.Rule.objects.create(
        server=shop, tools=["echo"], argument="text", kind="in", settings={"values": ["x"]}
    )
    channel = models.Channel.objects.create(name="hook", kind="webhook", url="${secret:absent}", key="k")
    delivery = models.Delivery.objects.create(channel=channel).pk
    steps = [{"id": "one", "server": "shop", "tool": "get_env", "arguments": {}}]
    skill = models.Skill.objects.create(name="look", description="Looks.", steps=steps)
    # The console names a row by the first value, and the API by the second.
    rows = {
        "skill": (skill.pk, "look"),
        "check": (models.Check.objects.create(name="looks", skill=skill).pk, "looks"),
        "channel": (channel.pk, "hook"),
        "provider": (models.Provider.objects.create(name="corp", url="http://127.0.0.1:1").pk, "corp"),
        "rule": [rule.pk] * 2,
        "limit": [models.Limit.objects.create(calls=5).pk] * 2,
        "server": (models.Server.objects.get().pk, "shop"),
        "tool": [models.Tool.objects.get(name="echo").pk] * 2,
        "secret": (store_secret("key", "value", by=COMMAND_ACTOR).pk, "key"),
        "role": (models.Role.objects.get(name="developer").pk, "developer"),
        "membership": [models.Membership.objects.get(member__username="dev").pk] * 2,
        "grant": [models.Grant.objects.get(role__name="developer").pk] * 2,
        "approver": [models.Approver.objects.get().pk] * 2,
        "user": (models.User.objects.get(username="dev").pk, "dev"),
        "token": [models.Token.objects.get().pk] * 2,
        "approval": [ticket] * 2,
        "call": [held] * 2,
        "event": [held] * 2,
        "change": [wait_for_event("server.added")["seq"]] * 2,
        "session": [held] * 2,
    }
    by_segment = {name: pk for name, (pk, _) in rows.items()} | {f"{name}s": key for name, (_, key) in rows.items()}
    by_segment |= {"gradeterms": models.GradeTerms.objects.first().pk, "grades": "low", "controls": 1}
    return by_segment | {
        **dict.fromkeys(["exposed", "exposures"], Exposure.objects.create(server_name="shop", place="url.key").pk),
        "delivery": delivery,
        "deliveries": delivery,
        "config": "codex",
        "versions": "latest",
        "export": "csv",
        **dict.fromkeys(["link", "oidc", "register"], "guessed"),
        "credentials": "shop",
        "resource": "mcp",
        "": "mcpcenter",
    }


def build_url(route, ids):
    """Return a route's URL, with the values from `create_sample_rows` and the query that it needs."""
    path = re.sub(r"(?:(\w+)/)?ID", lambda found: found[0][:-2] + str(ids[found[1] or ""]), route)
    return "/" + path + REQUIRED_QUERIES.get(route, "")


def list_console_pages(browser, ids):
    """Return the URL of every page of the console that this browser may see."""
    urls = [
        build_url(route, ids) for route in list_routes() if not route.startswith(("api/", "pending-count", "oauth/"))
    ]
    urls += ["/?server=shop", "/catalogue/?server=shop", "/explain/?tool=shop_refund&member=ops1"]
    replies = {url: browser.get(url) for url in dict.fromkeys(urls) if not url.endswith("/history/")}
    return [url for url, reply in replies.items() if reply.status_code == 200 and "html" in reply["Content-Type"]]
