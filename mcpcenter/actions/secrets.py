"""Putting secrets in the store."""

import re

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from audit.log import recording
from mcpcenter.actions import exposures
from mcpcenter.actions.changes import remove
from mcpcenter.actions.rows import write
from mcpcenter.models import Credential, Secret, Server
from mcpcenter.policy.credentials.references import modifiers_of, reference_broken_by, reference_to
from mcpcenter.policy.credentials.values import settings_of, texts_of
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.credentials import needs
from mcpcenter.queries.secrets import rows_using_secrets


def put(name: str, source: str = Secret.Source.STORED, location: str = "", value: str = "", *, by: Actor) -> Secret:
    """It takes the value or the location, whichever its source calls for."""
    with recording():
        secret = Secret.objects.filter(name=name).first() or Secret(name=name)
        working_value = secret.reveal()
        if source == Secret.Source.STORED:
            secret.source, secret.location = source, ""
            secret.set_value(value)
        else:
            secret.source, secret.location, secret.sealed = source, location, b""
        write(secret, by=by)
        _check_fits(secret, working_value)
        exposures.note_new_value(secret, by=by)
    return secret


def _check_fits(secret: Secret | Credential, working_value: str) -> None:
    """Refuse a value that would break a URL into which it is put as it is."""
    value = secret.reveal()
    if value == working_value or value.isalnum():
        return
    is_own = isinstance(secret, Credential)
    for row in rows_using_secrets():
        if is_own != (isinstance(row, Server) and secret.name in row.own_names):
            continue
        for text in texts_of(settings_of(row)).values():
            if reference := reference_broken_by(text, secret.name, value, working_value):
                raise ValidationError(_own_remedy() if is_own else {"value": _remedy(str(row), reference)})


def _remedy(row_name: str, reference: re.Match[str]) -> str:
    text = _(
        "This value would break a URL of %(name)s, which does not escape it. "
        "Write %(escaping)s in place of %(reference)s there first, or store the value percent-encoded."
    )
    escaping = reference_to(reference[1], ["url", *modifiers_of(reference)])
    return text % {"name": row_name, "escaping": escaping, "reference": reference[0]}


def _own_remedy() -> str:
    return _("This value goes into a URL, and would break it. Enter it percent-encoded.")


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
            working_value = credential.reveal()
            credential.set_value(value)
            write(credential, by=by)
            _check_fits(credential, working_value)
            exposures.note_new_value(credential, by=by)
            own.update(is_refused=False)
        else:
            remove(own, by=by)
