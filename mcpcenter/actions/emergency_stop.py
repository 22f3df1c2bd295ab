"""The emergency stop of a server, a member or the whole center."""

from audit.log import log_transaction
from mcpcenter.actions import edits
from mcpcenter.models import Controls, Server, User
from mcpcenter.queries.auth.actor import Actor


def set_stopped(row: Controls | Server | User, stopped: bool, *, by: Actor) -> None:
    """It overrules whatever edit came before it: an emergency is no time for a conflict."""
    with log_transaction():
        row.refresh_from_db()
        row.stopped = stopped
        edits.save(row, by=by)
