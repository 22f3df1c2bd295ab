"""This module handles users' passwords and preferences, and ends their access."""

import secrets

from allauth.mfa.models import Authenticator
from django.contrib.auth.hashers import make_password
from django.db.models import Q

from audit.log import log_transaction
from mcpcenter.actions import approvals
from mcpcenter.actions.change_events import (
    build_subject_fields,
    delete_rows,
    record_event,
    recorded_change,
)
from mcpcenter.actions.people import tokens
from mcpcenter.actions.row_writes import write_row
from mcpcenter.models import SignInLink, User
from mcpcenter.policy.decision import ReasonCode
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.auth.stopped_members import require_not_stopped


def set_password(user: User, password: str | None, *, by: Actor) -> None:
    """Set the user's password. None leaves them without one."""
    password_hash = make_password(password)  # This is slow, so it comes before the lock.
    with log_transaction():
        require_not_stopped(by)
        store_password_hash(user, password_hash, by=by)


def store_password_hash(user: User, password_hash: str, *, by: Actor) -> None:
    """Store and record a password that is hashed already. The caller has checked that the actor may set it."""
    with recorded_change("password_set", user, by=by):
        user.password = password_hash


def remove_totp(user: User, *, by: Actor) -> None:
    """Remove the user's second factor, if they have one."""
    authenticators = Authenticator.objects.filter(user=user)
    if not authenticators.exists():
        require_permission(by, Verb.INVITE, user)
        return
    with log_transaction():
        require_permission(by, Verb.INVITE, user)
        deleted_count, _by_table = authenticators.delete()
        if deleted_count:
            record_event("user.totp_removed", by=by, **build_subject_fields(user))


def set_preferences(language: str, time_zone: str, *, by: Actor) -> None:
    """Set the actor's own language and time zone."""
    assert by.user
    with recorded_change("changed", by.user, by=by):
        require_not_stopped(by)
        by.user.language = language
        by.user.time_zone = time_zone
        by.user.clean_fields()


def find_new_owner(by: Actor, former_owner: User | None = None) -> User | None:
    """Return the owner for a service account that has none: the acting administrator, or else the first one."""
    admins = User.objects.filter(kind=User.Kind.PERSON, is_active=True, is_admin=True).order_by("stopped", "pk")
    if former_owner:
        admins = admins.exclude(pk=former_owner.pk)
    acting_admin = admins.filter(pk=by.user.pk).first() if by.user else None
    return acting_admin or admins.first()


def transfer_service_accounts(former_owner: User, *, by: Actor) -> None:
    """Give the service accounts of a user who is leaving to an administrator."""
    for service in former_owner.services.all():
        service.owner = find_new_owner(by, former_owner)
        write_row(service, by=by)


def end_access(user: User, *, by: Actor) -> None:
    """End the user's tokens, requests, credentials, links and sessions. Activating them again brings none back."""
    for token in user.tokens.filter(revoked_at=None):
        tokens.revoke_unchecked(token, by=by)
    approvals.end_approvals(user.requests.all(), ReasonCode.WITHDRAWN, by=by)
    delete_rows([*user.credentials.all(), *user.accounts.all()], by=by)
    SignInLink.objects.filter(Q(user=user) | Q(made_by=user)).delete()
    end_sessions(user, by=by)


def end_sessions(user: User, *, by: Actor) -> None:
    """Sign the user out of every browser."""
    with recorded_change("sessions_ended", user, by=by):
        user.session_salt = secrets.token_hex(8)
