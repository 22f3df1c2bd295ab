"""This module builds the sidebar, whose links are grouped by the job that they serve."""

from typing import Any

from django.db.models import Model
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html
from django.utils.translation import gettext as _

from audit.models import Event
from mcpcenter.console.actor import get_actor
from mcpcenter.models import (
    Call,
    Change,
    Channel,
    Check,
    Controls,
    Delivery,
    GradeTerms,
    Limit,
    Provider,
    Role,
    Rule,
    Secret,
    Server,
    Session,
    Skill,
    Token,
    Tool,
    User,
)
from mcpcenter.queries.approvals import select_pending_approvals
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, has_permission


def format_pending_count(actor: Actor) -> str:
    """Return the badge with the number of the actor's pending approvals. It refreshes itself."""
    return format_html(
        '<span id="pending-count" class="mc-count" hx-get="{}" hx-trigger="every 5s" hx-select="#pending-count" '
        'hx-swap="outerHTML">{}</span>',
        reverse("admin:pending_count"),
        select_pending_approvals(actor).count() or "",
    )


def _link_page(title: str, icon: str, url_name: str, is_shown: bool = True) -> dict[str, Any]:
    return {"title": title, "icon": icon, "link": reverse(f"admin:{url_name}"), "permission": lambda request: is_shown}


def build_sidebar(request: HttpRequest) -> list[dict[str, Any]]:
    """Return the groups of links in the form that Unfold takes. Links that the user may not follow are hidden."""
    actor = get_actor(request)

    def link_list(title: str, icon: str, model: type[Model]) -> dict[str, Any]:
        url_name = f"{model._meta.app_label}_{model._meta.model_name}_changelist"
        return _link_page(title, icon, url_name, has_permission(actor, Verb.LIST, model))

    approvals_title = format_html("{}{}", _("Approvals"), format_pending_count(actor))
    groups = {
        "": [_link_page(_("Overview"), "home", "index"), _link_page(approvals_title, "approval", "queue")],
        _("Use"): [
            _link_page(_("Catalogue"), "storefront", "catalogue"),
            _link_page(_("Connect"), "cable", "connect"),
            _link_page(_("Try it"), "play_circle", "try"),
            link_list(_("Tokens"), "key", Token),
            _link_page(_("My credentials"), "badge", "credentials"),
        ],
        _("Govern"): [
            link_list(_("Servers"), "dns", Server),
            _link_page(_("Import"), "upload_file", "import", has_permission(actor, Verb.ADD, Server)),
            link_list(_("Tools"), "build", Tool),
            link_list(_("Skills"), "account_tree", Skill),
            link_list(_("Checks"), "fact_check", Check),
            link_list(_("Roles"), "groups", Role),
            link_list(_("Rules"), "rule", Rule),
            link_list(_("Limits"), "speed", Limit),
            link_list(_("Users"), "person", User),
            link_list(_("Secrets"), "lock", Secret),
        ],
        _("Audit"): [
            _link_page(_("Explain"), "help", "explain"),
            _link_page(_("Matrix"), "grid_on", "matrix", has_permission(actor, Verb.INSPECT, Role)),
            link_list(_("Calls"), "receipt_long", Call),
            link_list(_("Sessions"), "timeline", Session),
            link_list(_("Changes"), "difference", Change),
            link_list(_("Events"), "history", Event),
        ],
        _("Settings"): [
            link_list(_("Approval terms"), "gavel", GradeTerms),
            link_list(_("Sign-in providers"), "login", Provider),
            link_list(_("Channels"), "notifications", Channel),
            link_list(_("Deliveries"), "outbox", Delivery),
            link_list(_("Center"), "tune", Controls),
        ],
    }
    return [{"title": title, "items": items} for title, items in groups.items()]
