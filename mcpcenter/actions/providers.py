"""People who arrive from a sign-in provider, and the roles that their groups give them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.utils.timezone import now
from django.utils.translation import gettext as _

from audit.log import recording
from mcpcenter.actions import users
from mcpcenter.actions.changes import recorded_change, remove
from mcpcenter.actions.rows import write
from mcpcenter.models import Membership, Role, User
from mcpcenter.models.providers import Identity, Provider
from mcpcenter.policy.names import numbered
from mcpcenter.queries.access import require
from mcpcenter.queries.actor import Actor, Door

VOUCHED_FOR = timedelta(days=30)


@dataclass(frozen=True, slots=True)
class Arrival:
    subject: str
    username: str = ""
    name: str = ""
    verified_email: str = ""
    groups: tuple[str, ...] = ()


def sign_in(provider: Provider, who: Arrival, *, link_hash: str = "", by: Actor) -> User:
    """Given a signed-in actor or a one-time link, it links the provider's account to that user."""
    center = replace(by, door=Door.CENTER)
    with recording():
        identity = provider.identities.filter(subject=who.subject).first()
        meant = users.take_invitation(link_hash) if link_hash else by.user
        if identity and meant and meant != identity.member:
            raise ValidationError(_("That account belongs to another user here."))
        member = identity.member if identity else meant or _by_email(who) or _newcomer(provider, who, center)
        if not member.can_sign_in:
            raise ValidationError(_("This account is deactivated."))
        center = replace(center, user=member)
        member.refresh_from_db()
        # A password would outlast the day on which the provider shuts them out.
        if identity is None and member.has_usable_password() and not member.is_admin:
            users.set_password(member, None, by=center)
        identity = identity or Identity(provider=provider, member=member, subject=who.subject)
        identity.groups = sorted(set(who.groups))
        write(identity, by=center)
        map_groups([member], by=center)
        with recorded_change("vouched", member, by=center):
            member.vouched_until = now() + VOUCHED_FOR
    return member


def _by_email(who: Arrival) -> User | None:
    matching = User.objects.filter(email__iexact=who.verified_email).exclude(email="")
    # A database may take letters that only look alike for the same.
    found = [user for user in matching if user.email.lower() == who.verified_email.lower()]
    return found[0] if len(found) == 1 and who.verified_email.isascii() else None


def _newcomer(provider: Provider, who: Arrival, by: Actor) -> User:
    if not (provider.groups_invite and provider.roles_of(who.groups)):
        raise ValidationError(_("You have not been invited. Ask an administrator for a sign-in link."))
    stem = re.sub(r"[^\w.@+-]", "", who.username or who.verified_email.partition("@")[0] or who.name)[:140] or "user"
    username = numbered(stem, lambda name: User.objects.filter(username__iexact=name).exists())
    write(user := User(username=username, name=who.name[:150], email=who.verified_email), by=by)
    return user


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
