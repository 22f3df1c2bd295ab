"""Showing a change's effect before it is saved."""

from collections.abc import Callable, Sequence

import msgspec
from django.contrib.admin import AdminSite
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils.translation import gettext as _

from audit.log import read_versions
from mcpcenter.actions.dry_run import preview_change
from mcpcenter.policy.tools.definition import hash_json
from mcpcenter.queries.auth.actor import Actor

CONFIRMED_FIELD = "_effect_seen"
SEEN_VERSION = "_effect_version"
SEEN_SHIFTS = "_effect_shifts"


def ask_first(
    site: AdminSite, request: HttpRequest, change: Callable[[], object], by: Actor, notes: Sequence[str] = ()
) -> HttpResponse | None:
    """Return a page that posts the same form again, unless the change has no effect or that effect has been seen.

    If the policy has changed since the effect was shown, and others would now gain or lose, it is shown again.
    `notes` tell of effects that a comparison of members' tools does not show. With any, the page is always shown.
    """
    version = str(read_versions()[0])
    is_confirmed = CONFIRMED_FIELD in request.POST
    if is_confirmed and request.POST.get(SEEN_VERSION, version) == version:
        return None
    effect = preview_change(change, by=by)
    shifts = hash_json(msgspec.to_builtins([*effect.shifts, *notes]))
    if not (effect or notes) or request.POST.get(SEEN_SHIFTS) == shifts:
        return None
    seen = {CONFIRMED_FIELD: "yes", SEEN_VERSION: version, SEEN_SHIFTS: shifts}
    posted = [(name, value) for name, values in request.POST.lists() for value in values if name not in seen]
    context = {
        "title": _("Before you save"),
        "effect": effect.to_json() if effect else None,
        "notes": notes,
        "posted": [*posted, *seen.items()],
        "has_changed": is_confirmed,
    }
    template = "console/confirm_notes.html" if notes else "console/confirm.html"
    return TemplateResponse(request, template, site.each_context(request) | context)
