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

from audit.log import log_transaction
from mcpcenter.actions import approvals
from mcpcenter.actions.changes import build_subject_fields, delete_rows, format_subject, record_event, recorded_change
from mcpcenter.actions.people import tokens
from mcpcenter.actions.rows import write_row
from mcpcenter.models import SignInLink, User
from mcpcenter.models.tokens import hash_token
from mcpcenter.policy.decision import ReasonCode
from mcpcenter.queries.auth.actor import CENTER_ACTOR, Actor, Interface
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.auth.stopped_members import format_stopped_message, require_not_stopped

LINK_LIFETIME = timedelta(days=3)


def create_sign_in_link(user: User | None, *, by: Actor) -> str:
    """A one-time link, which replaces any earlier one. Without a user, it creates the first administrator."""
    text = secrets.token_urlsafe(32)
    with log_transaction():
        require_permission(by, Verb.INVITE, user or User)
        if user and not user.can_sign_in:
            raise ValidationError(_("Only an active person can sign in."))
        SignInLink.objects.filter(user=user).delete()
        SignInLink.objects.create(
            user=user, hash=hash_token(text), expires_at=now() + LINK_LIFETIME, made_by=by.user, made_with=by.token
        )
        record_event("user.link_made", by=by, subject=user and format_subject(user), title=user and str(user))
    return f"{settings.PUBLIC_URL}/accounts/link/{text}/"


def needs_first_link() -> bool:
    """Whether no administrator can sign in yet."""
    return not User.objects.filter(is_admin=True, is_active=True, last_login__isnull=False).exists()


def find_link(its_hash: str) -> SignInLink | None:
    link = SignInLink.objects.filter(hash=its_hash, expires_at__gt=now()).first()
    return link if link and (link.user.can_sign_in if link.user else needs_first_link()) else None


def get_link_error(link: SignInLink) -> str:
    """Return why the link cannot be used now, or an empty string if it can."""
    if link.user and link.user.stopped:
        return format_stopped_message(link.user.username)
    if not _maker_could_make_again(link):
        return _("Whoever made this link may no longer do so. Ask an administrator for a new one.")
    return ""


def _maker_could_make_again(link: SignInLink) -> bool:
    if link.made_by is None:
        return True
    if link.made_with and link.made_with.revoked_at:
        return False
    try:
        require_permission(Actor(Interface.SIGNIN, link.made_by, link.made_with), Verb.INVITE, link.user or User)
    except PermissionDenied:
        return False
    return True


def consume_invitation(its_hash: str) -> User:
    if (link := find_link(its_hash)) is None or link.user is None:
        raise ValidationError(_("This link was used already, or has expired."))
    if refusal := get_link_error(link):
        raise ValidationError(refusal)
    link.delete()
    return link.user


def redeem_link(text: str, *, password: str | None, username: str = "", by: Actor) -> User:
    hashed = make_password(password)  # Slow, so before the lock.
    with log_transaction():
        link = find_link(hash_token(text))
        if link is None:
            raise PermissionDenied(_("This link was used already, or has expired."))
        if refusal := get_link_error(link):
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
        write_row(user := User(username=username, is_admin=True), by=CENTER_ACTOR)
    if user.stopped:
        raise ValidationError(format_stopped_message(user.username))
    return user


def set_password(user: User, password: str | None, *, by: Actor) -> None:
    hashed = make_password(password)
    with log_transaction():
        require_not_stopped(by)
        _store_password(user, hashed, by=by)


def remove_totp(user: User, *, by: Actor) -> None:
    with log_transaction():
        require_permission(by, Verb.INVITE, user)
        if Authenticator.objects.filter(user=user).delete()[0]:
            record_event("user.totp_removed", by=by, **build_subject_fields(user))


def set_preferences(language: str, time_zone: str, *, by: Actor) -> None:
    assert by.user
    with recorded_change("changed", by.user, by=by):
        require_not_stopped(by)
        by.user.language, by.user.time_zone = language, time_zone
        by.user.clean_fields()


def find_new_owner(by: Actor, leaver: User | None = None) -> User | None:
    """Who answers for a service account that has nobody else: whoever acts, or the first administrator."""
    people = User.objects.filter(kind=User.Kind.PERSON, is_active=True, is_admin=True).order_by("stopped", "pk")
    people = people.exclude(pk=leaver.pk) if leaver else people
    return people.filter(pk=by.user.pk if by.user else 0).first() or people.first()


def transfer_service_accounts(leaver: User, *, by: Actor) -> None:
    for service in leaver.services.all():
        service.owner = find_new_owner(by, leaver)
        write_row(service, by=by)


def _store_password(user: User, hashed: str, *, by: Actor) -> None:
    with recorded_change("password_set", user, by=by):
        user.password = hashed


def end_access(user: User, *, by: Actor) -> None:
    """For good: activating the user again brings none of this back."""
    for token in user.tokens.filter(revoked_at=None):
        tokens.revoke_unchecked(token, by=by)
    approvals.end_approvals(user.requests.all(), ReasonCode.WITHDRAWN, by=by)
    delete_rows([*user.credentials.all(), *user.accounts.all()], by=by)
    SignInLink.objects.filter(Q(user=user) | Q(made_by=user)).delete()
    end_sessions(user, by=by)


def end_sessions(user: User, *, by: Actor) -> None:
    with recorded_change("sessions_ended", user, by=by):
        user.session_salt = secrets.token_hex(8)
