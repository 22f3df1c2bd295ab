"""Installing servers' packages for an administrator who waits, however long it takes."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from mcpcenter.actions.changes import about, record
from mcpcenter.models import Secret, Server
from mcpcenter.policy.masking import Masker
from mcpcenter.queries.access import require
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.endpoints import endpoint_of
from mcpcenter.upstream import installation, runners
from mcpcenter.upstream.failure import Failure


def reinstall_package(server: Server, *, by: Actor) -> None:
    """Install a server's package anew. If that raises a `Failure`, the earlier installation stays in use."""
    require(by, "change", server)
    secrets = Secret.revealed()
    endpoint = endpoint_of(server, secrets)
    if server.local or not runners.usage_of(endpoint):
        raise ValidationError(_("The center installs no package for %(server)s.") % {"server": server})
    record("server.reinstall_requested", by=by, **about(server))
    try:
        asyncio.run(installation.ensure(endpoint, anew=True, to_the_end=True))
    except Failure as failure:
        raise Failure(failure.cause, Masker(secrets.values()).text(failure.detail)) from None


def wait_for_installations(servers: Iterable[Server]) -> None:
    secrets = Secret.revealed()
    for server in servers:
        with suppress(Failure):  # The check that follows reports it.
            asyncio.run(installation.ensure(endpoint_of(server, secrets), to_the_end=True))
