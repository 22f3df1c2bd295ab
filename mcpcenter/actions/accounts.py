"""Accounts at servers: connecting one, renewing its tokens once, and noting a credential that was refused."""

from datetime import timedelta

from django.core.exceptions import ValidationError
from django.db.models import F
from django.utils.timezone import now
from django.utils.translation import gettext as _

from audit.log import recording
from mcpcenter.actions.changes import remove
from mcpcenter.actions.rows import write
from mcpcenter.models import Account, Credential, Server
from mcpcenter.models.servers import Auth
from mcpcenter.queries.actor import Actor
from mcpcenter.upstream.oauth_values import PATIENCE_SECONDS, Tokens

TIME_TO_RENEW = timedelta(seconds=2 * PATIENCE_SECONDS + 5)


def connect(server: Server, tokens: Tokens, *, by: Actor) -> None:
    with recording():
        if Server.objects.get(pk=server.pk).address != server.address:
            raise ValidationError(_("The server's settings changed meanwhile. Connect again."))
        disconnect(server, by=by)
        account = Account(server=server, member=by.member)
        account.seal(tokens)
        write(account, by=by)


def disconnect(server: Server, *, by: Actor) -> None:
    assert by.member
    with recording():
        remove(by.member.accounts.filter(server=server), by=by)


def reset(server: Server, *, by: Actor) -> None:
    """Tokens that were given for one address must never be sent to another."""
    remove(server.accounts.all(), by=by)
    if server.auth == Auth.CLIENT:
        write(Account(server=server), by=by)


def load(account_id: int) -> Account | None:
    return Account.objects.filter(pk=account_id).select_related("server").first()


def claim_renewal(account: Account) -> bool:
    """True for one caller in one process, since a refresh token may work only once."""
    unrenewed = Account.objects.filter(pk=account.pk, renewals=account.renewals, claimed_until__lte=now())
    return unrenewed.update(claimed_until=now() + TIME_TO_RENEW) == 1


def end_renewal(account: Account, tokens: Tokens) -> None:
    """Bookkeeping, not a change: it is the same account, with the same rights."""
    account.seal(tokens)
    Account.objects.filter(pk=account.pk).update(sealed=account.sealed, renewals=F("renewals") + 1, claimed_until=now())


def note_refusal(slug: str, member_id: int, is_refused: bool) -> None:
    names = [name for server in Server.objects.filter(slug=slug) for name in server.own_names]
    for own in (Account.objects.filter(server__slug=slug), Credential.objects.filter(name__in=names)):
        own.filter(member=member_id).update(is_refused=is_refused)
