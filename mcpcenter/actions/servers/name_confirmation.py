"""This module lets tool names take effect, once discovery shows what they mean or an administrator confirms them."""

from audit.log import log_transaction
from mcpcenter.actions.change_events import recorded_change
from mcpcenter.actions.read_before_lock import read_ahead
from mcpcenter.actions.row_writes import Conflict, load_same_revision
from mcpcenter.actions.servers.tool_drafts import ToolsDraft, get_tool_key, set_grade
from mcpcenter.models import Approver, Grant, Server, Skill, Token, Tool
from mcpcenter.models.base import format_edit_conflict
from mcpcenter.models.tool_directory import load_tool_directory
from mcpcenter.models.tool_name_resolution import AccessGrantingModel
from mcpcenter.policy.tools.name_matching import PENDING_NAME
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.policy.name_flags import collect_flags, iter_rows_naming_tools
from mcpcenter.queries.servers.tool_review import is_awaiting_grade, list_misplaced_grades


def confirm_names(row: AccessGrantingModel, *, by: Actor) -> bool:
    """Let the row's entries take effect that wait for an administrator, and return whether there were any.

    Its revision must be the stored one. `row` itself is left as it is, so it can be used again after a dry run.
    """
    require_permission(by, Verb.CONFIRM_NAMES, row)
    get_directory = read_ahead(load_tool_directory)
    with log_transaction():
        stored = load_same_revision(row)
        directory = get_directory()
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


def confirm_grade(placeholder: Tool, *, by: Actor) -> bool:
    """Move a grade that is stored under a name for hosts to the tool of that name. Return whether it was waiting.

    The placeholder's revision must be the stored one.
    """
    require_permission(by, Verb.CONFIRM_NAMES, placeholder)
    with log_transaction():
        draft = ToolsDraft(placeholder.server)
        stored = draft.tools.get(get_tool_key(placeholder))
        if stored is None or stored.revision != placeholder.revision:
            raise Conflict(format_edit_conflict(placeholder))
        target = dict(list_misplaced_grades(Tool.objects.filter(pk=stored.pk))).get(stored)
        if target is None or not is_awaiting_grade(target):
            return False
        tool = draft.tools[get_tool_key(target)]
        defaults = Tool()
        for field in ("expected", *Tool.editable_fields):
            if getattr(stored, field) != getattr(defaults, field):
                setattr(tool, field, getattr(stored, field))
        set_grade(tool, stored.grade)
        draft.drop(stored)
        draft.find_changes().write("names_confirmed", by=by)
        return True


def confirm_all_grades(*, by: Actor) -> None:
    with log_transaction():
        for placeholder, _tool in list_misplaced_grades(Tool.objects.all()):
            confirm_grade(placeholder, by=by)


def resolve_pending_names(server: Server, *, by: Actor) -> None:
    """Decide the entries and skill steps that were written before the server's tools were known."""
    pending = f'"{PENDING_NAME}"'
    rows: list[AccessGrantingModel] = [
        *Grant.objects.filter(readings__icontains=pending).select_related("server"),
        *Approver.objects.filter(readings__icontains=pending).select_related("server"),
        *Token.objects.filter(readings__icontains=pending, revoked_at=None),
    ]
    if rows:
        directory = load_tool_directory()
        for row in rows:
            readings = row.resolve_pending_readings(directory)
            if readings != row.readings:
                with recorded_change("changed", row, by=by):
                    row.readings = readings
    for skill in Skill.objects.all():
        if server.slug not in skill.servers:
            continue
        steps = skill.normalize_step_tools(skill.steps)
        if steps != skill.steps:
            with recorded_change("changed", skill, by=by):
                skill.steps = steps
