"""Showing the names in a row that have no effect, and confirming those that wait for it."""

from functools import partial
from typing import NamedTuple

from django.contrib import messages
from django.contrib.admin import AdminSite
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils.translation import gettext as _

from mcpcenter.actions import names
from mcpcenter.console.confirming import ask_first
from mcpcenter.models import Approver, Grant, Recorded
from mcpcenter.queries.access import may, require, visible
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.names import Flagged


class ShownFlag(NamedTuple):
    table: str
    title: str
    text: str
    link: str
    confirms: str  # What its button posts, if it has one.


def _page_showing(row: Recorded) -> str:
    """Return the page of the row, or of the role or user on whose page it stands."""
    shown = row
    if isinstance(row, Approver):
        shown = row.role
    elif isinstance(row, Grant):
        shown = row.role or row.member or row
    return reverse(f"admin:mcpcenter_{shown._meta.model_name}_change", args=[shown.pk])


def shown_flags(found: Flagged, actor: Actor) -> list[ShownFlag]:
    shown = []
    for row, flag in found:
        may_confirm = flag.can_be_confirmed and may(actor, "confirm_names", row)
        confirms = f"{row._meta.model_name}:{row.pk}:{row.revision}" if may_confirm else ""
        shown.append(ShownFlag(str(row._meta.verbose_name), str(row), flag.text, _page_showing(row), confirms))
    return shown


def confirm_posted(site: AdminSite, request: HttpRequest, actor: Actor) -> HttpResponse:
    """Confirm the row whose button was pressed, once its effect has been seen."""
    table, *numbers = request.POST["confirm"].split(":")
    if table not in names.TABLES or len(numbers) != 2 or not all(n.isdecimal() and len(n) < 10 for n in numbers):
        raise Http404
    row = get_object_or_404(visible(actor, names.TABLES[table]), pk=numbers[0])
    require(actor, "confirm_names", row)

    def change(revision: int) -> None:
        row.revision = revision  # The trial leaves the row as the change would.
        names.confirm(row, by=actor)

    confirm = partial(change, int(numbers[1]))
    try:
        if question := ask_first(site, request, confirm, actor):
            return question
        confirm()
    except ValidationError as refusal:
        messages.error(request, " ".join(refusal.messages))
    else:
        messages.success(request, _("The names of %(row)s are confirmed.") % {"row": row})
    return redirect(_page_showing(row))
