"""Hosts that sign in by OAuth. Each is one host token, whatever access tokens it has over time."""

from dataclasses import replace
from datetime import timedelta
from uuid import UUID

from django.utils.timezone import now
from oauth2_provider.models import AccessToken, Application, RefreshToken, clear_expired

from audit.log import recording
from mcpcenter.actions import tokens
from mcpcenter.hosts.formats import HOSTS
from mcpcenter.models import Token, User
from mcpcenter.models.tokens import OAuthLink
from mcpcenter.policy.addresses import ADDRESS
from mcpcenter.policy.names import words
from mcpcenter.queries.actor import Actor

UNUSED_REGISTRATION = timedelta(days=7)


def open_for(member: User, application: Application, family: UUID, path: str, role: str, *, by: Actor) -> None:
    address = ADDRESS.fullmatch(path)
    assert address
    name = "".join(filter(str.isprintable, application.name))[:80] or "OAuth"
    host = next(
        (host.name for host in HOSTS.values() if words(host.name)[:2] == words(name)[: len(words(host.name))]), ""
    )
    token = Token(member=member, name=name, host=host, roles=[only] if (only := address["role"] or role) else [])
    token.servers = [address["server"]] if address["server"] else []
    with recording():
        tokens.issue(token, by=replace(by, user=member), hint="OAuth")
        OAuthLink.objects.create(token=token, family=family, path=path)


def token_of(family: UUID | None) -> Token | None:
    return Token.objects.filter(oauth__family=family).select_related("member").first() if family else None


def end(family: UUID | None, *, by: Actor) -> None:
    """Revoke a host's token because it signed out or its refresh token leaked, even if its member is stopped."""
    if token := token_of(family):
        tokens.end(token, by=replace(by, user=token.member))


def forget_old() -> None:
    clear_expired()
    used = RefreshToken.objects.values("application")
    unused = Application.objects.filter(updated__lt=now() - UNUSED_REGISTRATION).exclude(pk__in=used)
    AccessToken.objects.filter(application__in=unused).delete()
    unused.delete()
