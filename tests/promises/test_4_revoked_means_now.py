"""Promise 4: once a revocation commits, no call starts and no result is handed out under the old policy."""

from dataclasses import replace

import pytest
from django.utils.timezone import now

from bench.ports import free_port
from mcpcenter.actions import edits
from mcpcenter.actions.people import tokens
from mcpcenter.models import Approval, Grant, Limit, Membership, Server, Token, Tool, User
from mcpcenter.policy.decide import list_usable_tools
from mcpcenter.policy.decision import Caller
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from mcpcenter.queries.policy_snapshot import snapshot
from tests.support.center import apply_policy, make_browser
from tests.support.hosts import get_refusal, get_text, get_ticket, get_withheld_outcome

ECHO = {"name": "shop_echo", "arguments": {"text": "x"}}


def change(row, **fields):
    vars(row).update(fields)
    edits.save(row, by=COMMAND_ACTOR)


REVOCATIONS = {
    "token": lambda: tokens.revoke_token(Token.objects.get(), by=COMMAND_ACTOR),
    "user": lambda: change(User.objects.get(username="dev"), is_active=False),
    "user deleted": lambda: edits.delete(User.objects.get(username="dev"), by=COMMAND_ACTOR),
    "grant": lambda: edits.delete(Grant.objects.get(role__name="developer"), by=COMMAND_ACTOR),
    "membership": lambda: edits.delete(Membership.objects.get(member__username="dev"), by=COMMAND_ACTOR),
    "membership expired": lambda: change(Membership.objects.get(member__username="dev"), expires_at=now()),
    "server": lambda: change(Server.objects.get(), enabled=False),
    "server deleted": lambda: edits.delete(Server.objects.get(), by=COMMAND_ACTOR),
}


@pytest.fixture(autouse=True)
def no_polling(monkeypatch):
    """Turn off polling for changes, so that only the check on the path of the call can notice one."""
    monkeypatch.setattr("mcpcenter.calls.runtime.core.POLL_SECONDS", 3600)


@pytest.mark.parametrize("revoke", REVOCATIONS.values(), ids=REVOCATIONS)
@pytest.mark.parametrize(
    ("method", "params", "evidence"), [("tools/call", ECHO, '"x"'), ("tools/list", {}, 'shop_echo"')]
)
def test_the_very_next_request_is_refused(center, shop, revoke, method, params, evidence):
    token = center.token("dev")
    assert evidence in center.post(token, method, params).text
    calls = len(shop.calls)
    revoke()
    assert evidence not in center.post(token, method, params).text
    assert len(shop.calls) == calls


def test_a_new_grant_counts_at_once(center):
    host = center.host("outsider")
    assert get_refusal(host.call("shop_echo", text="x")) == "not_granted"
    apply_policy({"users": {"outsider": {"grants": [{"server": "shop", "tools": ["echo"]}]}}})
    assert host.text("shop_echo", text="x") == "x"


def test_a_bad_token_gets_401_with_the_cause(center):
    revoked = center.token("dev", name="revoked")
    expired = center.token("dev", name="expired")
    Token.objects.filter(name="expired").update(expires_at=now())
    tokens.revoke_token(Token.objects.get(name="revoked"), by=COMMAND_ACTOR)
    for token, cause in ((None, "No token"), ("mcpc_x", "not known"), (revoked, "revoked"), (expired, "expired")):
        reply = center.post(token, "tools/call", ECHO)
        assert reply.status_code == 401 and cause in reply.json()["error"]["message"]
        assert reply.headers["WWW-Authenticate"].startswith("Bearer")
        assert center.http(token).get("/api/v1/config/codex/").status_code == 401


def test_a_stored_result_is_not_handed_out_after_its_grant_is_gone(center):
    host = center.host("ops1")
    ticket = get_ticket(host.call("shop_refund", order="1", amount=1))
    center.approve(ticket, "ops2")
    assert not host.resume(ticket).is_error
    edits.delete(Membership.objects.get(member__username="ops1"), by=COMMAND_ACTOR)
    told = host.resume(ticket)
    assert get_withheld_outcome(told) == ("ok", "not_granted") and "refund done" not in get_text(told)


def test_deactivating_ends_tokens_sessions_and_requests_for_good(center):
    token = center.token("ops1")
    browser = make_browser("ops1")
    unused_browser = make_browser("ops1")
    ticket = get_ticket(center.host(token=token).call("shop_refund", order="1", amount=1))
    change(User.objects.get(username="ops1"), is_active=False)
    assert browser.get("/").status_code == 302
    change(User.objects.get(username="ops1"), is_active=True)
    assert unused_browser.get("/").status_code == 302
    assert center.post(token, "tools/list").status_code == 401
    assert Approval.objects.get(pk=ticket).state == "withdrawn"


def test_a_revocation_through_one_process_stops_the_next_call_in_another(installed, shop):
    installed.apply(shop.policy())
    installed.serve()
    other = free_port()
    installed.serve(port=other)
    api = installed.api("dev")
    for _ in range(10):
        token = api.post(f"http://127.0.0.1:{other}/api/v1/tokens/", json={}).json()
        assert installed.post(token["token"], "tools/call", ECHO).status_code == 200
        api.post(f"http://127.0.0.1:{other}/api/v1/tokens/{token['id']}/revoke/").raise_for_status()
        assert installed.post(token["token"], "tools/call", ECHO).status_code == 401
    assert len(shop.calls) == 10


def test_a_snapshot_that_is_read_in_parts_equals_one_that_is_read_whole(center, shop):
    def summarize(policy):
        tools = [replace(tool, rules=[rule.id for rule in tool.rules], skill=None) for tool in policy.tools]
        seen = {
            key: [
                (tool.id, verdict) for tool, verdict in list_usable_tools(policy, Caller(key), snapshot.build_facts())
            ]
            for key in policy.members
        }
        tools = [replace(tool, definition=tool.definition.fingerprint) for tool in tools]
        return (
            tools,
            seen,
            policy.members,
            policy.tokens_by_hash,
            policy.grants,
            set(policy.approvers),
            policy.endpoints,
        )

    api = center.api("admin")
    token = center.token("dev")
    grant = Grant.objects.first().pk
    membership = Membership.objects.first().pk
    changes = [
        lambda: api.patch(f"/grants/{grant}/", json={"role": "ops"}),
        lambda: api.patch(f"/grants/{grant}/", json={"role": None, "member": "outsider", "up_to": "high"}),
        lambda: api.patch(f"/memberships/{membership}/", json={"member": "owner"}),
        lambda: api.patch(f"/tools/{Tool.objects.first().pk}/", json={"grade": "critical"}),
        lambda: api.post(
            "/skills/", json={"name": "s", "description": "d", "steps": [{"id": "a", "server": "shop", "tool": "echo"}]}
        ),
        lambda: api.post("/limits/", json={"server": "shop", "calls": 1}),
        lambda: api.patch(f"/limits/{Limit.objects.get().pk}/", json={"server": None}),
        lambda: api.post("/servers/", json={"slug": "shop-2", "url": shop.url}),
        lambda: api.post("/approvers/", json={"role": "developer", "server": "shop"}),
        lambda: api.patch("/grades/high/", json={"approvals": 3}),
        lambda: api.delete("/users/dev/"),
        lambda: api.delete("/servers/shop/"),
        lambda: api.delete("/roles/ops/"),
    ]
    for change in changes:
        summarize(snapshot.get_snapshot())
        change().raise_for_status()
        in_parts = summarize(snapshot.get_snapshot())
        snapshot.clear_snapshot_cache()
        assert in_parts == summarize(snapshot.get_snapshot())
    assert center.post(token, "tools/list").status_code == 401
