"""Putting secrets in the store."""

import re
from itertools import count

from audit.log import recording
from mcpcenter.actions.rows import write
from mcpcenter.models import Channel, Secret, Server
from mcpcenter.models.base import check_forms
from mcpcenter.policy.credentials import REFERENCE, lift_from_command, lift_from_url, lift_from_value
from mcpcenter.queries.actor import Actor


def store(name: str, value: str, *, by: Actor) -> Secret:
    with recording():
        secret = Secret.objects.filter(name=name).first() or Secret(name=name)
        secret.set_value(value)
        write(secret, by=by)
    return secret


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
