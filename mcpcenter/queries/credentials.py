"""The credentials of their own that members give for servers."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import Q, QuerySet

from mcpcenter.models import Account, Credential, Server, User
from mcpcenter.models.servers import PERSONAL, Auth
from mcpcenter.queries.access import visible
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.laptops import local_servers


@dataclass(frozen=True, slots=True)
class Need:
    server: Server
    name: str  # Empty for an account that is connected by OAuth.
    given: Credential | Account | None


def needs(actor: Actor) -> list[Need]:
    assert actor.member
    values = {row.name: row for row in actor.member.credentials.all()}
    accounts = {row.server_id: row for row in actor.member.accounts.all()}
    found = []
    for server in [*visible(actor, Server).filter(auth__in=PERSONAL), *local_servers(actor, to_review=True)]:
        found += [Need(server, name, values.get(name)) for name in sorted(server.own_names)]
        if server.auth == Auth.OAUTH:
            found.append(Need(server, "", accounts.get(server.pk)))
    return found


def refused(servers: QuerySet[Server]) -> Iterator[tuple[Server, str]]:
    """Each with the name of a member who must renew theirs."""
    for server in servers.filter(auth__in=PERSONAL):
        own = server.accounts if server.auth == Auth.OAUTH else Credential.objects.filter(name__in=server.own_names)
        for name in own.filter(is_refused=True).values_list("member__username", flat=True).distinct():
            yield server, name


def for_discovery(server: Server) -> tuple[dict[str, str], int | None]:
    """The values and the account with which it is listed: its owner's, or else an administrator's."""
    if server.auth not in PERSONAL:
        return {}, server.accounts.values_list("pk", flat=True).first() if server.auth else None
    lenders = User.objects.filter(Q(is_admin=True) | Q(pk=server.owner_id or 0)).order_by("pk")
    for user in sorted(lenders, key=lambda user: user.pk != server.owner_id):
        values, account = own_values(server, user), user.accounts.filter(server=server).first()
        if account or (server.auth == Auth.PERSONAL and values.keys() == server.own_names):
            return values, account.pk if account else None
    return {}, None


def own_values(server: Server, member: User) -> dict[str, str]:
    return {row.name: row.reveal() for row in member.credentials.filter(name__in=server.own_names)}
