"""This module refuses whatever a stopped member tries to do."""

from django.core.exceptions import PermissionDenied
from django.db.models import Q
from django.utils.translation import gettext as _

from audit.log import get_uncommitted_parts
from mcpcenter.models import User
from mcpcenter.queries.auth.actor import Actor, Interface


def format_stopped_message(username: str) -> str:
    text = _("An administrator has stopped the account %(user)s. It can do nothing until the stop is lifted.")
    return text % {"user": username}


def require_not_stopped(actor: Actor) -> None:
    """Raise PermissionDenied if the actor's user, or the account that relays for them, is stopped.

    It asks the database, because a stop may have committed since the actor was loaded. Inside a recorded change, no
    stop can commit between this check and the change.
    """
    if actor.user is None or actor.interface in (Interface.COMMAND, Interface.CENTER):
        return
    if actor.user.policy_part in get_uncommitted_parts():
        return  # They passed this check earlier in the transaction, and must be able to finish stopping themselves.
    involved = User.objects.filter(Q(pk=actor.user.pk) | Q(username=actor.via))
    if stopped := involved.filter(stopped=True).values_list("username", flat=True).first():
        raise PermissionDenied(format_stopped_message(stopped))
