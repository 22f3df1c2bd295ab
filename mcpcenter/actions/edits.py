"""Plain edits: `save` and `delete`."""

from django.core.exceptions import ValidationError
from django.db.models import CASCADE
from django.utils.translation import gettext as _

from audit.log import recording
from mcpcenter.actions import secrets, tickets, users
from mcpcenter.actions.changes import record_change
from mcpcenter.actions.rows import write
from mcpcenter.models import Recorded, Secret, Server, Ticket, Tool, User
from mcpcenter.queries.access import require
from mcpcenter.queries.actor import Actor


def save(row: Recorded, *, by: Actor) -> None:
    with recording():
        if isinstance(row, Server):
            secrets.lift_credentials(row, by=by)
        changed = write(row, by=by)
        if isinstance(row, User) and "is_active" in changed and not row.is_active:
            users.end_access(row, by=by)


def delete(row: Recorded, *, by: Actor) -> None:
    with recording():
        row.refresh_from_db()
        require(by, "delete", row)
        _check_unneeded(row)
        if isinstance(row, Server):
            tickets.withdraw_all(Ticket.objects.filter(tool__server=row), by=by)
        elif isinstance(row, Tool | User):
            tickets.withdraw_all(row.tickets.all(), by=by)
        if isinstance(row, User):
            for server in row.servers.all():
                server.owner = None
                write(server, by=by)
        for gone in [*dependents(row), row]:
            record_change("deleted", gone, gone.recorded_state(), None, by=by)
        row.delete()


def dependents(row: Recorded) -> list[Recorded]:
    """What goes when the row goes."""
    found: dict[Recorded, None] = {}
    for relation in row._meta.related_objects:
        model = relation.related_model
        if relation.on_delete is CASCADE and isinstance(model, type) and issubclass(model, Recorded):
            found |= dict.fromkeys(model._default_manager.filter(**{relation.field.name: row}))
    return list(found)


def _check_unneeded(row: Recorded) -> None:
    if isinstance(row, User) and row.is_last_administrator():
        raise ValidationError(_("%(user)s is the last administrator. Appoint another first.") % {"user": row})
    if isinstance(row, Secret) and (using := [str(s) for s in Server.objects.all() if row.name in s.secret_names]):
        raise ValidationError(_("These servers still use the secret: %(servers)s.") % {"servers": ", ".join(using)})
