"""This module holds what else happens when a row is saved or deleted, as one class for each table in `HOOKS`."""

from collections.abc import Set
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Generic, TypeVar

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.utils.translation import gettext as _

from mcpcenter.actions import name_references
from mcpcenter.actions.approvals import end_approvals
from mcpcenter.actions.credentials.server_accounts import reset_accounts
from mcpcenter.actions.credentials.typed_credentials import extract_credentials, prescan_server
from mcpcenter.actions.people import provider_sign_in, tokens, users
from mcpcenter.actions.row_writes import write_row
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
from mcpcenter.queries.auth.token_makers import require_maker_can_admit
from mcpcenter.queries.credentials.secret_references import list_rows_using_secrets

R = TypeVar("R", bound=AuditedModel)
# The OAuth tokens of a server's accounts are valid only while these fields stay as they are.
ACCOUNT_FIELDS = frozenset({"url", *AUTH_FIELDS}) - {"oauth_client_secret"}


class EditHooks(Generic[R]):
    """These hooks do nothing. All but `prepare_save` run in the edit's transaction, and may refuse it by raising."""

    # Whether to lock a row that is being deleted, because results or deliveries are added to it without the log's lock.
    needs_row_lock = False

    def prepare_save(self, row: R, by: Actor) -> AbstractContextManager[None]:
        """Return a context for the whole save. It is entered before the log is locked, so slow work belongs here."""
        return nullcontext()

    def before_save(self, row: R, by: Actor) -> None:
        """Run before the row is validated and written."""

    def after_add(self, row: R, by: Actor) -> None:
        """Run after a new row is written, and before `after_save`."""

    def after_save(self, row: R, changed: Set[str], by: Actor) -> None:
        """Run after a new or stored row is written. `changed` names the fields that differ from before."""

    def before_delete(self, row: R, by: Actor) -> None:
        """Run once the actor is known to be allowed to delete the row."""


class ServerHooks(EditHooks[Server]):
    """These hooks keep a server's credentials, accounts, pending requests and name in step with it."""

    needs_row_lock = True

    def prepare_save(self, row: Server, by: Actor) -> AbstractContextManager[None]:
        return prescan_server(row, by=by)

    def before_save(self, row: Server, by: Actor) -> None:
        extract_credentials(row, by=by)

    def after_add(self, row: Server, by: Actor) -> None:
        name_references.clear_reused_name(row, by=by)

    def after_save(self, row: Server, changed: Set[str], by: Actor) -> None:
        if changed & ACCOUNT_FIELDS:
            reset_accounts(row, by=by)
        if row.stopped and changed & {"stopped", "enabled"}:
            _end_for_stop(Approval.objects.filter(tool__server=row), ReasonCode.SERVER_STOPPED, row, by)

    def before_delete(self, row: Server, by: Actor) -> None:
        end_approvals(Approval.objects.filter(tool__server=row), ReasonCode.WITHDRAWN, by=by)
        name_references.detach_server(row, by=by)


class UserHooks(EditHooks[User]):
    """These hooks end the access of a user who is stopped, deactivated or deleted, and hand on what they own."""

    def before_save(self, row: User, by: Actor) -> None:
        if by.token and _gains_powers(row):
            require_maker_can_admit(by.token, row)
        if row.kind == User.Kind.SERVICE and row.owner is None:
            row.owner = users.find_new_owner(by)
        if row.pk and not row.is_active:
            users.transfer_service_accounts(row, by=by)

    def after_save(self, row: User, changed: Set[str], by: Actor) -> None:
        if "stopped" in changed and row.stopped:
            _end_for_stop(Approval.objects.filter(requester=row), ReasonCode.MEMBER_STOPPED, row, by)
        if "is_active" in changed and not row.is_active:
            users.end_access(row, by=by)
        if "is_admin" in changed and row.is_admin:
            provider_sign_in.end_email_linked_access(row, by=by)

    def before_delete(self, row: User, by: Actor) -> None:
        if row.is_last_administrator():
            raise ValidationError(_("%(user)s is the last administrator. Appoint another first.") % {"user": row})
        end_approvals(Approval.objects.filter(requester=row), ReasonCode.WITHDRAWN, by=by)
        for server in row.servers.all():
            server.owner = None
            write_row(server, by=by)
        users.transfer_service_accounts(row, by=by)
        if row.stopped:  # Deleting them must not lift the stop from the tokens that they made.
            tokens.revoke_tokens_made_by(row, by=by)


class ControlsHooks(EditHooks[Controls]):
    """These hooks end all pending requests when the center is stopped."""

    def after_save(self, row: Controls, changed: Set[str], by: Actor) -> None:
        if "stopped" in changed and row.stopped:
            _end_for_stop(Approval.objects.all(), ReasonCode.CENTER_STOPPED, row, by)


class ChannelHooks(EditHooks[Channel]):
    """These hooks move a channel's credentials to the secret store."""

    needs_row_lock = True

    def before_save(self, row: Channel, by: Actor) -> None:
        extract_credentials(row, by=by)


class ProviderHooks(EditHooks[Provider]):
    """These hooks store a sign-in provider's client secret, and keep the roles that its groups give up to date."""

    def before_save(self, row: Provider, by: Actor) -> None:
        extract_credentials(row, by=by)

    def after_save(self, row: Provider, changed: Set[str], by: Actor) -> None:
        if "groups" in changed:
            provider_sign_in.sync_group_roles(User.objects.filter(identities__provider=row), by=by)

    def before_delete(self, row: Provider, by: Actor) -> None:
        provider_sign_in.unlink_identities(row.identities.all(), by=by)


class RoleHooks(EditHooks[Role]):
    """These hooks withdraw the requests for a role that is deleted, and remove its name from other rows."""

    def before_delete(self, row: Role, by: Actor) -> None:
        end_approvals(Approval.objects.filter(role=row), ReasonCode.WITHDRAWN, by=by)
        name_references.detach_role_names({row.name}, by=by)


class ToolHooks(EditHooks[Tool]):
    """These hooks withdraw the requests for a tool that is deleted."""

    def before_delete(self, row: Tool, by: Actor) -> None:
        end_approvals(Approval.objects.filter(tool=row), ReasonCode.WITHDRAWN, by=by)


class CheckHooks(EditHooks[Check]):
    """These hooks keep a result from being stored for a check while it is deleted."""

    needs_row_lock = True


class SecretHooks(EditHooks[Secret]):
    """These hooks refuse to delete a secret that is in use."""

    def before_delete(self, row: Secret, by: Actor) -> None:
        names = [str(other) for other in list_rows_using_secrets() if row.name in other.secret_names]
        if names:
            raise ValidationError(_("The secret is still used by: %(users)s.") % {"users": ", ".join(names)})


HOOKS: dict[type[AuditedModel], EditHooks[Any]] = {
    Server: ServerHooks(),
    User: UserHooks(),
    Controls: ControlsHooks(),
    Channel: ChannelHooks(),
    Provider: ProviderHooks(),
    Role: RoleHooks(),
    Tool: ToolHooks(),
    Check: CheckHooks(),
    Secret: SecretHooks(),
}


def get_hooks(row: R) -> EditHooks[R]:
    # `type(row)` would miss a request's user, which is wrapped in a lazy object.
    return HOOKS.get(row.__class__) or EditHooks()


def _end_for_stop(approvals: QuerySet[Approval], code: ReasonCode, stopped_row: AuditedModel, by: Actor) -> None:
    end_approvals(approvals, code, {"server": stopped_row.server_slug}, by=by)


def _gains_powers(user: User) -> bool:
    """Return whether saving this stored user would promote them, activate them or lift their stop."""
    stored = User.objects.filter(pk=user.pk).first()
    if stored is None:
        return False
    gains_flag = any(
        getattr(user, flag) and not getattr(stored, flag) for flag in ("is_admin", "is_auditor", "is_active")
    )
    return gains_flag or (stored.stopped and not user.stopped)
