"""The upgrade classifies release 0.1's links to providers, and separates the names that were used again."""

from unittest.mock import patch

from mcpcenter.actions import edits
from mcpcenter.actions.audit_log import rollups
from mcpcenter.actions.operations.setup_and_upgrade import prepare_installation
from mcpcenter.actions.row_writes import write_row
from mcpcenter.models import Check, CheckResult, Identity, PendingUpgrade, Provider, Role, Server, Token, User
from mcpcenter.models.rollups import DAY_SECONDS, HOUR_SECONDS
from mcpcenter.queries.audit_log import call_stats
from mcpcenter.queries.auth.actor import CENTER_ACTOR, COMMAND_ACTOR
from tests.support.center import apply_policy, list_events, make_browser
from tests.support.released_samples import unpack_released_sample
from tests.support.waiting import wait_until

LINKED_BY_THE_RELEASE = """
UPDATE mcpcenter_user SET email = 'admin@example.com' WHERE username = 'admin';
INSERT INTO mcpcenter_provider
    (id, revision, name, title, kind, url, client_id, client_secret, scope, groups_claim, groups, groups_invite)
    VALUES (1, 0, 'corp', '', 'oidc', 'http://127.0.0.1:1', 'c', '${secret:address}', 'openid', 'groups', '{}', 0);
INSERT INTO mcpcenter_identity (revision, subject, groups, member_id, provider_id)
    SELECT 0, username, '[]', id, 1 FROM mcpcenter_user WHERE username IN ('admin', 'dev');
"""
WHO_MUST_CONFIRM = """
from mcpcenter.models import Identity, Provider
unconfirmed = [str(identity) for identity in Identity.objects.all() if identity.needs_confirming]
print(Provider.objects.get().link_by_email, unconfirmed)
"""


def upgrade(step):
    PendingUpgrade.objects.create(name=step)
    prepare_installation()


def test_the_upgrade_turns_linking_by_email_off_and_has_administrators_confirm_theirs(installed):
    with unpack_released_sample(installed) as database:
        database.executescript(LINKED_BY_THE_RELEASE)
    assert "intact" in installed.output("verify_audit")
    assert "False ['admin: corp']" in installed.output("shell", "-c", WHO_MUST_CONFIRM)


def test_links_that_cannot_have_been_made_by_email_need_no_confirming(database):
    admins = {name: {"admin": True, "email": f"{name}@example.com"} for name in ("addressed", "cleared")}
    corp = {"url": "http://127.0.0.1:1", "client_id": "c", "client_secret": "s"}
    apply_policy({"users": admins | {"plain": {"admin": True}}, "providers": {"corp": corp}})
    newcomer = User(username="newcomer", email="new@example.com", is_admin=True)
    write_row(newcomer, by=CENTER_ACTOR)
    for user in (newcomer, *User.objects.exclude(pk=newcomer.pk)):
        write_row(Identity(provider=Provider.objects.get(), member=user, subject=user.username), by=CENTER_ACTOR)
    apply_policy({"users": {"cleared": {"admin": True}}})
    browsers = {name: make_browser(name) for name in ("addressed", "plain")}
    upgrade("classify_identities")
    unconfirmed = {identity.subject for identity in Identity.objects.all() if identity.needs_confirming}
    assert unconfirmed == {"addressed", "cleared"}
    assert [browser.get("/").status_code for browser in browsers.values()] == [302, 200]


def test_the_upgrade_takes_a_deleted_servers_stats_and_check_results_from_its_successor(center, shop):
    skill = {"description": "Looks.", "steps": [{"id": "one", "server": "shop", "tool": "get_env"}]}
    center.apply({"skills": {"look": skill}, "checks": {"daily": {"skill": "look"}}})
    center.token("dev", roles=["ops"])
    CheckResult.objects.create(of=Check.objects.get())
    host = center.host("dev")
    host.text("shop_get_env")
    host.text("shop_echo", text="old")
    wait_until(lambda: len(list_events("call.finished")) == 2)
    rollups.roll_up_new_events()
    with patch("mcpcenter.actions.edit_hooks.name_references"):  # The release left all references as they were.
        edits.delete(Role.objects.get(name="ops"), by=COMMAND_ACTOR)
        edits.delete(Server.objects.get(), by=COMMAND_ACTOR)
        center.apply({"servers": shop.policy(owner="outsider")["servers"]})
    newer = CheckResult.objects.create(of=Check.objects.get())
    host.text("shop_echo", text="new")
    wait_until(lambda: len(list_events("call.finished")) == 3)
    rollups.roll_up_new_events()
    assert call_stats.load_series(DAY_SECONDS, 2, "shop").total.rated_calls == 3

    for _ in range(2):  # An interrupted step runs again.
        upgrade("separate_reused_names")
    for span in (HOUR_SECONDS, DAY_SECONDS):
        assert call_stats.load_series(span, 2, "shop").total.rated_calls == 1
        stats_by_tool = call_stats.sum_stats_by_tool(span, 2, "shop")
        assert {tool: stats.rated_calls for tool, stats in stats_by_tool.items()} == {"echo": 1}
    assert call_stats.load_series(DAY_SECONDS, 2).total.rated_calls == 3
    assert list(CheckResult.objects.exclude(of=None)) == [newer]
    assert Token.objects.exclude(roles=[]).get().roles == ["ops (deleted)"]
