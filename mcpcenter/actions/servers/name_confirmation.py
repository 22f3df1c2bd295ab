"""Letting names take effect: when discovery has shown what they mean, or when an administrator confirms them."""

from functools import cache

from audit.log import log_transaction
from mcpcenter.actions.changes import recorded_change
from mcpcenter.actions.rows import Conflict
from mcpcenter.models import Approver, Grant, Server, Skill, Token
from mcpcenter.models.base import format_edit_conflict
from mcpcenter.models.tool_directory import load_tool_directory
from mcpcenter.models.tool_name_readings import AccessGrantingModel
from mcpcenter.policy.tools.name_matching import PENDING_NAME
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.policy.name_flags import collect_flags, iter_rows_naming_tools


def confirm_names(row: AccessGrantingModel, *, by: Actor) -> bool:
    """Let the row's entries take effect that wait for an administrator, and return whether there were any.

    Its revision must be the stored one. `row` itself is left as it is, so a trial does not spoil it for the real run.
    """
    require_permission(by, Verb.CONFIRM_NAMES, row)
    with log_transaction():
        stored = type(row)._default_manager.filter(pk=row.pk, revision=row.revision).first()
        if stored is None:
            raise Conflict(format_edit_conflict(row))
        directory = load_tool_directory()
        if not any(flag.can_be_confirmed for flag in stored.list_flags(directory)):
            return False
        with recorded_change("names_confirmed", stored, by=by):
            stored.confirm(directory)
        return True


def confirm_all_names(*, by: Actor) -> None:
    with log_transaction():
        waiting = [row for row, flag in collect_flags(iter_rows_naming_tools()) if flag.can_be_confirmed]
        for row in dict.fromkeys(waiting):
            assert isinstance(row, AccessGrantingModel)
            confirm_names(row, by=by)


def resolve_pending_names(server: Server, *, by: Actor) -> None:
    """Decide the entries and skill steps that were written before the server's tools were known."""
    pending = f'"{PENDING_NAME}"'
    rows: list[AccessGrantingModel] = [
        *Grant.objects.filter(readings__icontains=pending).select_related("server"),
        *Approver.objects.filter(readings__icontains=pending).select_related("server"),
        *Token.objects.filter(readings__icontains=pending, revoked_at=None),
    ]
    directory = cache(load_tool_directory)
    for row in rows:
        readings = row.resolve_pending_readings(directory())
        if readings != row.readings:
            with recorded_change("changed", row, by=by):
                row.readings = readings
    for skill in Skill.objects.all():
        if server.slug in skill.servers and (steps := skill.normalize_step_tools(skill.steps)) != skill.steps:
            with recorded_change("changed", skill, by=by):
                skill.steps = steps
