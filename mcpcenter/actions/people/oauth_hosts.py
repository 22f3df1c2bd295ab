"""Hosts that sign in by OAuth. Each is one host token, whatever access tokens it has over time."""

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
from mcpcenter.policy.tools.exposed_names import split_words
from mcpcenter.queries.auth.actor import Actor

UNUSED_REGISTRATION_LIFETIME = timedelta(days=7)


def create_host_token(member: User, application: Application, family: UUID, path: str, role: str, *, by: Actor) -> None:
    address = GATEWAY_ADDRESS.fullmatch(path)
    assert address
    name = "".join(filter(str.isprintable, application.name))[:80] or "OAuth"
    host = next(
        (
            host.name
            for host in HOSTS.values()
            if split_words(host.name)[:2] == split_words(name)[: len(split_words(host.name))]
        ),
        "",
    )
    token = Token(member=member, name=name, host=host, roles=[only] if (only := address["role"] or role) else [])
    token.servers = [address["server"]] if address["server"] else []
    with log_transaction():
        tokens.issue_token(token, by=replace(by, user=member), hint="OAuth")
        OAuthLink.objects.create(token=token, family=family, path=path)


def find_host_token(family: UUID | None) -> Token | None:
    return Token.objects.filter(oauth__family=family).select_related("member").first() if family else None


def revoke_host_token(family: UUID | None, *, by: Actor) -> None:
    """Revoke a host's token because it signed out or its refresh token leaked, even if its member is stopped."""
    if token := find_host_token(family):
        tokens.revoke_unchecked(token, by=replace(by, user=token.member))


def delete_unused_registrations() -> None:
    clear_expired()
    used = RefreshToken.objects.values("application")
    unused = Application.objects.filter(updated__lt=now() - UNUSED_REGISTRATION_LIFETIME).exclude(pk__in=used)
    AccessToken.objects.filter(application__in=unused).delete()
    unused.delete()
