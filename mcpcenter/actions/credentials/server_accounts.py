"""This module connects OAuth accounts at servers, renews their tokens, and marks credentials that a server refused."""

from datetime import timedelta

from django.core.exceptions import ValidationError
from django.db.models import F
from django.utils.timezone import now
from django.utils.translation import gettext as _

from audit.log import log_transaction
from mcpcenter.actions.change_events import delete_rows
from mcpcenter.actions.row_writes import write_row
from mcpcenter.models import Account, Credential, Server
from mcpcenter.models.servers import ServerAuth
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.upstream.networking.oauth_types import OAUTH_TIMEOUT_SECONDS, OAuthTokens

RENEWAL_TIMEOUT = timedelta(seconds=2 * OAUTH_TIMEOUT_SECONDS + 5)


def connect_account(server: Server, tokens: OAuthTokens, *, by: Actor) -> None:
    """Store the actor's tokens for the server, in place of any that they had."""
    with log_transaction():
        if Server.objects.get(pk=server.pk).address != server.address:
            raise ValidationError(_("The server's settings changed meanwhile. Connect again."))
        disconnect_account(server, by=by)
        account = Account(server=server, member=by.member)
        account.seal_tokens(tokens)
        write_row(account, by=by)


def disconnect_account(server: Server, *, by: Actor) -> None:
    """Delete the actor's account at the server, if they have one."""
    assert by.member
    accounts = by.member.accounts.filter(server=server)
    if accounts.exists():
        with log_transaction():
            delete_rows(accounts, by=by)


def reset_accounts(server: Server, *, by: Actor) -> None:
    """Delete all accounts at the server, because tokens that were given for one address must never go to another."""
    delete_rows(server.accounts.all(), by=by)
    if server.auth == ServerAuth.CLIENT:
        write_row(Account(server=server), by=by)


def find_account(account_id: int) -> Account | None:
    return Account.objects.filter(pk=account_id).select_related("server").first()


def claim_renewal(account: Account) -> bool:
    """Return True for only one caller in all processes, since a refresh token may work only once."""
    unclaimed = Account.objects.filter(pk=account.pk, renewals=account.renewals, claimed_until__lte=now())
    return unclaimed.update(claimed_until=now() + RENEWAL_TIMEOUT) == 1


def finish_renewal(account: Account, tokens: OAuthTokens) -> None:
    """Store renewed tokens and release the claim. This is not logged: it is the same account, with the same rights."""
    account.seal_tokens(tokens)
    Account.objects.filter(pk=account.pk).update(sealed=account.sealed, renewals=F("renewals") + 1, claimed_until=now())


def set_credential_refused(slug: str, member_id: int, is_refused: bool) -> None:
    """Store whether the server has refused the member's account or credentials, for their console to show."""
    server = Server.objects.filter(slug=slug).first()
    if server:
        Account.objects.filter(server=server, member=member_id).update(is_refused=is_refused)
        Credential.objects.filter(name__in=server.personal_secret_names, member=member_id).update(is_refused=is_refused)
