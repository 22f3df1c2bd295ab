"""The sidebar, by job."""

from typing import Any

from django.db.models import Model
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html
from django.utils.translation import gettext as _

from audit.models import Event
from mcpcenter.console.admin_base.model_admin import get_actor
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


def count_badge(actor: Actor) -> str:
    return format_html(
        '<span id="pending-count" class="mc-count" hx-get="{}" hx-trigger="every 5s" hx-select="#pending-count" '
        'hx-swap="outerHTML">{}</span>',
        reverse("admin:pending_count"),
        select_pending_approvals(actor).count() or "",
    )


def build_sidebar(request: HttpRequest) -> list[dict[str, Any]]:
    actor = get_actor(request)

    def page(title: str, icon: str, name: str, shown: bool = True) -> dict[str, Any]:
        return {"title": title, "icon": icon, "link": reverse(f"admin:{name}"), "permission": lambda request: shown}

    def table(title: str, icon: str, model: type[Model]) -> dict[str, Any]:
        return page(
            title,
            icon,
            f"{model._meta.app_label}_{model._meta.model_name}_changelist",
            has_permission(actor, Verb.LIST, model),
        )

    approvals = page(format_html("{}{}", _("Approvals"), count_badge(actor)), "approval", "queue")
    groups = {
        "": [page(_("Overview"), "home", "index"), approvals],
        _("Use"): [
            page(_("Catalogue"), "storefront", "catalogue"),
            page(_("Connect"), "cable", "connect"),
            page(_("Try it"), "play_circle", "try"),
            table(_("Tokens"), "key", Token),
            page(_("My credentials"), "badge", "credentials"),
        ],
        _("Govern"): [
            table(_("Servers"), "dns", Server),
            page(_("Import"), "upload_file", "import", has_permission(actor, Verb.ADD, Server)),
            table(_("Tools"), "build", Tool),
            table(_("Skills"), "account_tree", Skill),
            table(_("Checks"), "fact_check", Check),
            table(_("Roles"), "groups", Role),
            table(_("Rules"), "rule", Rule),
            table(_("Limits"), "speed", Limit),
            table(_("Users"), "person", User),
            table(_("Secrets"), "lock", Secret),
        ],
        _("Audit"): [
            page(_("Explain"), "help", "explain"),
            page(_("Matrix"), "grid_on", "matrix", has_permission(actor, Verb.INSPECT, Role)),
            table(_("Calls"), "receipt_long", Call),
            table(_("Sessions"), "timeline", Session),
            table(_("Changes"), "difference", Change),
            table(_("Events"), "history", Event),
        ],
        _("Settings"): [
            table(_("Approval terms"), "gavel", GradeTerms),
            table(_("Sign-in providers"), "login", Provider),
            table(_("Channels"), "notifications", Channel),
            table(_("Deliveries"), "outbox", Delivery),
            table(_("Center"), "tune", Controls),
        ],
    }
    return [{"title": title, "items": items} for title, items in groups.items()]
