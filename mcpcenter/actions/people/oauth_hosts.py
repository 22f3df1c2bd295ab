"""This module gives each host that signs in by OAuth one host token, whatever access tokens it has over time."""

from dataclasses import replace
from datetime import timedelta
from uuid import UUID

from django.utils.timezone import now
from oauth2_provider.models import AccessToken, Application, RefreshToken, clear_expired

from audit.log import log_transaction
from mcpcenter.actions.people import tokens
from mcpcenter.hosts.supported_hosts import HOSTS
from mcpcenter.models import Token, User
from mcpcenter.models.tokens import OAuthLink
from mcpcenter.policy.gateway_addresses import GATEWAY_ADDRESS
from mcpcenter.policy.tools.names_for_hosts import split_words
from mcpcenter.queries.auth.actor import Actor

UNUSED_REGISTRATION_LIFETIME = timedelta(days=7)


def create_host_token(member: User, application: Application, family: UUID, path: str, role: str, *, by: Actor) -> None:
    """Issue the host token for a family of OAuth tokens, limited to the server or role that the gateway path names."""
    address = GATEWAY_ADDRESS.fullmatch(path)
    assert address
    name = "".join(filter(str.isprintable, application.name))[:80] or "OAuth"
    token = Token(member=member, name=name, host=_guess_host(name))
    if only_role := address["role"] or role:
        token.roles = [only_role]
    if address["server"]:
        token.servers = [address["server"]]
    with log_transaction():
        tokens.issue_token(token, by=replace(by, user=member), hint="OAuth")
        OAuthLink.objects.create(token=token, family=family, path=path)


def _guess_host(application_name: str) -> str:
    """Return the supported host whose name the application's name begins with, or an empty string."""
    application_words = split_words(application_name)
    for host in HOSTS.values():
        host_words = split_words(host.name)
        if host_words[:2] == application_words[: len(host_words)]:
            return host.name
    return ""


def find_host_token(family: UUID | None) -> Token | None:
    return Token.objects.filter(oauth__family=family).select_related("member").first() if family else None


def revoke_host_token(family: UUID | None, *, by: Actor) -> None:
    """Revoke a host's token because it signed out or its refresh token leaked, even if its member is stopped."""
    if token := find_host_token(family):
        tokens.revoke_unchecked(token, by=replace(by, user=token.member))


def delete_unused_registrations() -> None:
    """Delete expired OAuth tokens, and the applications that registered long ago and have no refresh token."""
    clear_expired()
    used = RefreshToken.objects.values("application")
    unused = Application.objects.filter(updated__lt=now() - UNUSED_REGISTRATION_LIFETIME).exclude(pk__in=used)
    AccessToken.objects.filter(application__in=unused).delete()
    unused.delete()
