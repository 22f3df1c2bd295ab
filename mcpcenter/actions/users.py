"""Letting people in, and ending their access."""

import secrets
from dataclasses import replace
from datetime import timedelta

from allauth.mfa.models import Authenticator
from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import Q
from django.utils.timezone import now
from django.utils.translation import gettext as _

from audit.log import recording
from mcpcenter.actions import approvals, tokens
from mcpcenter.actions.changes import about, record, recorded_change, remove, subject_of
from mcpcenter.actions.rows import write
from mcpcenter.models import SignInLink, User
from mcpcenter.models.tokens import hash_of
from mcpcenter.policy.decision import Code
from mcpcenter.queries.access import require
from mcpcenter.queries.actor import CENTER, Actor, Door
from mcpcenter.queries.stops import require_not_stopped, stopped_text

LINK_LIFETIME = timedelta(days=3)


def make_link(user: User | None, *, by: Actor) -> str:
    """A one-time link, which replaces any earlier one. Without a user, it creates the first administrator."""
    text = secrets.token_urlsafe(32)
    with recording():
        require(by, "invite", user or User)
        if user and not user.can_sign_in:
            raise ValidationError(_("Only an active person can sign in."))
        SignInLink.objects.filter(user=user).delete()
        SignInLink.objects.create(
            user=user, hash=hash_of(text), expires_at=now() + LINK_LIFETIME, made_by=by.user, made_with=by.token
        )
        record("user.link_made", by=by, subject=user and subject_of(user), title=user and str(user))
    return f"{settings.PUBLIC_URL}/accounts/link/{text}/"


def needs_first_link() -> bool:
    """Whether no administrator can sign in yet."""
    return not User.objects.filter(is_admin=True, is_active=True, last_login__isnull=False).exists()


def find_link(its_hash: str) -> SignInLink | None:
    link = SignInLink.objects.filter(hash=its_hash, expires_at__gt=now()).first()
    return link if link and (link.user.can_sign_in if link.user else needs_first_link()) else None


def link_refusal(link: SignInLink) -> str:
    """Return why the link cannot be used now, or an empty string if it can."""
    if link.user and link.user.stopped:
        return stopped_text(link.user.username)
    if not _maker_could_make_again(link):
        return _("Whoever made this link may no longer do so. Ask an administrator for a new one.")
    return ""


def _maker_could_make_again(link: SignInLink) -> bool:
    if link.made_by is None:
        return True
    if link.made_with and link.made_with.revoked_at:
        return False
    try:
        require(Actor(Door.SIGNIN, link.made_by, link.made_with), "invite", link.user or User)
    except PermissionDenied:
        return False
    return True


def take_invitation(its_hash: str) -> User:
    if (link := find_link(its_hash)) is None or link.user is None:
        raise ValidationError(_("This link was used already, or has expired."))
    if refusal := link_refusal(link):
        raise ValidationError(refusal)
    link.delete()
    return link.user


def use_link(text: str, *, password: str | None, username: str = "", by: Actor) -> User:
    hashed = make_password(password)  # Slow, so before the lock.
    with recording():
        link = find_link(hash_of(text))
        if link is None:
            raise PermissionDenied(_("This link was used already, or has expired."))
        if refusal := link_refusal(link):
            raise ValidationError(refusal)
        if not settings.DEMO:  # There, one browser plays each person in turn.
            link.delete()
        user = link.user or _first_administrator(username)
        if password:
            _store_password(user, hashed, by=replace(by, user=user))
    return user


def _first_administrator(username: str) -> User:
    # A policy file may have named the administrator already.
    user = User.objects.filter(username=username, is_admin=True, is_active=True).first()
    if user is None:
        write(user := User(username=username, is_admin=True), by=CENTER)
    if user.stopped:
        raise ValidationError(stopped_text(user.username))
    return user


def set_password(user: User, password: str | None, *, by: Actor) -> None:
    hashed = make_password(password)
    with recording():
        require_not_stopped(by)
        _store_password(user, hashed, by=by)


def drop_totp(user: User, *, by: Actor) -> None:
    with recording():
        require(by, "invite", user)
        if Authenticator.objects.filter(user=user).delete()[0]:
            record("user.totp_removed", by=by, **about(user))


def set_preferences(language: str, time_zone: str, *, by: Actor) -> None:
    assert by.user
    with recorded_change("changed", by.user, by=by):
        require_not_stopped(by)
        by.user.language, by.user.time_zone = language, time_zone
        by.user.clean_fields()


def heir(by: Actor, leaver: User | None = None) -> User | None:
    """Who answers for a service account that has nobody else: whoever acts, or the first administrator."""
    people = User.objects.filter(kind=User.Kind.PERSON, is_active=True, is_admin=True).order_by("stopped", "pk")
    people = people.exclude(pk=leaver.pk) if leaver else people
    return people.filter(pk=by.user.pk if by.user else 0).first() or people.first()


def hand_on_services(leaver: User, *, by: Actor) -> None:
    for service in leaver.services.all():
        service.owner = heir(by, leaver)
        write(service, by=by)


def _store_password(user: User, hashed: str, *, by: Actor) -> None:
    with recorded_change("password_set", user, by=by):
        user.password = hashed


def end_access(user: User, *, by: Actor) -> None:
    """For good: activating the user again brings none of this back."""
    for token in user.tokens.filter(revoked_at=None):
        tokens.end(token, by=by)
    approvals.end_all(user.requests.all(), Code.WITHDRAWN, by=by)
    remove([*user.credentials.all(), *user.accounts.all()], by=by)
    SignInLink.objects.filter(Q(user=user) | Q(made_by=user)).delete()
    end_sessions(user, by=by)


def end_sessions(user: User, *, by: Actor) -> None:
    with recorded_change("sessions_ended", user, by=by):
        user.session_salt = secrets.token_hex(8)
