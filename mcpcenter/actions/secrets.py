"""Putting secrets in the store."""

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from audit.log import recording
from mcpcenter.actions import exposures
from mcpcenter.actions.changes import remove
from mcpcenter.actions.rows import write
from mcpcenter.models import Credential, Secret
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.credentials import needs


def put(name: str, source: str = Secret.Source.STORED, location: str = "", value: str = "", *, by: Actor) -> Secret:
    """It takes the value or the location, whichever its source calls for."""
    with recording():
        secret = Secret.objects.filter(name=name).first() or Secret(name=name)
        if source == Secret.Source.STORED:
            secret.source, secret.location = source, ""
            secret.set_value(value)
        else:
            secret.source, secret.location, secret.sealed = source, location, b""
        write(secret, by=by)
        exposures.note_new_value(secret, by=by)
    return secret


def store(name: str, value: str, *, by: Actor) -> Secret:
    return put(name, value=value, by=by)


def store_own(name: str, value: str, *, by: Actor) -> None:
    """An empty value removes it."""
    assert by.member
    if not name or name not in (need.name for need in needs(by)):
        raise ValidationError(_("None of your servers needs this."))
    with recording():
        own = by.member.credentials.filter(name=name)
        if value:
            credential = own.first() or Credential(member=by.member, name=name)
            credential.set_value(value)
            write(credential, by=by)
            own.update(is_refused=False)
        else:
            remove(own, by=by)
