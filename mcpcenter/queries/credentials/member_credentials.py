"""This module reads the credentials that members give for servers that take each member's own."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import Q, QuerySet

from mcpcenter.models import Account, Credential, Server, User
from mcpcenter.models.servers import PERSONAL_AUTH_KINDS, ServerAuth
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.hosts.local_servers import select_local_servers


@dataclass(frozen=True, slots=True)
class RequiredCredential:
    """This is a credential that a server needs from a member, along with the one that they gave, if any."""

    server: Server
    name: str  # Empty for an account that is connected by OAuth.
    given: Credential | Account | None


def list_required_credentials(actor: Actor) -> list[RequiredCredential]:
    """Return each credential that the servers visible to the member need from them."""
    assert actor.member
    values = {row.name: row for row in actor.member.credentials.all()}
    accounts = {row.server_id: row for row in actor.member.accounts.all()}
    remote_servers = select_visible(actor, Server).filter(auth__in=PERSONAL_AUTH_KINDS)
    local_servers = select_local_servers(actor, include_reviewable=True)
    found = []
    for server in [*remote_servers, *local_servers]:
        found += [RequiredCredential(server, name, values.get(name)) for name in sorted(server.personal_secret_names)]
        if server.auth == ServerAuth.OAUTH:
            found.append(RequiredCredential(server, "", accounts.get(server.pk)))
    return found


def iter_refused_credentials(servers: QuerySet[Server]) -> Iterator[tuple[Server, str]]:
    """Yield a server and a user name for each member whose credential that server has refused."""
    for server in servers.filter(auth__in=PERSONAL_AUTH_KINDS):
        credentials = (
            server.accounts
            if server.auth == ServerAuth.OAUTH
            else Credential.objects.filter(name__in=server.personal_secret_names)
        )
        for name in credentials.filter(is_refused=True).values_list("member__username", flat=True).distinct():
            yield server, name


def find_discovery_credentials(server: Server) -> tuple[dict[str, str], int | None]:
    """Return the personal secret values and the id of the OAuth account with which to list a server's tools.

    If the server takes each member's own credential, its owner's is used, or else an administrator's.
    """
    if not server.auth:
        return {}, None
    if server.auth not in PERSONAL_AUTH_KINDS:
        return {}, server.accounts.values_list("pk", flat=True).first()
    candidates = User.objects.filter(Q(is_admin=True) | Q(pk=server.owner_id or 0)).order_by("pk")
    for user in sorted(candidates, key=lambda user: user.pk != server.owner_id):
        values = reveal_member_values(server, user)
        if account := user.accounts.filter(server=server).first():
            return values, account.pk
        if server.auth == ServerAuth.PERSONAL and values.keys() == server.personal_secret_names:
            return values, None
    return {}, None


def reveal_member_values(server: Server, member: User) -> dict[str, str]:
    """Return the member's own values for the server's personal secrets, decrypted, by name."""
    return {row.name: row.reveal() for row in member.credentials.filter(name__in=server.personal_secret_names)}
