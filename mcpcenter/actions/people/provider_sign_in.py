"""This module signs people in through a provider, links its accounts to users, and gives roles by its groups."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.utils.timezone import now
from django.utils.translation import gettext as _

from audit.log import log_transaction
from mcpcenter.actions.change_events import delete_rows, recorded_change
from mcpcenter.actions.people import sign_in_links, tokens, users
from mcpcenter.actions.row_writes import write_row
from mcpcenter.models import Membership, Role, Token, User
from mcpcenter.models.providers import Identity, Provider
from mcpcenter.policy.tools.names_for_hosts import find_free_name
from mcpcenter.queries.auth.actor import Actor, Interface
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.auth.stopped_members import format_stopped_message

VOUCHED_PERIOD = timedelta(days=30)  # A provider's user must sign in again this often.


@dataclass(frozen=True, slots=True)
class ProviderAccount:
    """This is what a provider says about the person who has signed in there."""

    subject: str
    username: str = ""
    name: str = ""
    verified_email: str = ""
    groups: tuple[str, ...] = ()


class SecondFactorNeeded(ValidationError):
    """The account leads to a member whose authenticator has not been passed, so nothing was changed."""

    def __init__(self, member: User) -> None:
        super().__init__(_("This sign-in has expired. Start it again."))
        self.member = member


def sign_in(
    provider: Provider,
    account: ProviderAccount,
    *,
    link_hash: str = "",
    second_factor_passed_by: User | None = None,
    by: Actor,
) -> User:
    """Return the user whom the provider's account belongs to, and update their roles from its groups.

    Given a signed-in actor or a one-time link, link the account to that user. For a member with an authenticator,
    raise SecondFactorNeeded unless `second_factor_passed_by` is that member.
    """
    as_center = replace(by, interface=Interface.CENTER)
    with log_transaction():
        identity = provider.identities.filter(subject=account.subject).first()
        linking_user = sign_in_links.consume_invitation(link_hash) if link_hash else by.user
        if identity and linking_user and linking_user != identity.member:
            raise ValidationError(_("That account belongs to another user here."))
        identity = identity or _build_identity(provider, account, linking_user, as_center)
        member = identity.member
        member.refresh_from_db()
        if link_hash or (linking_user and _is_known_without_email(member)):
            identity.proof = Identity.Proof.CONFIRMED
        _require_can_sign_in(identity, second_factor_passed_by)
        as_center = replace(as_center, user=member)
        # A password would outlast the day on which the provider shuts them out.
        if identity.pk is None and member.has_usable_password() and not member.is_admin:
            users.set_password(member, None, by=as_center)
        identity.groups = sorted(set(account.groups))
        write_row(identity, by=as_center)
        sync_group_roles([member], by=as_center)
        with recorded_change("vouched", member, by=as_center):
            member.vouched_until = now() + VOUCHED_PERIOD
    return member


def _require_can_sign_in(identity: Identity, second_factor_passed_by: User | None) -> None:
    member = identity.member
    if not member.can_sign_in:
        raise ValidationError(_("This account is deactivated."))
    if member.stopped and identity.pk is None:
        raise ValidationError(format_stopped_message(member.username))
    if identity.needs_confirming:
        raise ValidationError(
            _(
                "An administrator is never signed in by an e-mail address. Confirm this account once: sign in with "
                "your password and link it under My account, or ask for a sign-in link."
            )
        )
    if member.has_totp and member != second_factor_passed_by:
        raise SecondFactorNeeded(member)


def _is_known_without_email(member: User) -> bool:
    """Return whether a signed-in member cannot have got their session by an e-mail address alone."""
    return member.is_admin or not member.identities.filter(proof=Identity.Proof.EMAIL).exists()


def _build_identity(provider: Provider, account: ProviderAccount, linking_user: User | None, by: Actor) -> Identity:
    """Return an unsaved link from the account to the given user, to the one with its address, or to a new one."""
    identity = Identity(provider=provider, subject=account.subject)
    if member := linking_user or _find_user_by_email(provider, account):
        identity.member = member
    else:
        identity.member = _create_user(provider, account, by)
        identity.proof = Identity.Proof.NEW_USER
    return identity


def _list_users_with_email(address: str) -> list[User]:
    """Return the users who have this address, except those who may have chosen it for themselves at a provider."""
    self_declared = Identity.objects.filter(proof=Identity.Proof.NEW_USER, provider__link_by_email=False)
    matching = User.objects.filter(email__iexact=address).exclude(email="").exclude(identities__in=self_declared)
    # A database may take letters that only look alike for the same.
    return [user for user in matching if user.email.lower() == address.lower()]


def _find_user_by_email(provider: Provider, account: ProviderAccount) -> User | None:
    """Return the only user with the account's address, if the provider links by e-mail. Never return an admin."""
    if not (provider.link_by_email and account.verified_email.isascii()):
        return None
    matches = _list_users_with_email(account.verified_email)
    return matches[0] if len(matches) == 1 and not matches[0].is_admin else None


def _create_user(provider: Provider, account: ProviderAccount, by: Actor) -> User:
    """Add a user for an account whose groups count as an invitation."""
    if not (provider.groups_invite and provider.map_groups_to_roles(account.groups)):
        raise ValidationError(_("You have not been invited. Ask an administrator for a sign-in link."))
    wanted_name = account.username or account.verified_email.partition("@")[0] or account.name
    stem = re.sub(r"[^\w.@+-]", "", wanted_name)[:140] or "user"
    username = find_free_name(stem, lambda name: User.objects.filter(username__iexact=name).exists())
    email = "" if _list_users_with_email(account.verified_email) else account.verified_email
    user = User(username=username, name=account.name[:150], email=email)
    write_row(user, by=by)
    return user


def end_email_linked_access(administrator: User, *, by: Actor) -> None:
    """End the sessions and tokens through which a link by e-mail would bring a new administrator's powers."""
    if not administrator.identities.filter(proof=Identity.Proof.EMAIL).exists():
        return
    for token in administrator.tokens.filter(revoked_at=None).exclude(kind=Token.Kind.HOST):
        tokens.revoke_unchecked(token, by=by)
    users.end_sessions(administrator, by=by)


def sync_group_roles(members: Iterable[User], *, by: Actor) -> None:
    """Make the members' roles from providers match their groups. Memberships that were made by hand stay."""
    for member in members:
        wanted: set[str] = set()
        for identity in member.identities.select_related("provider"):
            wanted |= identity.provider.map_groups_to_roles(identity.groups)
        for membership in member.memberships.select_related("role"):
            if membership.source == Membership.Source.PROVIDER and membership.role.name not in wanted:
                delete_rows([membership], by=by)
        for role in Role.objects.filter(name__in=wanted).exclude(memberships__member=member):
            write_row(Membership(role=role, member=member, source=Membership.Source.PROVIDER), by=by)


def unlink_identities(identities: Iterable[Identity], *, by: Actor) -> None:
    """Remove the links to providers' accounts, and the roles that their groups gave."""
    with log_transaction():
        for identity in identities:
            require_permission(by, Verb.DELETE, identity)
            member = identity.member
            delete_rows([identity], by=by)
            sync_group_roles([member], by=by)
            if not member.identities.exists():
                with recorded_change("unlinked", member, by=by):
                    member.vouched_until = None
