"""This module shows the tool names in a row that have no effect, and confirms those that wait for an administrator."""

from functools import partial
from typing import Any, NamedTuple

from django.contrib import messages
from django.contrib.admin import AdminSite
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext as _

from mcpcenter.actions.servers.name_confirmation import confirm_grade, confirm_names
from mcpcenter.console.display.errors import show_error
from mcpcenter.console.editing.effect_preview import build_preview_page
from mcpcenter.console.forms.posted_values import parse_number
from mcpcenter.console.links import get_page_url
from mcpcenter.models import Approver, AuditedModel, Grant, Token, Tool
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, has_permission, require_permission
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.policy.name_flags import FlaggedRows, collect_row_flags

CONFIRMABLE_TABLES: dict[str, Any] = {"grant": Grant, "approver": Approver, "token": Token, "tool": Tool}


class FlagRow(NamedTuple):
    """This is one name without effect, as a page lists it."""

    table: str
    title: str
    text: str
    link: str
    confirm_value: str  # What its Confirm button posts. It is empty if there is no button.


def build_flag_rows(flagged_rows: FlaggedRows, actor: Actor) -> list[FlagRow]:
    """Return a line for each flag, with a Confirm button if the actor may confirm it."""
    flag_rows = []
    for row, flag in flagged_rows:
        can_confirm = flag.can_be_confirmed and has_permission(actor, Verb.CONFIRM_NAMES, row)
        confirm_value = f"{row._meta.model_name}:{row.pk}:{row.revision}" if can_confirm else ""
        flag_rows.append(FlagRow(str(row._meta.verbose_name), str(row), flag.text, _get_edit_url(row), confirm_value))
    return flag_rows


def confirm_posted_names(site: AdminSite, request: HttpRequest, actor: Actor) -> HttpResponse:
    """Confirm the names of the row whose button was pressed, once the effect has been seen."""
    row, revision = _parse_confirm_value(request.POST["confirm"], actor)
    require_permission(actor, Verb.CONFIRM_NAMES, row)
    row.revision = revision
    confirm = partial(confirm_grade if isinstance(row, Tool) else confirm_names, row, by=actor)
    try:
        if page := build_preview_page(site, request, confirm, actor, _list_effect_notes(row, actor)):
            return page
        if confirm():
            messages.success(request, _("The names of %(row)s are confirmed.") % {"row": row})
        else:
            messages.info(request, _("No name of %(row)s waits for confirmation.") % {"row": row})
    except ValidationError as error:
        show_error(request, error)
    # A confirmed grade has moved to another tool, and its own row is gone.
    return redirect(_get_edit_url(row.server if isinstance(row, Tool) else row))


def _parse_confirm_value(value: str, actor: Actor) -> tuple[Any, int]:
    """Return the row that a Confirm button names, and the revision that its page showed."""
    table, _colon, numbers = value.partition(":")
    id_text, _colon, revision_text = numbers.partition(":")
    row_id = parse_number(id_text)
    revision = parse_number(revision_text)
    if table not in CONFIRMABLE_TABLES or row_id is None or revision is None:
        raise Http404
    return get_object_or_404(select_visible(actor, CONFIRMABLE_TABLES[table]), pk=row_id), revision


def _get_edit_url(row: AuditedModel) -> str:
    """Return the URL of the row's own page, or of the role or user on whose page it is edited."""
    if isinstance(row, Approver):
        return get_page_url(row.role)
    if isinstance(row, Grant):
        return get_page_url(row.role or row.member or row)
    return get_page_url(row)


def _list_effect_notes(row: AuditedModel, actor: Actor) -> list[str]:
    """Return what confirming the row would do, or nothing if none of its names waits."""
    notes = [flag.text for _row, flag in collect_row_flags(row, actor) if flag.can_be_confirmed]
    if notes and isinstance(row, Token):
        text = _("The token %(token)s gains those of them that %(member)s may use.")
        notes.append(text % {"token": row, "member": row.member})
    if notes and isinstance(row, Approver):
        text = _("The role %(role)s then approves their calls, in place of the roles that approve the whole server.")
        notes.append(text % {"role": row.role})
    return notes
