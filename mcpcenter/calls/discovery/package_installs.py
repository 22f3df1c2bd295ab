"""This module installs servers' packages for an administrator who waits, however long it takes."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from mcpcenter.actions.change_events import build_subject_fields, record_event
from mcpcenter.models import Secret, Server
from mcpcenter.policy.masks.masker import Masker
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.servers.endpoints import build_endpoint
from mcpcenter.upstream.errors import UpstreamError
from mcpcenter.upstream.packages import installer, runners


def reinstall_package(server: Server, *, by: Actor) -> None:
    """Install a server's package anew. If that raises `UpstreamError`, the earlier installation stays in use."""
    require_permission(by, Verb.CHANGE, server)
    secrets = Secret.reveal_matching()
    endpoint = build_endpoint(server, secrets)
    if server.local or not runners.detect_runner_usage(endpoint):
        raise ValidationError(_("The center installs no package for %(server)s.") % {"server": server})
    record_event("server.reinstall_requested", by=by, **build_subject_fields(server))
    try:
        asyncio.run(installer.ensure_installed(endpoint, reinstall=True, wait_until_done=True))
    except UpstreamError as error:
        raise UpstreamError(error.cause, Masker(secrets.values()).mask_text(error.detail)) from None


def wait_for_installations(servers: Iterable[Server]) -> None:
    """Wait until the installation of each server's package has succeeded or failed."""
    secrets = Secret.reveal_matching()
    for server in servers:
        with suppress(UpstreamError):  # The check that follows reports it.
            asyncio.run(installer.ensure_installed(build_endpoint(server, secrets), wait_until_done=True))
