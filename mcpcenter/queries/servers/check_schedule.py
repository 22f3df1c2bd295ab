"""This module decides when each server's next health check is due."""

from datetime import timedelta
from typing import Any

from django.utils.timezone import now

from mcpcenter.models import Server
from mcpcenter.queries.servers.health import select_with_last_check
from mcpcenter.upstream.errors import ErrorCause

URL_CHECK_INTERVAL = timedelta(minutes=1)
PROCESS_CHECK_INTERVAL = timedelta(minutes=10)  # Each check starts a process.
# A result is stored a moment after the worker's tick that began its check. Without this, the next would be a tick late.
DUE_MARGIN = timedelta(seconds=5)


def find_servers_due_for_check(only_id: int | None = None) -> list[Server]:
    """Return the servers whose next health check is due. With `only_id`, consider only that server."""
    servers = select_with_last_check()
    if only_id is not None:
        servers = servers.filter(pk=only_id)
    return [server for server in servers if _is_due(server)]


def _is_due(server: Any) -> bool:
    if server.checked_at is None or server.last_cause == ErrorCause.INSTALLING:
        return True
    if server.first_discovered_at is None and not server.command:
        return True
    interval = PROCESS_CHECK_INTERVAL if server.command and server.first_discovered_at else URL_CHECK_INTERVAL
    return bool(abs(now() - server.checked_at) >= interval - DUE_MARGIN)  # The clock may have been set back.
