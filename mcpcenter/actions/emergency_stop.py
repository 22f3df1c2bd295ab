"""This module sets and lifts the emergency stop of a server, a member or the whole center."""

from audit.log import log_transaction
from mcpcenter.actions import edits
from mcpcenter.models import Controls, Server, User
from mcpcenter.queries.auth.actor import Actor


def set_stopped(row: Controls | Server | User, stopped: bool, *, by: Actor) -> None:
    """Set or lift the stop. The row is read again first, so that another edit cannot make this fail with a conflict."""
    with log_transaction():
        row.refresh_from_db()
        row.stopped = stopped
        edits.save(row, by=by)
