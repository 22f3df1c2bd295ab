"""People sign in at a provider only if they are invited, and its groups give them roles."""

import json
from datetime import timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest
import requests
from django.utils.timezone import now

from bench.ports import free_port
from mcpcenter.actions.people.sign_in_links import create_sign_in_link
from mcpcenter.actions.people.users import set_password
from mcpcenter.models import Membership, User
from mcpcenter.policyfile.export import export_policy
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.support.center import apply_policy, dump_stored_data, make_browser


def list_roles(name):
    return set(Membership.objects.filter(member__username=name).values_list("role__name", flat=True))


def get_username(page):
    return str(page.wsgi_request.user)


def test_groups_give_and_take_roles_and_leave_manual_ones(center, provider):
    apply_policy(
        provider.policy(groups={"工程": "developer", "sre": "ops"}, groups_claim="realm.roles", link_by_email=True)
    )
    apply_policy({"users": {"dev": {"email": "Dev@example.com"}}})
    for groups, roles in ((["sre", "工程"], {"developer", "ops"}), ([], {"developer"}), ("sre", {"developer", "ops"})):
        provider.set_claims("u1", email="dev@example.com", email_verified=True, realm={"roles": groups})
        assert get_username(provider.sign_in("u1", make_browser(None))) == "dev" and list_roles("dev") == roles
    assert apply_policy(export_policy()).changes == [] and b"the-Client-secret" not in dump_stored_data()
    apply_policy(provider.policy())
    assert list_roles("dev") == {"developer"}


def test_nobody_gets_in_uninvited_or_by_an_unverified_address_or_a_name(center, provider):
    apply_policy(
        provider.policy(groups={"sre": "ops"}) | {"users": {"admin": {"admin": True, "email": "a@example.com"}}}
    )
    provider.set_claims("u1", email="a@example.com", preferred_username="admin", groups=["sre"])
    provider.set_claims("u2", email="b@example.com", email_verified=True)
    assert "not been invited" in provider.sign_in("u1", make_browser(None)).text
    apply_policy(provider.policy(groups={"sre": "ops"}, groups_invite=True))
    assert "not been invited" in provider.sign_in("u2", make_browser(None)).text
    assert get_username(provider.sign_in("u1", make_browser(None))) == "admin-2"
    assert (list_roles("admin-2"), User.objects.get(username="admin-2").email) == ({"ops"}, "")


def test_a_link_or_a_signed_in_member_links_an_account_and_its_password_ends(center, provider):
    apply_policy(provider.policy())
    dev = User.objects.get(username="dev")
    set_password(dev, "a long pass phrase", by=COMMAND_ACTOR)
    link = create_sign_in_link(dev, by=COMMAND_ACTOR)
    assert get_username(provider.sign_in("u1", make_browser(None), link)) == "dev"
    assert make_browser(None).get(link).status_code == 404 and not User.objects.get(pk=dev.pk).has_usable_password()
    assert "another user" in provider.sign_in("u1", make_browser("ops1")).text
    assert (
        get_username(provider.sign_in("u2", make_browser("ops1")))
        == get_username(provider.sign_in("u2", make_browser(None)))
        == "ops1"
    )
    apply_policy({"users": {"dev": {"active": False}}})
    assert "deactivated" in provider.sign_in("u1", make_browser(None)).text


def test_tokens_are_paused_thirty_days_after_the_last_sign_in_there(center, provider, monkeypatch):
    apply_policy(provider.policy())
    host = center.token("dev")
    api = center.api("dev")
    with monkeypatch.context() as patch:
        patch.setattr("mcpcenter.actions.people.provider_sign_in.now", lambda: now() - timedelta(days=30))
        provider.sign_in("u1", make_browser("dev"))
    assert "paused" in center.post(host, "tools/list").text and api.get("/tools/").status_code == 401
    provider.sign_in("u1", make_browser(None))
    assert center.post(host, "tools/list").status_code == api.get("/tools/").status_code == 200


def test_a_provider_that_is_down_or_a_forged_return_gets_a_message(center):
    apply_policy(
        {"providers": {"corp": {"url": f"http://127.0.0.1:{free_port()}", "client_id": "c", "client_secret": "s"}}}
    )
    assert "cannot be reached" in make_browser(None).post("/accounts/provider/", {"provider": "corp"}, follow=True).text
    assert (
        "did not confirm"
        in make_browser(None).get("/accounts/oidc/corp/login/callback/?code=x&state=y", follow=True).text
    )


CHAT_REPLIES = {
    "/open-apis/auth/v3/app_access_token/internal/": {"app_access_token": "t"},
    "/open-apis/authen/v1/access_token": {"data": {"access_token": "u"}},
    "/open-apis/authen/v1/user_info": {"code": 0, "data": {"open_id": "ou_1", "name": "张三"}},
    "/v1.0/oauth2/userAccessToken": {"accessToken": "u", "refreshToken": "r", "expireIn": 7200},
    "/v1.0/contact/users/me": {"openId": "o1", "nick": "张三"},
}


@pytest.mark.parametrize(("kind", "code"), [("feishu", "code"), ("dingtalk", "authCode")])
def test_feishu_and_dingtalk_sign_in_those_who_came_by_a_link(center, monkeypatch, kind, code):
    def answer(adapter, request, **options):
        reply = requests.Response()
        reply.status_code = 200
        reply._content = json.dumps(CHAT_REPLIES[urlsplit(request.url).path]).encode()
        return reply

    def sign_in(start):
        browser = make_browser(None)
        query = dict(parse_qsl(urlsplit(browser.post(start, {"provider": kind})["Location"]).query))
        return browser.get(query["redirect_uri"], {code: "c", "state": query["state"]}, follow=True)

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", answer)
    apply_policy({"providers": {kind: {"kind": kind, "client_id": "c", "client_secret": "s"}}})
    assert "not been invited" in sign_in("/accounts/provider/").text
    assert get_username(sign_in(create_sign_in_link(User.objects.get(username="dev"), by=COMMAND_ACTOR))) == "dev"
    assert get_username(sign_in("/accounts/provider/")) == "dev"
