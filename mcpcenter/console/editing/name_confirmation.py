"""Showing the names in a row that have no effect, and confirming those that wait for it."""

from functools import partial
from typing import Any, NamedTuple

from django.contrib import messages
from django.contrib.admin import AdminSite
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils.translation import gettext as _

from mcpcenter.actions.servers import name_confirmation
from mcpcenter.actions.servers.tool_review import confirm_grade
from mcpcenter.console.editing.effect_preview import ask_first
from mcpcenter.models import Approver, AuditedModel, Grant, Token, Tool
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, has_permission, require_permission
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.policy.name_flags import FlaggedRows, collect_row_flags

TABLES: dict[str, Any] = {"grant": Grant, "approver": Approver, "token": Token, "tool": Tool}


class ShownFlag(NamedTuple):
    table: str
    title: str
    text: str
    link: str
    confirms: str  # What its button posts, if it has one.


def _page_showing(row: AuditedModel) -> str:
    """Return the page of the row, or of the role or user on whose page it stands."""
    shown = row
    if isinstance(row, Approver):
        shown = row.role
    elif isinstance(row, Grant):
        shown = row.role or row.member or row
    return reverse(f"admin:mcpcenter_{shown._meta.model_name}_change", args=[shown.pk])


def build_flag_rows(found: FlaggedRows, actor: Actor) -> list[ShownFlag]:
    shown = []
    for row, flag in found:
        may_confirm = flag.can_be_confirmed and has_permission(actor, Verb.CONFIRM_NAMES, row)
        confirms = f"{row._meta.model_name}:{row.pk}:{row.revision}" if may_confirm else ""
        shown.append(ShownFlag(str(row._meta.verbose_name), str(row), flag.text, _page_showing(row), confirms))
    return shown


def confirm_posted_names(site: AdminSite, request: HttpRequest, actor: Actor) -> HttpResponse:
    """Confirm the row whose button was pressed, once its effect has been seen."""
    table, *numbers = request.POST["confirm"].split(":")
    if table not in TABLES or len(numbers) != 2 or not all(n.isdecimal() and len(n) < 10 for n in numbers):
        raise Http404
    row = get_object_or_404(select_visible(actor, TABLES[table]), pk=numbers[0])
    require_permission(actor, Verb.CONFIRM_NAMES, row)
    row.revision = int(numbers[1])
    confirm = partial(confirm_grade if isinstance(row, Tool) else name_confirmation.confirm_names, row, by=actor)
    try:
        if question := ask_first(site, request, confirm, actor, _notes(row, actor)):
            return question
        if confirm():
            messages.success(request, _("The names of %(row)s are confirmed.") % {"row": row})
        else:
            messages.info(request, _("No name of %(row)s waits for confirmation.") % {"row": row})
    except ValidationError as refusal:
        messages.error(request, " ".join(refusal.messages))
    # A confirmed grade has moved to another tool, and its own row is gone.
    return redirect(_page_showing(row.server if isinstance(row, Tool) else row))


def _notes(row: AuditedModel, actor: Actor) -> list[str]:
    """Return what confirming the row would do, or nothing if none of its names waits."""
    notes = [flag.text for _row, flag in collect_row_flags(row, actor) if flag.can_be_confirmed]
    if notes and isinstance(row, Token):
        text = _("The token %(token)s gains those of them that %(member)s may use.")
        notes.append(text % {"token": row, "member": row.member})
    if notes and isinstance(row, Approver):
        text = _("The role %(role)s then approves their calls, in place of the roles that approve the whole server.")
        notes.append(text % {"role": row.role})
    return notes
