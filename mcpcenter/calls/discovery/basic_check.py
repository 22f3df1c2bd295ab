"""This module runs the basic check that every server gets: it answers, and lists no tools without credentials."""

import asyncio
from dataclasses import replace

from django.db import connection

from mcpcenter.calls.discovery.diagnosis import diagnose
from mcpcenter.calls.discovery.discover import discover_servers
from mcpcenter.models import CheckResult, Secret, Server
from mcpcenter.policy.credentials.references import SECRET_REFERENCE
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.messages.server_errors import format_failure
from mcpcenter.queries.servers.endpoints import build_endpoint


def run_basic_check(server: Server, *, by: Actor) -> CheckResult:
    """Check a server, and return the unsaved result."""
    for health in discover_servers([server], by=by):
        if health.cause:
            return CheckResult(server=server, fault="doctor", detail=format_failure(health.cause, health.detail))
    return CheckResult(server=server, fault="open" if _lists_without_credentials(server) else "")


def _lists_without_credentials(server: Server) -> bool:
    """Return whether a server for which the center has credentials can also be reached without them."""
    has_credentials = server.auth or server.address_secret_names
    if not server.url or not server.enabled or server.local or not has_credentials:
        return False
    proxy_secrets = Secret.reveal_matching(name__in=server.secret_names - server.address_secret_names)
    plain_headers = {name: value for name, value in server.headers.items() if not SECRET_REFERENCE.search(value)}
    anonymous = replace(
        build_endpoint(server, proxy_secrets), headers=plain_headers, missing_secret="", has_credentials=False
    )
    connection.close()  # No connection is held while a server works.
    return bool(asyncio.run(diagnose(anonymous)).catalog)
