"""Plain edits: `save` and `delete`."""

from django.core.exceptions import ValidationError
from django.db.models import CASCADE, QuerySet
from django.utils.translation import gettext as _

from audit.log import log_transaction
from mcpcenter.actions import approvals, name_references
from mcpcenter.actions.changes import record_change
from mcpcenter.actions.credentials import server_accounts
from mcpcenter.actions.credentials.typed_credentials import extract_credentials
from mcpcenter.actions.people import sign_in_providers, tokens, users
from mcpcenter.actions.row_locks import lock_row
from mcpcenter.actions.rows import write_row
from mcpcenter.models import (
    Approval,
    AuditedModel,
    Channel,
    Check,
    Controls,
    Provider,
    Role,
    Secret,
    Server,
    Tool,
    User,
)
from mcpcenter.models.servers import AUTH_FIELDS
from mcpcenter.policy.decision import ReasonCode
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.auth.token_makers import require_maker_can_admit
from mcpcenter.queries.credentials.secret_references import list_rows_using_secrets

STOPS: dict[type, ReasonCode] = {
    Server: ReasonCode.SERVER_STOPPED,
    User: ReasonCode.MEMBER_STOPPED,
    Controls: ReasonCode.CENTER_STOPPED,
}


def save(row: AuditedModel, *, by: Actor) -> None:
    with log_transaction():
        if isinstance(row, User) and by.token and _gains_powers(row):
            require_maker_can_admit(by.token, row)
        if isinstance(row, Server | Channel | Provider):
            extract_credentials(row, by=by)
        if isinstance(row, User) and row.kind == User.Kind.SERVICE and row.owner is None:
            row.owner = users.find_new_owner(by)
        if isinstance(row, User) and not row.is_active and row.pk:
            users.transfer_service_accounts(row, by=by)
        is_new = row._state.adding
        changed = write_row(row, by=by)
        if isinstance(row, Server) and is_new:
            name_references.clear_reused_name(row, by=by)
        if isinstance(row, Server) and {"url", *AUTH_FIELDS}.intersection(changed) - {"oauth_client_secret"}:
            server_accounts.reset_accounts(row, by=by)
        if isinstance(row, Provider) and "groups" in changed:
            sign_in_providers.sync_group_roles(User.objects.filter(identities__provider=row), by=by)
        if isinstance(row, Server | User | Controls) and row.stopped and {"stopped", "enabled"}.intersection(changed):
            approvals.end_approvals(_requests_about(row), STOPS[type(row)], {"server": row.server_slug}, by=by)
        if isinstance(row, User) and "is_active" in changed and not row.is_active:
            users.end_access(row, by=by)
        if isinstance(row, User) and "is_admin" in changed and row.is_admin:
            sign_in_providers.end_email_linked_access(row, by=by)


def delete(row: AuditedModel, *, by: Actor) -> None:
    with log_transaction():
        row.refresh_from_db()
        require_permission(by, Verb.DELETE, row)
        _check_unneeded(row)
        if isinstance(row, Server | User | Tool | Role):
            approvals.end_approvals(_requests_about(row), ReasonCode.WITHDRAWN, by=by)
        if isinstance(row, User):
            for server in row.servers.all():
                server.owner = None
                write_row(server, by=by)
            users.transfer_service_accounts(row, by=by)
        # Deleting a stopped user must not lift the stop from the tokens that they made.
        if isinstance(row, User) and row.stopped:
            tokens.revoke_tokens_made_by(row, by=by)
        if isinstance(row, Provider):
            sign_in_providers.unlink_identities(row.identities.all(), by=by)
        if isinstance(row, Server):
            name_references.detach_server(row, by=by)
        if isinstance(row, Role):
            name_references.detach_role_names({row.name}, by=by)
        for gone in [*list_dependents(row), row]:
            if isinstance(gone, Server | Check):
                lock_row(gone)  # The results of checks are stored without the log's lock.
            record_change("deleted", gone, gone.get_recorded_state(), None, by=by)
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


def _requests_about(row: AuditedModel) -> QuerySet[Approval]:
    field = {Server: "tool__server", User: "requester", Tool: "tool", Role: "role"}.get(type(row))
    return Approval.objects.filter(**{field: row} if field else {})


def list_dependents(row: AuditedModel) -> list[AuditedModel]:
    """What goes when the row goes."""
    found: dict[AuditedModel, None] = {}
    for relation in row._meta.related_objects:
        model = relation.related_model
        if relation.on_delete is CASCADE and isinstance(model, type) and issubclass(model, AuditedModel):
            named = [field.name for field in model._meta.fields if field.is_relation]
            found |= dict.fromkeys(model._default_manager.filter(**{relation.field.name: row}).select_related(*named))
    return list(found)


def _check_unneeded(row: AuditedModel) -> None:
    if isinstance(row, User) and row.is_last_administrator():
        raise ValidationError(_("%(user)s is the last administrator. Appoint another first.") % {"user": row})
    if isinstance(row, Secret) and (
        using := [str(one) for one in list_rows_using_secrets() if row.name in one.secret_names]
    ):
        raise ValidationError(_("The secret is still used by: %(users)s.") % {"users": ", ".join(using)})
