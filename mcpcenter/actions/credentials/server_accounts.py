"""Accounts at servers: connecting one, renewing its tokens once, and noting a credential that was refused."""

from datetime import timedelta

from django.core.exceptions import ValidationError
from django.db.models import F
from django.utils.timezone import now
from django.utils.translation import gettext as _

from audit.log import log_transaction
from mcpcenter.actions.changes import delete_rows
from mcpcenter.actions.rows import write_row
from mcpcenter.models import Account, Credential, Server
from mcpcenter.models.servers import ServerAuth
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.upstream.networking.oauth_types import OAUTH_TIMEOUT_SECONDS, OAuthTokens

RENEWAL_TIMEOUT = timedelta(seconds=2 * OAUTH_TIMEOUT_SECONDS + 5)


def connect_account(server: Server, tokens: OAuthTokens, *, by: Actor) -> None:
    with log_transaction():
        if Server.objects.get(pk=server.pk).address != server.address:
            raise ValidationError(_("The server's settings changed meanwhile. Connect again."))
        disconnect_account(server, by=by)
        account = Account(server=server, member=by.member)
        account.seal_tokens(tokens)
        write_row(account, by=by)


def disconnect_account(server: Server, *, by: Actor) -> None:
    assert by.member
    with log_transaction():
        delete_rows(by.member.accounts.filter(server=server), by=by)


def reset_accounts(server: Server, *, by: Actor) -> None:
    """Tokens that were given for one address must never be sent to another."""
    delete_rows(server.accounts.all(), by=by)
    if server.auth == ServerAuth.CLIENT:
        write_row(Account(server=server), by=by)


def find_account(account_id: int) -> Account | None:
    return Account.objects.filter(pk=account_id).select_related("server").first()


def claim_renewal(account: Account) -> bool:
    """True for one caller in one process, since a refresh token may work only once."""
    unrenewed = Account.objects.filter(pk=account.pk, renewals=account.renewals, claimed_until__lte=now())
    return unrenewed.update(claimed_until=now() + RENEWAL_TIMEOUT) == 1


def finish_renewal(account: Account, tokens: OAuthTokens) -> None:
    """Bookkeeping, not a change: it is the same account, with the same rights."""
    account.seal_tokens(tokens)
    Account.objects.filter(pk=account.pk).update(sealed=account.sealed, renewals=F("renewals") + 1, claimed_until=now())


def set_credential_refused(slug: str, member_id: int, is_refused: bool) -> None:
    names = [name for server in Server.objects.filter(slug=slug) for name in server.personal_secret_names]
    for own in (Account.objects.filter(server__slug=slug), Credential.objects.filter(name__in=names)):
        own.filter(member=member_id).update(is_refused=is_refused)
