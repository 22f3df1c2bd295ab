"""This module makes and redeems the one-time links by which people set a password or are invited."""

import secrets
from dataclasses import replace
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.core.exceptions import PermissionDenied, ValidationError
from django.utils.timezone import now
from django.utils.translation import gettext as _

from audit.log import log_transaction
from mcpcenter.actions.change_events import (
    format_subject,
    record_event,
)
from mcpcenter.actions.people.users import store_password_hash
from mcpcenter.actions.row_writes import write_row
from mcpcenter.models import SignInLink, User
from mcpcenter.models.tokens import hash_token
from mcpcenter.queries.auth.actor import CENTER_ACTOR, Actor, Interface
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.auth.stopped_members import format_stopped_message

LINK_LIFETIME = timedelta(days=3)


def create_sign_in_link(user: User | None, *, by: Actor) -> str:
    """Return a one-time link that replaces the user's earlier one. A link for no user creates the first admin."""
    text = secrets.token_urlsafe(32)
    link = SignInLink(
        user=user, hash=hash_token(text), expires_at=now() + LINK_LIFETIME, made_by=by.user, made_with=by.token
    )
    with log_transaction():
        require_permission(by, Verb.INVITE, user or User)
        if user and not user.can_sign_in:
            raise ValidationError(_("Only an active person can sign in."))
        SignInLink.objects.filter(user=user).delete()
        link.save(force_insert=True)
        record_event("user.link_made", by=by, subject=user and format_subject(user), title=user and str(user))
    return f"{settings.PUBLIC_URL}/accounts/link/{text}/"


def needs_first_link() -> bool:
    """Return whether no active administrator has signed in yet."""
    return not User.objects.filter(is_admin=True, is_active=True, last_login__isnull=False).exists()


def find_link(link_hash: str) -> SignInLink | None:
    """Return the link with this hash, unless it has expired or its user can no longer sign in."""
    link = SignInLink.objects.filter(hash=link_hash, expires_at__gt=now()).first()
    if link is None:
        return None
    is_valid = link.user.can_sign_in if link.user else needs_first_link()
    return link if is_valid else None


def get_link_error(link: SignInLink) -> str:
    """Return why the link cannot be used now, or an empty string if it can."""
    if link.user and link.user.stopped:
        return format_stopped_message(link.user.username)
    if not _can_maker_still_invite(link):
        return _("Whoever made this link may no longer do so. Ask an administrator for a new one.")
    return ""


def _can_maker_still_invite(link: SignInLink) -> bool:
    if link.made_by is None:
        return True
    if link.made_with and link.made_with.revoked_at:
        return False
    try:
        require_permission(Actor(Interface.SIGNIN, link.made_by, link.made_with), Verb.INVITE, link.user or User)
    except PermissionDenied:
        return False
    return True


def consume_invitation(link_hash: str) -> User:
    """Use up a link for a sign-in through a provider, and return its user. The caller holds a log transaction."""
    link = find_link(link_hash)
    if link is None or link.user is None:
        raise ValidationError(_("This link was used already, or has expired."))
    if error := get_link_error(link):
        raise ValidationError(error)
    link.delete()
    return link.user


def redeem_link(text: str, *, password: str | None, username: str = "", by: Actor) -> User:
    """Use up a link, set its user's password if one is given, and return the user."""
    link_hash = hash_token(text)
    _require_usable_link(link_hash)  # Anyone can send a bad link, and that must not hold up calls.
    password_hash = make_password(password)  # This is slow, so it comes before the lock.
    with log_transaction():
        link = _require_usable_link(link_hash)
        if not settings.DEMO:  # In the demo, one browser plays each person in turn.
            link.delete()
        user = link.user or _get_or_create_first_administrator(username)
        if password:
            store_password_hash(user, password_hash, by=replace(by, user=user))
    return user


def _require_usable_link(link_hash: str) -> SignInLink:
    link = find_link(link_hash)
    if link is None:
        raise PermissionDenied(_("This link was used already, or has expired."))
    if error := get_link_error(link):
        raise ValidationError(error)
    return link


def _get_or_create_first_administrator(username: str) -> User:
    # A policy file may have named the administrator already.
    user = User.objects.filter(username=username, is_admin=True, is_active=True).first()
    if user is None:
        user = User(username=username, is_admin=True)
        write_row(user, by=CENTER_ACTOR)
    if user.stopped:
        raise ValidationError(format_stopped_message(user.username))
    return user
