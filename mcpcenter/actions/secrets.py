"""Putting secrets in the store."""

import re

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from audit.log import recording
from mcpcenter.actions.changes import remove
from mcpcenter.actions.rows import write
from mcpcenter.models import Channel, Credential, Provider, Secret, Server
from mcpcenter.models.base import check_forms
from mcpcenter.policy.credentials import REFERENCE, lift_from_command, lift_from_url, lift_from_value
from mcpcenter.policy.names import numbered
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


def users() -> list[Server | Channel | Provider]:
    return [*Server.objects.all(), *Channel.objects.all(), *Provider.objects.all()]


def lift_credentials(row: Server | Channel | Provider, *, by: Actor) -> None:
    """Move any credential that was typed into a row's settings to the store, and refer to it there."""
    check_forms(row)
    taken = row.secret_names

    def keep(label: str, value: str) -> str:
        stem = re.sub(r"[^\w.-]+", "-", f"{row}-{label.lstrip('-')[:60]}").lower()
        taken.update(*(other.secret_names for other in users() if other != row))
        name = numbered(stem, lambda name: name in taken)
        taken.add(name)
        store(name, value, by=by)
        return f"${{secret:{name}}}"

    for field in row.opaque:
        if (value := getattr(row, field)) and not REFERENCE.search(value):
            setattr(row, field, keep(f"{row._meta.model_name}-{field}", value))
    if not isinstance(row, Provider):
        row.proxy = lift_from_url(row.proxy, keep)
    if not isinstance(row, Server):
        return
    row.url = lift_from_url(row.url, keep)
    row.command = lift_from_command(row.command, keep)
    row.headers = {name: lift_from_value(name, value, keep) for name, value in sorted(row.headers.items())}
    row.env = {name: lift_from_value(name, value, keep) for name, value in sorted(row.env.items())}
