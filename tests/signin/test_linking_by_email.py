"""An e-mail address links a provider's account only where that is turned on, and never an administrator's."""

import pytest
from django.core.exceptions import ValidationError

from mcpcenter.actions.people.provider_sign_in import ProviderAccount, sign_in
from mcpcenter.actions.people.sign_in_links import create_sign_in_link
from mcpcenter.models import Provider, User
from mcpcenter.policyfile.export import export_policy
from mcpcenter.policyfile.yaml_nodes import PolicyError
from mcpcenter.queries.auth.actor import COMMAND_ACTOR, Actor, Interface
from tests.support.center import apply_policy, make_browser

NOBODY = "AnonymousUser"
ADDRESSES = {"users": {"dev": {"email": "dev@example.com"}, "admin": {"admin": True, "email": "admin@example.com"}}}


def sign_in_and_get_username(provider, subject, browser=None, **options):
    return str(provider.sign_in(subject, browser or make_browser(None), **options).wsgi_request.user)


def test_an_address_links_nobody_by_default(center, provider):
    apply_policy(provider.policy() | ADDRESSES)
    for name in ("admin", "dev"):
        provider.set_claims(name, email=f"{name}@example.com", email_verified=True)
        assert sign_in_and_get_username(provider, name) == NOBODY


def test_when_turned_on_it_needs_a_member_whose_address_nothing_contradicts(center, provider):
    apply_policy(provider.policy(link_by_email=True) | ADDRESSES)
    assert "link_by_email: true" in export_policy()
    verified = {"email": "dev@example.com", "email_verified": True}
    for claims in (
        verified | {"email": "admin@example.com"},
        verified | {"id_token": {"email_verified": False}},
        verified | {"id_token": {"email_verified": "false"}},
        verified | {"id_token": verified | {"email": "other@example.com"}},
        verified | {"email_verified": False, "id_token": verified},
        verified | {"email_verified": "false", "id_token": verified},
    ):
        provider.set_claims("u1", **claims)
        assert sign_in_and_get_username(provider, "u1") == NOBODY, claims
    provider.set_claims("u1", **verified, id_token=verified)
    assert sign_in_and_get_username(provider, "u1") == "dev"


def test_a_link_by_email_gives_nothing_after_a_promotion_until_it_is_confirmed(center, provider):
    apply_policy(provider.policy(link_by_email=True) | ADDRESSES)
    provider.set_claims("u1", email="dev@example.com", email_verified=True)
    browser = make_browser(None)
    api = center.api("dev")
    assert sign_in_and_get_username(provider, "u1", browser) == "dev"
    # Linking again from that session confirms nothing.
    assert sign_in_and_get_username(provider, "u1", browser) == "dev"

    apply_policy({"users": {"dev": {"admin": True}}})
    assert browser.get("/").status_code == 302
    assert api.get("/secrets/").status_code == 401
    refused = provider.sign_in("u1", make_browser(None))
    assert str(refused.wsgi_request.user) == NOBODY and "Confirm this account once" in refused.text
    assert "Link my corp account" in make_browser("dev").get("/account/").text

    assert (
        sign_in_and_get_username(
            provider, "u1", start=create_sign_in_link(User.objects.get(username="dev"), by=COMMAND_ACTOR)
        )
        == "dev"
    )
    assert sign_in_and_get_username(provider, "u1") == "dev"


def test_an_administrator_who_linked_their_own_account_signs_in_with_it(center, provider):
    apply_policy(provider.policy())
    assert (
        sign_in_and_get_username(provider, "u1", make_browser("admin"))
        == sign_in_and_get_username(provider, "u1")
        == "admin"
    )


@pytest.mark.parametrize(
    ("claims", "stored"),
    [
        ({"email": "new@example.com"}, "new@example.com"),
        ({"email": "new@example.com", "id_token": {"email_verified": False}}, ""),
        ({"email": "admin@example.com"}, ""),
    ],
)
def test_a_newcomer_keeps_only_a_verified_address_that_nobody_else_has(center, provider, claims, stored):
    apply_policy(provider.policy(groups={"sre": "ops"}, groups_invite=True) | ADDRESSES)
    provider.set_claims("u1", preferred_username="new", groups=["sre"], email_verified=True, **claims)
    assert sign_in_and_get_username(provider, "u1") == "new"
    assert User.objects.get(username="new").email == stored


def add_two_providers():
    """Return one at which people choose their own address, and one that links by e-mail."""
    common = {"url": "http://127.0.0.1:1", "client_id": "c", "client_secret": "s"}
    lax = common | {"groups": {"all": "staff"}, "groups_invite": True}
    providers = {"lax": lax, "strict": common | {"link_by_email": True}}
    apply_policy(ADDRESSES | {"roles": {"staff": {}}, "providers": providers})
    return Provider.objects.order_by("name")


def test_an_address_that_a_newcomer_chose_does_not_lead_its_real_owner_into_their_account(database):
    lax, strict = add_two_providers()
    sign_in(lax, ProviderAccount("u1", verified_email="boss@example.com", groups=("all",)), by=Actor(Interface.SIGNIN))
    with pytest.raises(ValidationError, match="not been invited"):
        sign_in(strict, ProviderAccount("u2", verified_email="boss@example.com"), by=Actor(Interface.SIGNIN))


def test_a_second_account_linked_from_a_session_by_email_needs_confirming_too(database):
    lax, strict = add_two_providers()
    dev = sign_in(strict, ProviderAccount("u1", verified_email="dev@example.com"), by=Actor(Interface.SIGNIN))
    sign_in(lax, ProviderAccount("u2"), by=Actor(Interface.SIGNIN, dev))
    apply_policy({"users": {"dev": {"admin": True}}})
    with pytest.raises(ValidationError, match="Confirm this account once"):
        sign_in(lax, ProviderAccount("u2"), by=Actor(Interface.SIGNIN))


def test_a_provider_that_gives_no_address_cannot_be_set_to_link_by_it(database):
    feishu = {"kind": "feishu", "client_id": "c", "client_secret": "s", "link_by_email": True}
    with pytest.raises(PolicyError, match="Only an OpenID Connect provider"):
        apply_policy({"providers": {"feishu": feishu}})


def test_a_stopped_member_gets_no_new_link_and_is_told_why(center, provider):
    apply_policy(provider.policy(link_by_email=True) | {"users": {"dev": {"email": "d@example.com", "stopped": True}}})
    provider.set_claims("u1", email="d@example.com", email_verified=True)
    assert "has stopped the account dev" in provider.sign_in("u1", make_browser(None)).text
    assert not User.objects.get(username="dev").identities.exists()
