"""Plain edits: `save` and `delete`."""

from django.core.exceptions import ValidationError
from django.db.models import CASCADE, QuerySet
from django.utils.translation import gettext as _

from audit.log import recording
from mcpcenter.actions import accounts, approvals, providers, references, tokens, users
from mcpcenter.actions.changes import record_change
from mcpcenter.actions.lifting import lift_credentials
from mcpcenter.actions.rows import write
from mcpcenter.models import Approval, Channel, Controls, Provider, Recorded, Role, Secret, Server, Tool, User
from mcpcenter.models.servers import AUTH_FIELDS
from mcpcenter.policy.decision import Code
from mcpcenter.queries.access import require
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.makers import require_may_admit
from mcpcenter.queries.secrets import rows_using_secrets

STOPS: dict[type, Code] = {Server: Code.SERVER_STOPPED, User: Code.MEMBER_STOPPED, Controls: Code.CENTER_STOPPED}


def save(row: Recorded, *, by: Actor) -> None:
    with recording():
        if isinstance(row, User) and by.token and _gains_powers(row):
            require_may_admit(by.token, row)
        if isinstance(row, Server | Channel | Provider):
            lift_credentials(row, by=by)
        if isinstance(row, User) and row.kind == User.Kind.SERVICE and row.owner is None:
            row.owner = users.heir(by)
        if isinstance(row, User) and not row.is_active and row.pk:
            users.hand_on_services(row, by=by)
        is_new = row._state.adding
        changed = write(row, by=by)
        if isinstance(row, Server) and is_new:
            references.start_afresh(row, by=by)
        if isinstance(row, Server) and {"url", *AUTH_FIELDS}.intersection(changed) - {"oauth_client_secret"}:
            accounts.reset(row, by=by)
        if isinstance(row, Provider) and "groups" in changed:
            providers.map_groups(User.objects.filter(identities__provider=row), by=by)
        if isinstance(row, Server | User | Controls) and row.stopped and {"stopped", "enabled"}.intersection(changed):
            approvals.end_all(_requests_about(row), STOPS[type(row)], {"server": row.server_slug}, by=by)
        if isinstance(row, User) and "is_active" in changed and not row.is_active:
            users.end_access(row, by=by)
        if isinstance(row, User) and "is_admin" in changed and row.is_admin:
            providers.end_access_by_email(row, by=by)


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
            users.hand_on_services(row, by=by)
        # Deleting a stopped user must not lift the stop from the tokens that they made.
        if isinstance(row, User) and row.stopped:
            tokens.end_made_by(row, by=by)
        if isinstance(row, Provider):
            providers.unlink(row.identities.all(), by=by)
        if isinstance(row, Server):
            references.detach_server(row, by=by)
        if isinstance(row, Role):
            references.detach_role_names({row.name}, by=by)
        for gone in [*dependents(row), row]:
            record_change("deleted", gone, gone.recorded_state(), None, by=by)
        row.delete()


def _gains_powers(user: User) -> bool:
    """Return whether saving this stored user would promote them, activate them or lift their stop."""
    stored = User.objects.filter(pk=user.pk).first()
    if stored is None:
        return False
    was_given = any(
        getattr(user, flag) and not getattr(stored, flag) for flag in ("is_admin", "is_auditor", "is_active")
    )
    return was_given or (stored.stopped and not user.stopped)


def _requests_about(row: Recorded) -> QuerySet[Approval]:
    field = {Server: "tool__server", User: "requester", Tool: "tool", Role: "role"}.get(type(row))
    return Approval.objects.filter(**{field: row} if field else {})


def dependents(row: Recorded) -> list[Recorded]:
    """What goes when the row goes."""
    found: dict[Recorded, None] = {}
    for relation in row._meta.related_objects:
        model = relation.related_model
        if relation.on_delete is CASCADE and isinstance(model, type) and issubclass(model, Recorded):
            named = [field.name for field in model._meta.fields if field.is_relation]
            found |= dict.fromkeys(model._default_manager.filter(**{relation.field.name: row}).select_related(*named))
    return list(found)


def _check_unneeded(row: Recorded) -> None:
    if isinstance(row, User) and row.is_last_administrator():
        raise ValidationError(_("%(user)s is the last administrator. Appoint another first.") % {"user": row})
    if isinstance(row, Secret) and (
        using := [str(one) for one in rows_using_secrets() if row.name in one.secret_names]
    ):
        raise ValidationError(_("The secret is still used by: %(users)s.") % {"users": ", ".join(using)})
