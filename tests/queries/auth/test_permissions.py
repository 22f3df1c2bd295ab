"""These tests request every console and API address as each kind of user, and compare who is let in with a table."""

import pytest
from django.db import transaction

from audit.models import Event
from mcpcenter import models
from mcpcenter.actions.people.tokens import issue_token
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.support.center import make_browser
from tests.support.routes import build_url, create_sample_rows, list_routes

# One letter stands for each kind of user, and `h` for a host token.
# `dev` is the member whose things are looked at, and `outsider` a member with no role.
USERS = {"-": None, "x": "outsider", "m": "dev", "o": "owner", "p": "ops2", "u": "auditor", "a": "admin", "h": "dev"}
EVERYONE = "-xmopuah"
SIGNED_IN = "xmopua"
NOBODY = ""


def console_routes(name, *, see, see_row, add=NOBODY, change=NOBODY, delete=NOBODY, app="mcpcenter"):
    """Return who may use each of a table's console addresses, by method."""
    return {
        f"{app}/{name}/": {"GET": see},
        f"{app}/{name}/add/": {"GET": add, "POST": add},
        f"{app}/{name}/ID/": {"GET": see_row},
        f"{app}/{name}/ID/history/": {"GET": see_row},
        f"{app}/{name}/ID/change/": {"GET": see_row, "POST": change},
        f"{app}/{name}/ID/delete/": {"GET": delete, "POST": delete},
    }


def api_routes(name, *, see, see_row, add=NOBODY, change=NOBODY, delete=NOBODY):
    return {
        f"api/v1/{name}/": {"GET": see, "POST": add},
        f"api/v1/{name}/ID/": {"GET": see_row, "PATCH": change, "PUT": NOBODY, "DELETE": delete},
    }


def console_and_api_routes(name, plural, app="mcpcenter", **rights):
    return console_routes(name, app=app, **rights) | api_routes(plural, **rights)


BY_ADMIN = {"add": "a", "change": "a", "delete": "a"}
WHO_MAY = {
    "": {"GET": SIGNED_IN},
    "connect/": {"GET": SIGNED_IN},
    "connect/client/": {"GET": SIGNED_IN, "POST": SIGNED_IN},
    "import/": {"GET": "a", "POST": "a"},
    "api/v1/import/": {"POST": "a"},
    "mcpcenter.pyz": {"GET": EVERYONE},
    "api/v1/client/login/": {"POST": EVERYONE},
    **{f"api/v1/client/{name}/": {"GET": NOBODY, "POST": NOBODY} for name in ("setup", "tokens", "servers/ID")},
    "v0.1/servers": {"GET": SIGNED_IN + "h"},
    "v0.1/servers/ID/versions": {"GET": NOBODY},  # No server is named so.
    "v0.1/servers/ID/versions/ID": {"GET": NOBODY},
    "try/": {"GET": SIGNED_IN, "POST": SIGNED_IN},
    "approvals/ID/": {"GET": "mpua"},
    "servers/ID/review/": {"GET": "oa", "POST": "oa"},
    "autocomplete/": {"GET": SIGNED_IN},
    "jsi18n/": {"GET": SIGNED_IN},
    "ID/": {"GET": SIGNED_IN},
    "login/": {"GET": SIGNED_IN},
    "logout/": {"GET": SIGNED_IN},
    "password_change/": {"GET": SIGNED_IN},
    "language/": {"GET": SIGNED_IN},
    "accounts/login/": {"GET": SIGNED_IN},
    "accounts/logout/": {"GET": SIGNED_IN},
    "accounts/inactive/": {"GET": EVERYONE},
    "accounts/password/": {"GET": SIGNED_IN},
    "accounts/password/set/": {"GET": SIGNED_IN},
    "accounts/link/ID/": {"GET": NOBODY, "POST": NOBODY},
    "account/": {"GET": SIGNED_IN, "POST": SIGNED_IN},
    "credentials/": {"GET": SIGNED_IN, "POST": SIGNED_IN},
    "credentials/ID/callback/": {"GET": NOBODY},  # The shop takes no accounts.
    "accounts/totp/": {"GET": SIGNED_IN},
    # Nobody here has a password or a second factor to confirm with.
    **{f"accounts/{page}/": {"GET": NOBODY} for page in ("confirm", "totp/confirm", "totp/activate")},
    "accounts/totp/deactivate/": {"POST": NOBODY},
    "accounts/provider/": {"GET": NOBODY, "POST": NOBODY},
    **{f"accounts/{kind}/login/callback/": {"GET": NOBODY} for kind in ("oidc/ID", "feishu", "dingtalk")},
    **{f".well-known/oauth-{what}": {"GET": EVERYONE} for what in ("authorization-server", "protected-resource")},
    ".well-known/oauth-protected-resource/ID": {"GET": EVERYONE},
    "oauth/authorize/": {"GET": SIGNED_IN, "POST": SIGNED_IN},
    **{f"oauth/{step}/": {"POST": EVERYONE} for step in ("token", "revoke", "register")},
    "oauth/register/ID/": {"GET": NOBODY},
    **console_and_api_routes("provider", "providers", see="ua", see_row="ua", **BY_ADMIN),
    **{f"mcpcenter/user/ID/{verb}/": {"GET": NOBODY, "POST": "a"} for verb in ("drop_totp", "unlink")},
    **console_and_api_routes("skill", "skills", see=SIGNED_IN, see_row="oua", **BY_ADMIN),
    **console_and_api_routes("check", "checks", see=SIGNED_IN, see_row="oua", **BY_ADMIN),
    **{route: {"GET": NOBODY, "POST": "oa"} for route in ("mcpcenter/check/ID/run/", "api/v1/checks/ID/run/")},
    "api/v1/checks/ID/results/": {"GET": "oua"},
    "mcpcenter/server/ID/check/": {"GET": NOBODY, "POST": "oa"},
    "healthz": {"GET": EVERYONE},
    "metrics": {"GET": "ua"},
    "api/v1/schema/": {"GET": SIGNED_IN},
    "api/v1/docs/": {"GET": SIGNED_IN},
    "api/v1/config/ID/": {"GET": "mah"},
    **console_and_api_routes("server", "servers", see=SIGNED_IN, see_row="mopua", add="a", change="oa", delete="a"),
    "mcpcenter/server/ID/discover/": {"GET": NOBODY, "POST": "oa"},
    "mcpcenter/server/ID/share/": {"GET": NOBODY, "POST": "a"},
    "api/v1/servers/ID/discover/": {"POST": "oa"},
    "explain/": {"GET": SIGNED_IN, "POST": SIGNED_IN},
    "api/v1/explain/": {"POST": SIGNED_IN},
    "matrix/": {"GET": "ua"},
    **console_and_api_routes("rule", "rules", see=SIGNED_IN, see_row="oua", **BY_ADMIN),
    "mcpcenter/rule/try/": {"GET": NOBODY, "POST": "a"},
    **console_and_api_routes("limit", "limits", see="ua", see_row="ua", **BY_ADMIN),
    **console_routes("tool", see=SIGNED_IN, see_row="mopua", change="oa", delete="a"),
    **api_routes("tools", see=SIGNED_IN, see_row="mopua", change="oa"),
    "mcpcenter/server/verdicts/": {"GET": NOBODY, "POST": "a"},
    "mcpcenter/secret/exposed/ID/dismiss/": {"GET": NOBODY, "POST": "a"},
    **api_routes("exposures", see="ua", see_row="ua"),
    "api/v1/exposures/ID/dismiss/": {"POST": "a"},
    **console_routes("secret", see="ua", see_row="ua", **BY_ADMIN),
    **api_routes("secrets", see="ua", see_row="ua", add="a", delete="a"),
    **console_and_api_routes("role", "roles", see=SIGNED_IN, see_row="mua", **BY_ADMIN),
    **api_routes("memberships", see=SIGNED_IN, see_row="mua", **BY_ADMIN),
    **api_routes("grants", see=SIGNED_IN, see_row="mua", **BY_ADMIN),
    **api_routes("approvers", see=SIGNED_IN, see_row="pua", **BY_ADMIN),
    **console_and_api_routes("user", "users", see=SIGNED_IN, see_row="mua", **BY_ADMIN),
    "mcpcenter/user/ID/link/": {"GET": NOBODY, "POST": "a"},
    "api/v1/users/ID/link/": {"POST": "a"},
    **console_routes("token", see=SIGNED_IN, see_row="mua", add=SIGNED_IN),
    **api_routes("tokens", see=SIGNED_IN, see_row="mua", add=SIGNED_IN, change="a", delete="ma"),
    "mcpcenter/token/ID/revoke/": {"GET": NOBODY, "POST": "ma"},
    "api/v1/tokens/ID/revoke/": {"POST": "ma"},
    **console_and_api_routes("approval", "approvals", see=SIGNED_IN, see_row="mpua"),
    "api/v1/approvals/": {"GET": SIGNED_IN, "POST": SIGNED_IN},
    "api/v1/approvals/ID/approve/": {"POST": "p"},
    "api/v1/approvals/ID/reject/": {"POST": "p"},
    "api/v1/approvals/ID/withdraw/": {"POST": "m"},
    "api/v1/approvals/ID/amend/": {"POST": "m"},
    "api/v1/approvals/reject-many/": {"POST": SIGNED_IN},
    "approvals/": {"GET": SIGNED_IN, "POST": SIGNED_IN},
    "pending-count/": {"GET": SIGNED_IN},
    "catalogue/": {"GET": SIGNED_IN},
    "catalogue/ask/": {"GET": SIGNED_IN, "POST": SIGNED_IN},
    **console_and_api_routes("gradeterms", "grades", see="ua", see_row="ua", change="a"),
    **console_routes("controls", see="ua", see_row="ua", change="a"),
    "mcpcenter/controls/ID/confirm_restore/": {"GET": NOBODY, "POST": "a"},
    "api/v1/center/": {"GET": "ua", "PATCH": "a"},
    **{f"mcpcenter/{name}/ID/stop/": {"GET": NOBODY, "POST": "a"} for name in ("controls", "server", "user")},
    **console_and_api_routes("channel", "channels", see="ua", see_row="ua", **BY_ADMIN),
    "mcpcenter/channel/ID/test/": {"GET": NOBODY, "POST": "a"},
    "api/v1/channels/ID/test/": {"POST": "a"},
    **console_and_api_routes("delivery", "deliveries", see="ua", see_row="ua"),
    **console_and_api_routes("call", "calls", see=SIGNED_IN, see_row="moua"),
    "mcpcenter/call/ID/result/": {"GET": NOBODY, "POST": "oua"},
    "api/v1/calls/ID/result/": {"POST": "oua"},
    "api/v1/calls/export/ID/": {"GET": SIGNED_IN},
    **console_and_api_routes("change", "changes", see=SIGNED_IN, see_row="oua"),
    **console_routes("session", see=SIGNED_IN, see_row="mua"),
    **console_and_api_routes("event", "events", app="audit", see=SIGNED_IN, see_row="moua"),
}


def test_the_table_names_every_address():
    assert set(list_routes()) == set(WHO_MAY)


@pytest.mark.parametrize("who", USERS, ids=[f"{letter}-{name}" for letter, name in USERS.items()])
def test_each_kind_of_user_may_do_just_what_the_table_says(center, who, monkeypatch):
    ids = create_sample_rows(center)
    headers = {"Authorization": f"Bearer {center.token('dev')}"} if who == "h" else {}
    browser = make_browser(None if who == "h" else USERS[who])
    center.stop()  # Each request is rolled back, which would hold up a running center.
    monkeypatch.setattr("mcpcenter.calls.discovery.discover.connection.close", lambda: None, raising=False)
    monkeypatch.setattr("mcpcenter.calls.run_check.run_sync", lambda rounds: [models.CheckResult()])
    wrong = []
    for route, methods in WHO_MAY.items():
        url = build_url(route, ids)
        for method, allowed in methods.items():
            body = (
                ("{}", "application/json")
                if route.startswith("api")
                else ("post=yes", "application/x-www-form-urlencoded")
            )
            with transaction.atomic():
                events = Event.objects.count()
                reply = browser.generic(method, url, *body, headers=headers)
                recorded = Event.objects.count() - events
                transaction.set_rollback(True)
            page = reply.request["PATH_INFO"]
            for _ in range(4 if method == "GET" or "login" in reply.get("Location", "") else 0):
                if reply.status_code == 302:
                    reply = browser.get(reply["Location"], headers=headers)
                    page = reply.request["PATH_INFO"]
            let_in = reply.status_code not in (401, 403, 404, 405) and page != "/accounts/login/"
            if let_in != (who in allowed) or reply.status_code >= 500 or (recorded and not let_in):
                wrong.append(f"{method} {url}: {reply.status_code} at {page}")
    assert wrong == []


@pytest.mark.parametrize("credential", ["cookie", "api", "client"])
def test_a_stopped_administrator_may_do_nothing_but_sign_out(center, credential):
    ids = create_sample_rows(center)
    browser = make_browser("admin")
    headers = {}
    if credential != "cookie":
        text = issue_token(
            models.Token(member=models.User.objects.get(username="admin"), kind=credential), by=COMMAND_ACTOR
        )
        browser = make_browser(None)
        headers = {"Authorization": f"Bearer {text}"}
    center.apply({"users": {"admin": {"admin": True, "stopped": True}}})
    before = Event.objects.filter(subject__isnull=False).count()
    routes = [route for route in WHO_MAY if credential == "cookie" or route.startswith(("api/", "v0.1/", "metrics"))]
    wrong = []
    for route in set(routes) - {"logout/", "accounts/logout/"}:
        for method in WHO_MAY[route]:
            reply = browser.generic(method, build_url(route, ids), "{}", "application/json", headers=headers)
            # The page of the API documentation shows no error text.
            cause = "" if route == "api/v1/docs/" else "has stopped the account admin"
            if reply.status_code != 403 or cause not in reply.text:
                wrong.append(f"{method} {route}: {reply.status_code}")
    assert wrong == []
    assert Event.objects.filter(subject__isnull=False).count() == before
