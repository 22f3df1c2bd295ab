"""Servers."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.html import format_html
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget

from mcpcenter.actions import edits
from mcpcenter.calls.discovery.discover import discover
from mcpcenter.console.base import actor_of, page_of
from mcpcenter.console.controls import StoppableAdmin
from mcpcenter.console.deleting_files import DeletesFiles
from mcpcenter.console.fields import CommandField
from mcpcenter.console.pages.credentials import callback_of
from mcpcenter.console.skills import run_and_tell
from mcpcenter.console.tags import badge
from mcpcenter.console.verdicts import ConnectionForm, ServerForm, VerdictsField
from mcpcenter.models import Check, Server
from mcpcenter.models.servers import (
    ADDRESS_FIELDS,
    AUTH_FIELDS,
    GUARD_FIELDS,
    LIMIT_FIELDS,
    NETWORK_FIELDS,
    OAUTH_FIELDS,
    SANDBOX_FIELDS,
    Auth,
)
from mcpcenter.queries.access import may, may_set, require
from mcpcenter.queries.checks import checks_on, histories, result_text
from mcpcenter.queries.credentials import refused
from mcpcenter.queries.exposures import advice_on, to_rotate
from mcpcenter.queries.health import steps_of
from mcpcenter.queries.servers import needing_review, with_status
from mcpcenter.upstream.failure import is_expired_credential
from mcpcenter.upstream.steps import is_down

PERSONAL = {
    "phone": _("phone numbers"),
    "id_card": _("ID-card numbers"),
    "bank_card": _("bank-card numbers"),
    "email": _("e-mail addresses"),
}
SHOWN_CHECKS = 90
CONNECTION_HELP = _(
    "Give a URL or a command. Write ${secret:NAME} for a stored secret. "
    "A credential that you type here is moved to the secret store when you save."
)


class ServerAdmin(DeletesFiles, StoppableAdmin):
    form = ServerForm
    list_display = ["slug", "title", "owner", "highest_grade", "tool_count", "status"]
    search_fields = ["slug", "title"]
    ordering = ["slug"]
    autocomplete_fields = ["owner"]
    conditional_fields = dict.fromkeys(OAUTH_FIELDS, "auth == 'oauth' || auth == 'client_credentials'") | {
        "oauth_authorize_url": "auth == 'oauth'"
    }
    change_form_outer_before_template = "console/server_status.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Server]:
        return with_status(super().get_queryset(request))

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        about = (None, {"fields": ["slug", "title", "description", "docs", "owner"]})
        if obj and not may(actor_of(request), "inspect", obj):
            return [about]
        return [
            about,
            (_("Connection"), {"fields": [*ADDRESS_FIELDS, "treat_as"], "description": CONNECTION_HELP}),
            (_("Credential"), {"fields": AUTH_FIELDS}),
            (_("Sandbox, for a command"), {"fields": SANDBOX_FIELDS}),
            (_("Network, for a URL"), {"fields": NETWORK_FIELDS, "classes": ["collapse"]}),
            (_("Sessions and limits"), {"fields": LIMIT_FIELDS, "classes": ["collapse"]}),
            (_("Result guards"), {"fields": GUARD_FIELDS, "classes": ["collapse"]}),
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        kept = [field.name for field in Server._meta.fields if obj and not may_set(actor_of(request), obj, field.name)]
        return [*super().get_readonly_fields(request, obj), *kept]

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "command":
            return CommandField(label=_("Command"))
        if db_field.name == "treat_as":
            return VerdictsField(label=capfirst(db_field.verbose_name))
        if db_field.name == "mask":
            widget = UnfoldAdminCheckboxSelectMultipleWidget
            return forms.MultipleChoiceField(
                label=_("Personal data to mask"), choices=PERSONAL, required=False, widget=widget
            )
        field = super().formfield_for_dbfield(db_field, request, **kwargs)
        if db_field.name == "transport":
            field.choices = [("", _("By the URL or command")), *db_field.choices]
        elif db_field.name == "description":
            field.widget.attrs["rows"] = 2
        return field

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> Any:
        if (server := context["original"]) and may(actor_of(request), "inspect", server):
            history = list(server.checks.order_by("-pk")[:SHOWN_CHECKS])[::-1]
            sessions = server.activity.sessions if hasattr(server, "activity") else 0
            context["status"] = {
                "health": history and history[-1],
                "steps": history and list(steps_of(history[-1])),
                "history": history,
                "checks": [
                    (subject, results[::-1], results and result_text(results[0], actor_of(request)))
                    for subject, results in (() if server.local else histories(server))
                ],
                "is_expired": history and is_expired_credential(history[-1].cause, history[-1].detail),
                "expired_members": [name for _server, name in refused(Server.objects.filter(pk=server.pk))],
                "callback": server.auth == Auth.OAUTH and callback_of(server),
                "is_near_cap": not server.shared and sessions >= 0.75 * server.session_cap,
                "to_rotate": list(map(advice_on, to_rotate(actor_of(request)).filter(server_name=server.slug))),
                "may_review": may(actor_of(request), "review", server),
            }
        return super().render_change_form(request, context, *args, **kwargs)

    def get_urls(self) -> list[Any]:
        return [
            self.verb_url("discover", self._discover),
            self.verb_url("share", self._share),
            self.verb_url("check", self._check),
            path("verdicts/", self.admin_site.admin_view(require_POST(self._verdicts)), name="server_verdicts"),
            *super().get_urls(),
        ]

    def _verdicts(self, request: HttpRequest) -> HttpResponse:
        """Show how the values that are typed into the form so far would be stored."""
        require(actor_of(request), "add", Server)
        rows = ConnectionForm(request.POST).rows()
        return render(request, "console/verdicts.html", {"rows": rows, "may_choose": True})

    def _check(self, request: HttpRequest, server: Server) -> HttpResponse:
        subjects: list[Check | Server] = [server, *checks_on(server)]
        for subject in subjects:
            run_and_tell(request, subject)
        return redirect(page_of(server))

    def _share(self, request: HttpRequest, server: Server) -> HttpResponse:
        server.shared = True
        edits.save(server, by=actor_of(request))
        return redirect(page_of(server))

    def after_saving(self, request: HttpRequest, row: Server, response: HttpResponse) -> HttpResponse:
        if not may(actor_of(request), "discover", row):
            return response
        failed = any(health.is_down for health in discover([row], by=actor_of(request)))
        if not failed and needing_review(row.tools.all()).exists():
            return redirect("admin:review", row.slug)
        return redirect(page_of(row))

    def _discover(self, request: HttpRequest, server: Server) -> HttpResponse:
        discover([server], by=actor_of(request))
        return redirect(page_of(server))

    @admin.display(description=_("grade"))
    def highest_grade(self, server: Any) -> str:
        return badge(server.grade)

    @admin.display(description=_("tools"))
    def tool_count(self, server: Any) -> str:
        link = f"{reverse('admin:mcpcenter_tool_changelist')}?server__id__exact={server.pk}"
        return format_html('<a class="mc-link" href="{}">{}</a>', link, server.offered)

    @admin.display(description=_("status"))
    def status(self, server: Any) -> str:
        if not server.enabled:
            return badge(str(_("stopped")))
        return badge("failed" if is_down(server.last_cause) else "unreviewed" if server.unreviewed else "ok")
