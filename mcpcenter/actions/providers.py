"""People who arrive from a sign-in provider, and the roles that their groups give them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.utils.timezone import now
from django.utils.translation import gettext as _

from audit.log import recording
from mcpcenter.actions import tokens, users
from mcpcenter.actions.changes import recorded_change, remove
from mcpcenter.actions.rows import write
from mcpcenter.models import Membership, Role, Token, User
from mcpcenter.models.providers import Identity, Provider
from mcpcenter.policy.names import numbered
from mcpcenter.queries.access import require
from mcpcenter.queries.actor import Actor, Door
from mcpcenter.queries.stops import stopped_text

Proof = Identity.Proof
VOUCHED_FOR = timedelta(days=30)


@dataclass(frozen=True, slots=True)
class Arrival:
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
    provider: Provider, who: Arrival, *, link_hash: str = "", second_factor_of: User | None = None, by: Actor
) -> User:
    """Given a signed-in actor or a one-time link, it links the provider's account to that user.

    For a member with an authenticator it raises SecondFactorNeeded, until `second_factor_of` says that they passed it.
    """
    center = replace(by, door=Door.CENTER)
    with recording():
        identity = provider.identities.filter(subject=who.subject).first()
        meant = users.take_invitation(link_hash) if link_hash else by.user
        if identity and meant and meant != identity.member:
            raise ValidationError(_("That account belongs to another user here."))
        identity = identity or _new_identity(provider, who, meant, center)
        member = identity.member
        member.refresh_from_db()
        if not member.can_sign_in:
            raise ValidationError(_("This account is deactivated."))
        if member.stopped and identity.pk is None:
            raise ValidationError(stopped_text(member.username))
        if link_hash or (meant and _is_known_without_email(member)):
            identity.proof = Proof.CONFIRMED
        if identity.needs_confirming:
            raise ValidationError(
                _(
                    "An administrator is never signed in by an e-mail address. Confirm this account once: sign in with "
                    "your password and link it under My account, or ask for a sign-in link."
                )
            )
        if member.has_totp and member != second_factor_of:
            raise SecondFactorNeeded(member)
        center = replace(center, user=member)
        # A password would outlast the day on which the provider shuts them out.
        if identity.pk is None and member.has_usable_password() and not member.is_admin:
            users.set_password(member, None, by=center)
        identity.groups = sorted(set(who.groups))
        write(identity, by=center)
        map_groups([member], by=center)
        with recorded_change("vouched", member, by=center):
            member.vouched_until = now() + VOUCHED_FOR
    return member


def _is_known_without_email(member: User) -> bool:
    """Return whether a signed-in member cannot have got their session by an e-mail address alone."""
    return member.is_admin or not member.identities.filter(proof=Proof.EMAIL).exists()


def _new_identity(provider: Provider, who: Arrival, meant: User | None, by: Actor) -> Identity:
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


def _by_email(provider: Provider, who: Arrival) -> User | None:
    if not (provider.link_by_email and who.verified_email.isascii()):
        return None
    holders = _holders_of(who.verified_email)
    return holders[0] if len(holders) == 1 and not holders[0].is_admin else None


def _newcomer(provider: Provider, who: Arrival, by: Actor) -> User:
    if not (provider.groups_invite and provider.roles_of(who.groups)):
        raise ValidationError(_("You have not been invited. Ask an administrator for a sign-in link."))
    stem = re.sub(r"[^\w.@+-]", "", who.username or who.verified_email.partition("@")[0] or who.name)[:140] or "user"
    username = numbered(stem, lambda name: User.objects.filter(username__iexact=name).exists())
    email = "" if _holders_of(who.verified_email) else who.verified_email
    write(user := User(username=username, name=who.name[:150], email=email), by=by)
    return user


def end_access_by_email(administrator: User, *, by: Actor) -> None:
    """End the sessions and tokens through which a link by e-mail would bring a new administrator's powers."""
    if not administrator.identities.filter(proof=Proof.EMAIL).exists():
        return
    for token in administrator.tokens.filter(revoked_at=None).exclude(kind=Token.Kind.HOST):
        tokens.end(token, by=by)
    users.end_sessions(administrator, by=by)


def map_groups(members: Iterable[User], *, by: Actor) -> None:
    """Memberships that were made by hand stay as they are."""
    for member in members:
        identities = member.identities.select_related("provider")
        wanted = {role for identity in identities for role in identity.provider.roles_of(identity.groups)}
        for held in member.memberships.select_related("role"):
            if held.source == Membership.Source.PROVIDER and held.role.name not in wanted:
                remove([held], by=by)
        for role in Role.objects.filter(name__in=wanted).exclude(memberships__member=member):
            write(Membership(role=role, member=member, source=Membership.Source.PROVIDER), by=by)


def unlink(identities: Iterable[Identity], *, by: Actor) -> None:
    with recording():
        for identity in identities:
            require(by, "delete", identity)
            remove([identity], by=by)
            map_groups([member := identity.member], by=by)
            if not member.identities.exists():
                with recorded_change("unlinked", member, by=by):
                    member.vouched_until = None
