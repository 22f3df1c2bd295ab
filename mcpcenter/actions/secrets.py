"""Putting secrets in the store."""

import re
from itertools import count

from audit.log import recording
from mcpcenter.actions.rows import write
from mcpcenter.models import Secret, Server
from mcpcenter.models.base import check_forms
from mcpcenter.policy.credentials import lift_from_command, lift_from_url, lift_from_value
from mcpcenter.queries.actor import Actor


def store(name: str, value: str, *, by: Actor) -> Secret:
    with recording():
        secret = Secret.objects.filter(name=name).first() or Secret(name=name)
        secret.set_value(value)
        write(secret, by=by)
    return secret


def lift_credentials(server: Server, *, by: Actor) -> None:
    """Move any credential that was typed into a server's settings to the store, and refer to it there."""
    check_forms(server)
    others = Server.objects.exclude(pk=server.pk)
    taken = server.secret_names

    def keep(label: str, value: str) -> str:
        stem = re.sub(r"[^\w.-]+", "-", f"{server.slug}-{label.lstrip('-')[:60]}").lower()
        taken.update(*(other.secret_names for other in others))
        name = next(name for n in count(1) if (name := stem if n == 1 else f"{stem}-{n}") not in taken)
        taken.add(name)
        store(name, value, by=by)
        return f"${{secret:{name}}}"

    server.url = lift_from_url(server.url, keep)
    server.proxy = lift_from_url(server.proxy, keep)
    server.command = lift_from_command(server.command, keep)
    server.headers = {name: lift_from_value(name, value, keep) for name, value in sorted(server.headers.items())}
    server.env = {name: lift_from_value(name, value, keep) for name, value in sorted(server.env.items())}
