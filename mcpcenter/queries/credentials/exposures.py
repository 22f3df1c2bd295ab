"""This module lists the credentials that were once readable in the log, and says how to rotate each."""

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from mcpcenter.models import Exposure
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.visibility import select_visible


def select_open_exposures(actor: Actor) -> QuerySet[Exposure]:
    """Return the exposed credentials that the actor may see and that are neither rotated nor dismissed."""
    return select_visible(actor, Exposure).filter(state=Exposure.State.OPEN)


def select_own_open_exposures(actor: Actor) -> QuerySet[Exposure]:
    """Return the exposures of the member's own values, which only they can replace."""
    exposures = Exposure.objects.filter(state=Exposure.State.OPEN)
    return exposures.filter(member_id=actor.member.pk) if actor.member else exposures.none()


def format_rotation_advice(exposure: Exposure) -> str:
    """Return a message that says where the credential was exposed, and what to do about it."""
    if exposure.member_id:
        text = _(
            "%(member)s's own value for %(secret)s could be read in the log and in exports. "
            "%(member)s needs to revoke it, and store a new value under My credentials."
        )
        return text % {"member": exposure.member_name, "secret": exposure.secret_name}
    if not exposure.place:
        text = _("The secret %(secret)s could be read in the log and in exports. Revoke it, and store a new value.")
    elif exposure.was_handed_out:
        text = _(
            "%(place)s of %(server)s was in plain text in the log, in exports and on members' machines. "
            "Revoke it, then dismiss this."
        )
    elif exposure.secret_name:
        text = _(
            "%(place)s of %(server)s was in plain text in the log and in exports. "
            "Revoke it, and store a new value in the secret %(secret)s."
        )
    else:
        text = _("%(place)s of %(server)s was in plain text in the log and in exports. Revoke it, then dismiss this.")
    text %= {"place": exposure.place, "server": exposure.server_name, "secret": exposure.secret_name}
    if exposure.was_handed_out and exposure.secret_name:
        return text + " " + _("Each member stores their own: %(names)s.") % {"names": exposure.secret_name}
    return text
