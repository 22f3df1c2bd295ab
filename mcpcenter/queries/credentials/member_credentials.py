"""The credentials of their own that members give for servers."""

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
    server: Server
    name: str  # Empty for an account that is connected by OAuth.
    given: Credential | Account | None


def list_required_credentials(actor: Actor) -> list[RequiredCredential]:
    assert actor.member
    values = {row.name: row for row in actor.member.credentials.all()}
    accounts = {row.server_id: row for row in actor.member.accounts.all()}
    found = []
    for server in [
        *select_visible(actor, Server).filter(auth__in=PERSONAL_AUTH_KINDS),
        *select_local_servers(actor, include_reviewable=True),
    ]:
        found += [RequiredCredential(server, name, values.get(name)) for name in sorted(server.personal_secret_names)]
        if server.auth == ServerAuth.OAUTH:
            found.append(RequiredCredential(server, "", accounts.get(server.pk)))
    return found


def iter_refused_credentials(servers: QuerySet[Server]) -> Iterator[tuple[Server, str]]:
    """Each with the name of a member who must renew theirs."""
    for server in servers.filter(auth__in=PERSONAL_AUTH_KINDS):
        own = (
            server.accounts
            if server.auth == ServerAuth.OAUTH
            else Credential.objects.filter(name__in=server.personal_secret_names)
        )
        for name in own.filter(is_refused=True).values_list("member__username", flat=True).distinct():
            yield server, name


def find_discovery_credentials(server: Server) -> tuple[dict[str, str], int | None]:
    """The values and the account with which it is listed: its owner's, or else an administrator's."""
    if server.auth not in PERSONAL_AUTH_KINDS:
        return {}, server.accounts.values_list("pk", flat=True).first() if server.auth else None
    lenders = User.objects.filter(Q(is_admin=True) | Q(pk=server.owner_id or 0)).order_by("pk")
    for user in sorted(lenders, key=lambda user: user.pk != server.owner_id):
        values, account = reveal_member_values(server, user), user.accounts.filter(server=server).first()
        if account or (server.auth == ServerAuth.PERSONAL and values.keys() == server.personal_secret_names):
            return values, account.pk if account else None
    return {}, None


def reveal_member_values(server: Server, member: User) -> dict[str, str]:
    return {row.name: row.reveal() for row in member.credentials.filter(name__in=server.personal_secret_names)}
