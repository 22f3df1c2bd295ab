"""Runs the basic check that every server gets: it answers, and it lists no tools to a caller without credentials."""

import asyncio
from dataclasses import replace

from django.db import connection

from mcpcenter.calls.discovery.diagnosis import diagnose
from mcpcenter.calls.discovery.discover import discover
from mcpcenter.models import CheckResult, Secret, Server
from mcpcenter.policy.credentials import REFERENCE
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.endpoints import endpoint_of
from mcpcenter.queries.wording import failure_text


def run_basic_check(server: Server, *, by: Actor) -> CheckResult:
    """Check a server, and return the unsaved result."""
    for health in discover([server], by=by):
        if health.cause:
            return CheckResult(server=server, fault="doctor", detail=failure_text(health.cause, health.detail))
    return CheckResult(server=server, fault="open" if _lists_without_credentials(server) else "")


def _lists_without_credentials(server: Server) -> bool:
    """Return whether a server for which the center has credentials can also be reached without them."""
    has_credentials = server.auth or server.names_in_address
    if not server.url or not server.enabled or server.local or not has_credentials:
        return False
    proxy_secrets = Secret.revealed(name__in=server.secret_names - server.names_in_address)
    plain_headers = {name: value for name, value in server.headers.items() if not REFERENCE.search(value)}
    anonymous = replace(endpoint_of(server, proxy_secrets), headers=plain_headers, missing_secret="", has_logins=False)
    connection.close()  # No connection is held while a server works.
    return bool(asyncio.run(diagnose(anonymous)).catalog)
