"""The emergency stop of a server, a member or the whole center."""

from audit.log import recording
from mcpcenter.actions import edits
from mcpcenter.models import Controls, Server, User
from mcpcenter.queries.actor import Actor


def set_stopped(row: Controls | Server | User, stopped: bool, *, by: Actor) -> None:
    """It overrules whatever edit came before it: an emergency is no time for a conflict."""
    with recording():
        row.refresh_from_db()
        row.stopped = stopped
        edits.save(row, by=by)
