"""This module shows who would gain or lose what by a change, before the change is saved."""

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
SEEN_VERSION_FIELD = "_effect_version"
SEEN_EFFECT_FIELD = "_effect_shifts"


def build_preview_page(
    site: AdminSite, request: HttpRequest, change: Callable[[], object], by: Actor, notes: Sequence[str] = ()
) -> HttpResponse | None:
    """Return a page that shows the change's effect and posts the same form again, or None if it may be saved now.

    It may be saved if it has no effect, or if that effect has been seen. If the policy has changed since the effect
    was shown, and others would now gain or lose, it is shown again. `notes` describe effects that a comparison of
    members' tools does not show. With any, the page is shown even if no member gains or loses a tool.
    """
    policy_version = str(read_versions()[0])
    is_confirmed = CONFIRMED_FIELD in request.POST
    if is_confirmed and request.POST.get(SEEN_VERSION_FIELD, policy_version) == policy_version:
        return None
    effect = preview_change(change, by=by)
    effect_hash = hash_json(msgspec.to_builtins([*effect.shifts, *notes]))
    if not (effect or notes) or request.POST.get(SEEN_EFFECT_FIELD) == effect_hash:
        return None
    confirmation = {CONFIRMED_FIELD: "yes", SEEN_VERSION_FIELD: policy_version, SEEN_EFFECT_FIELD: effect_hash}
    posted = [(name, value) for name, values in request.POST.lists() for value in values if name not in confirmation]
    context = {
        "title": _("Before you save"),
        "effect": effect.to_json() if effect else None,
        "notes": notes,
        "posted": [*posted, *confirmation.items()],
        "has_changed": is_confirmed,
    }
    template = "console/confirm_notes.html" if notes else "console/confirm.html"
    return TemplateResponse(request, template, site.each_context(request) | context)
