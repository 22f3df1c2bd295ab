"""This module stores the center's secrets and members' own credentials."""

import re

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from audit.log import log_transaction
from mcpcenter.actions.change_events import delete_rows
from mcpcenter.actions.credentials import exposures
from mcpcenter.actions.row_writes import write_row
from mcpcenter.models import Credential, Secret, Server
from mcpcenter.policy.credentials.connection_settings import extract_settings, flatten_settings
from mcpcenter.policy.credentials.references import find_broken_reference, format_reference, list_modifiers
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.credentials.member_credentials import list_required_credentials
from mcpcenter.queries.credentials.secret_references import list_rows_using_secrets


def put_secret(
    name: str, source: str = Secret.Source.STORED, location: str = "", value: str = "", *, by: Actor
) -> Secret:
    """Add or replace a secret. A stored one takes `value`, and one from a variable or a file takes `location`."""
    with log_transaction():
        secret = Secret.objects.filter(name=name).first() or Secret(name=name)
        previous_value = secret.reveal()
        secret.source = source
        if source == Secret.Source.STORED:
            secret.location = ""
            secret.set_value(value)
        else:
            secret.location = location
            secret.sealed = b""
        _save_value(secret, previous_value, by)
    return secret


def store_secret(name: str, value: str, *, by: Actor) -> Secret:
    """Add or replace a secret whose value is stored, encrypted, in the database."""
    return put_secret(name, value=value, by=by)


def store_member_credential(name: str, value: str, *, by: Actor) -> None:
    """Store the actor's own value for a secret that one of their servers asks for. An empty value removes it."""
    assert by.member
    if not name or name not in (required.name for required in list_required_credentials(by)):
        raise ValidationError(_("None of your servers needs this."))
    stored = by.member.credentials.filter(name=name)
    if value:
        with log_transaction():
            credential = stored.first() or Credential(member=by.member, name=name)
            previous_value = credential.reveal()
            credential.set_value(value)
            _save_value(credential, previous_value, by)
            stored.update(is_refused=False)
    elif stored.exists():
        with log_transaction():
            delete_rows(stored, by=by)


def _save_value(secret: Secret | Credential, previous_value: str, by: Actor) -> None:
    write_row(secret, by=by)
    _validate_use_in_urls(secret, previous_value)
    exposures.close_rotated_by_secret(secret, by=by)


def _validate_use_in_urls(secret: Secret | Credential, previous_value: str) -> None:
    """Refuse a value that would break a URL into which it is put without escaping."""
    value = secret.reveal()
    if value == previous_value or value.isalnum():
        return
    is_personal = isinstance(secret, Credential)
    for row in list_rows_using_secrets():
        takes_personal_value = isinstance(row, Server) and secret.name in row.personal_secret_names
        if takes_personal_value != is_personal:
            continue
        for text in flatten_settings(extract_settings(row)).values():
            reference = find_broken_reference(text, secret.name, value, previous_value)
            if reference and is_personal:
                raise ValidationError(_("This value goes into a URL, and would break it. Enter it percent-encoded."))
            if reference:
                raise ValidationError({"value": _format_escaping_advice(str(row), reference)})


def _format_escaping_advice(row_name: str, reference: re.Match[str]) -> str:
    text = _(
        "This value would break a URL of %(name)s, which does not escape it. "
        "Write %(escaping)s in place of %(reference)s there first, or store the value percent-encoded."
    )
    escaping = format_reference(reference[1], ["url", *list_modifiers(reference)])
    return text % {"name": row_name, "escaping": escaping, "reference": reference[0]}
