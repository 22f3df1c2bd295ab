"""Putting secrets in the store."""

import re
from collections.abc import Iterable
from itertools import count

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from audit.log import recording
from mcpcenter.actions.changes import record_change
from mcpcenter.actions.rows import write
from mcpcenter.models import Channel, Credential, Secret, Server
from mcpcenter.models.base import check_forms
from mcpcenter.policy.credentials import REFERENCE, lift_from_command, lift_from_url, lift_from_value
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.laptops import credentials_needed


def store(name: str, value: str, *, by: Actor) -> Secret:
    with recording():
        secret = Secret.objects.filter(name=name).first() or Secret(name=name)
        secret.set_value(value)
        write(secret, by=by)
    return secret


def store_own(name: str, value: str, *, by: Actor) -> None:
    """An empty value removes it."""
    assert by.member
    if name not in credentials_needed(by):
        raise ValidationError(_("None of your local servers needs this."))
    with recording():
        own = by.member.credentials.filter(name=name)
        if value:
            credential = own.first() or Credential(member=by.member, name=name)
            credential.set_value(value)
            write(credential, by=by)
        else:
            forget_own(own, by=by)


def forget_own(credentials: Iterable[Credential], *, by: Actor) -> None:
    for credential in credentials:
        record_change("deleted", credential, credential.recorded_state(), None, by=by)
        credential.delete()


def users() -> list[Server | Channel]:
    return [*Server.objects.all(), *Channel.objects.all()]


def lift_credentials(row: Server | Channel, *, by: Actor) -> None:
    """Move any credential that was typed into a row's settings to the store, and refer to it there."""
    check_forms(row)
    taken = row.secret_names

    def keep(label: str, value: str) -> str:
        stem = re.sub(r"[^\w.-]+", "-", f"{row}-{label.lstrip('-')[:60]}").lower()
        taken.update(*(other.secret_names for other in users() if other != row))
        name = next(name for n in count(1) if (name := stem if n == 1 else f"{stem}-{n}") not in taken)
        taken.add(name)
        store(name, value, by=by)
        return f"${{secret:{name}}}"

    row.proxy = lift_from_url(row.proxy, keep)
    if isinstance(row, Channel):  # A robot's address is itself the credential.
        row.url, row.key = (
            keep(label, value) if value and not REFERENCE.search(value) else value
            for label, value in (("channel-url", row.url), ("channel-key", row.key))
        )
        return
    row.url = lift_from_url(row.url, keep)
    row.command = lift_from_command(row.command, keep)
    row.headers = {name: lift_from_value(name, value, keep) for name, value in sorted(row.headers.items())}
    row.env = {name: lift_from_value(name, value, keep) for name, value in sorted(row.env.items())}
