"""Showing a change's effect before it is saved."""

from collections.abc import Callable

from django.contrib.admin import AdminSite
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils.translation import gettext as _

from mcpcenter.actions.trial import try_out
from mcpcenter.queries.actor import Actor

CONFIRMED = "_effect_seen"


def ask_first(site: AdminSite, request: HttpRequest, change: Callable[[], object], by: Actor) -> HttpResponse | None:
    """A page that posts the same form again, unless the change has no effect or the effect has been seen."""
    if CONFIRMED in request.POST or not (effect := try_out(change, by=by)):
        return None
    posted = [(name, value) for name, values in request.POST.lists() for value in values]
    context = {"title": _("Before you save"), "effect": effect.described(), "posted": [*posted, (CONFIRMED, "yes")]}
    return TemplateResponse(request, "console/confirm.html", site.each_context(request) | context)
