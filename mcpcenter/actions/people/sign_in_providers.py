"""People who arrive from a sign-in provider, and the roles that their groups give them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.utils.timezone import now
from django.utils.translation import gettext as _

from audit.log import log_transaction
from mcpcenter.actions.changes import delete_rows, recorded_change
from mcpcenter.actions.people import tokens, users
from mcpcenter.actions.rows import write_row
from mcpcenter.models import Membership, Role, Token, User
from mcpcenter.models.providers import Identity, Provider
from mcpcenter.policy.tools.exposed_names import find_free_name
from mcpcenter.queries.auth.actor import Actor, Interface
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.auth.stopped_members import format_stopped_message

Proof = Identity.Proof
VOUCHED_PERIOD = timedelta(days=30)


@dataclass(frozen=True, slots=True)
class ProviderAccount:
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
    """Given a signed-in actor or a one-time link, it links the provider's account to that user.

    For a member with an authenticator it raises SecondFactorNeeded, until `second_factor_of` says that they passed it.
    """
    center = replace(by, interface=Interface.CENTER)
    with log_transaction():
        identity = provider.identities.filter(subject=account.subject).first()
        meant = users.consume_invitation(link_hash) if link_hash else by.user
        if identity and meant and meant != identity.member:
            raise ValidationError(_("That account belongs to another user here."))
        identity = identity or _new_identity(provider, account, meant, center)
        member = identity.member
        member.refresh_from_db()
        if not member.can_sign_in:
            raise ValidationError(_("This account is deactivated."))
        if member.stopped and identity.pk is None:
            raise ValidationError(format_stopped_message(member.username))
        if link_hash or (meant and _is_known_without_email(member)):
            identity.proof = Proof.CONFIRMED
        if identity.needs_confirming:
            raise ValidationError(
                _(
                    "An administrator is never signed in by an e-mail address. Confirm this account once: sign in with "
                    "your password and link it under My account, or ask for a sign-in link."
                )
            )
        if member.has_totp and member != second_factor_passed_by:
            raise SecondFactorNeeded(member)
        center = replace(center, user=member)
        # A password would outlast the day on which the provider shuts them out.
        if identity.pk is None and member.has_usable_password() and not member.is_admin:
            users.set_password(member, None, by=center)
        identity.groups = sorted(set(account.groups))
        write_row(identity, by=center)
        sync_group_roles([member], by=center)
        with recorded_change("vouched", member, by=center):
            member.vouched_until = now() + VOUCHED_PERIOD
    return member


def _is_known_without_email(member: User) -> bool:
    """Return whether a signed-in member cannot have got their session by an e-mail address alone."""
    return member.is_admin or not member.identities.filter(proof=Proof.EMAIL).exists()


def _new_identity(provider: Provider, who: ProviderAccount, meant: User | None, by: Actor) -> Identity:
    identity = Identity(provider=provider, subject=who.subject)
    if member := meant or _by_email(provider, who):
        identity.member = member
    else:
        identity.member = _newcomer(provider, who, by)
        identity.proof = Proof.NEW_USER
    return identity


def _holders_of(address: str) -> list[User]:
    """Return the users who have this address, except those who may have chosen it for themselves at a provider."""
    self_declared = Identity.objects.filter(proof=Proof.NEW_USER, provider__link_by_email=False)
    matching = User.objects.filter(email__iexact=address).exclude(email="").exclude(identities__in=self_declared)
    # A database may take letters that only look alike for the same.
    return [user for user in matching if user.email.lower() == address.lower()]


def _by_email(provider: Provider, who: ProviderAccount) -> User | None:
    if not (provider.link_by_email and who.verified_email.isascii()):
        return None
    holders = _holders_of(who.verified_email)
    return holders[0] if len(holders) == 1 and not holders[0].is_admin else None


def _newcomer(provider: Provider, who: ProviderAccount, by: Actor) -> User:
    if not (provider.groups_invite and provider.map_groups_to_roles(who.groups)):
        raise ValidationError(_("You have not been invited. Ask an administrator for a sign-in link."))
    stem = re.sub(r"[^\w.@+-]", "", who.username or who.verified_email.partition("@")[0] or who.name)[:140] or "user"
    username = find_free_name(stem, lambda name: User.objects.filter(username__iexact=name).exists())
    email = "" if _holders_of(who.verified_email) else who.verified_email
    write_row(user := User(username=username, name=who.name[:150], email=email), by=by)
    return user


def end_email_linked_access(administrator: User, *, by: Actor) -> None:
    """End the sessions and tokens through which a link by e-mail would bring a new administrator's powers."""
    if not administrator.identities.filter(proof=Proof.EMAIL).exists():
        return
    for token in administrator.tokens.filter(revoked_at=None).exclude(kind=Token.Kind.HOST):
        tokens.revoke_unchecked(token, by=by)
    users.end_sessions(administrator, by=by)


def sync_group_roles(members: Iterable[User], *, by: Actor) -> None:
    """Memberships that were made by hand stay as they are."""
    for member in members:
        identities = member.identities.select_related("provider")
        wanted = {role for identity in identities for role in identity.provider.map_groups_to_roles(identity.groups)}
        for held in member.memberships.select_related("role"):
            if held.source == Membership.Source.PROVIDER and held.role.name not in wanted:
                delete_rows([held], by=by)
        for role in Role.objects.filter(name__in=wanted).exclude(memberships__member=member):
            write_row(Membership(role=role, member=member, source=Membership.Source.PROVIDER), by=by)


def unlink_identities(identities: Iterable[Identity], *, by: Actor) -> None:
    with log_transaction():
        for identity in identities:
            require_permission(by, Verb.DELETE, identity)
            delete_rows([identity], by=by)
            sync_group_roles([member := identity.member], by=by)
            if not member.identities.exists():
                with recorded_change("unlinked", member, by=by):
                    member.vouched_until = None
