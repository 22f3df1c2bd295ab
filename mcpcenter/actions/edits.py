"""Plain edits: `save` and `delete`."""

from django.core.exceptions import ValidationError
from django.db.models import CASCADE, QuerySet
from django.utils.translation import gettext as _

from audit.log import recording
from mcpcenter.actions import approvals, secrets, users
from mcpcenter.actions.changes import record_change
from mcpcenter.actions.rows import write
from mcpcenter.models import Approval, Channel, Controls, Recorded, Role, Secret, Server, Tool, User
from mcpcenter.policy.decision import Code
from mcpcenter.queries.access import require
from mcpcenter.queries.actor import Actor

STOPS: dict[type, Code] = {Server: Code.SERVER_STOPPED, User: Code.MEMBER_STOPPED, Controls: Code.CENTER_STOPPED}


def save(row: Recorded, *, by: Actor) -> None:
    with recording():
        if isinstance(row, Server | Channel):
            secrets.lift_credentials(row, by=by)
        changed = write(row, by=by)
        if isinstance(row, Server | User | Controls) and row.stopped and {"stopped", "enabled"}.intersection(changed):
            approvals.end_all(_requests_about(row), STOPS[type(row)], {"server": row.server_slug}, by=by)
        if isinstance(row, User) and "is_active" in changed and not row.is_active:
            users.end_access(row, by=by)


def delete(row: Recorded, *, by: Actor) -> None:
    with recording():
        row.refresh_from_db()
        require(by, "delete", row)
        _check_unneeded(row)
        if isinstance(row, Server | User | Tool | Role):
            approvals.end_all(_requests_about(row), Code.WITHDRAWN, by=by)
        if isinstance(row, User):
            for server in row.servers.all():
                server.owner = None
                write(server, by=by)
        for gone in [*dependents(row), row]:
            record_change("deleted", gone, gone.recorded_state(), None, by=by)
        row.delete()


def _requests_about(row: Recorded) -> QuerySet[Approval]:
    field = {Server: "tool__server", User: "requester", Tool: "tool", Role: "role"}.get(type(row))
    return Approval.objects.filter(**{field: row} if field else {})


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
    if isinstance(row, Secret) and (using := [str(one) for one in secrets.users() if row.name in one.secret_names]):
        raise ValidationError(_("The secret is still used by: %(users)s.") % {"users": ", ".join(using)})
