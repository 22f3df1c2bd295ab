"""Putting secrets in the store."""

import re

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from audit.log import log_transaction
from mcpcenter.actions.changes import delete_rows
from mcpcenter.actions.credentials import exposures
from mcpcenter.actions.rows import write_row
from mcpcenter.models import Credential, Secret, Server
from mcpcenter.policy.credentials.connection_settings import extract_settings, flatten_settings
from mcpcenter.policy.credentials.references import find_broken_reference, format_reference, list_modifiers
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.credentials.member_credentials import list_required_credentials
from mcpcenter.queries.credentials.secret_references import list_rows_using_secrets


def put_secret(
    name: str, source: str = Secret.Source.STORED, location: str = "", value: str = "", *, by: Actor
) -> Secret:
    """It takes the value or the location, whichever its source calls for."""
    with log_transaction():
        secret = Secret.objects.filter(name=name).first() or Secret(name=name)
        working_value = secret.reveal()
        if source == Secret.Source.STORED:
            secret.source, secret.location = source, ""
            secret.set_value(value)
        else:
            secret.source, secret.location, secret.sealed = source, location, b""
        write_row(secret, by=by)
        _check_fits(secret, working_value)
        exposures.close_rotated_by_secret(secret, by=by)
    return secret


def _check_fits(secret: Secret | Credential, working_value: str) -> None:
    """Refuse a value that would break a URL into which it is put as it is."""
    value = secret.reveal()
    if value == working_value or value.isalnum():
        return
    is_own = isinstance(secret, Credential)
    for row in list_rows_using_secrets():
        if is_own != (isinstance(row, Server) and secret.name in row.personal_secret_names):
            continue
        for text in flatten_settings(extract_settings(row)).values():
            if reference := find_broken_reference(text, secret.name, value, working_value):
                raise ValidationError(_own_remedy() if is_own else {"value": _remedy(str(row), reference)})


def _remedy(row_name: str, reference: re.Match[str]) -> str:
    text = _(
        "This value would break a URL of %(name)s, which does not escape it. "
        "Write %(escaping)s in place of %(reference)s there first, or store the value percent-encoded."
    )
    escaping = format_reference(reference[1], ["url", *list_modifiers(reference)])
    return text % {"name": row_name, "escaping": escaping, "reference": reference[0]}


def _own_remedy() -> str:
    return _("This value goes into a URL, and would break it. Enter it percent-encoded.")


def store_secret(name: str, value: str, *, by: Actor) -> Secret:
    return put_secret(name, value=value, by=by)


def store_member_credential(name: str, value: str, *, by: Actor) -> None:
    """An empty value removes it."""
    assert by.member
    if not name or name not in (need.name for need in list_required_credentials(by)):
        raise ValidationError(_("None of your servers needs this."))
    with log_transaction():
        own = by.member.credentials.filter(name=name)
        if value:
            credential = own.first() or Credential(member=by.member, name=name)
            working_value = credential.reveal()
            credential.set_value(value)
            write_row(credential, by=by)
            _check_fits(credential, working_value)
            exposures.close_rotated_by_secret(credential, by=by)
            own.update(is_refused=False)
        else:
            delete_rows(own, by=by)
