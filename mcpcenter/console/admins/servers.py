"""This module registers and edits servers, and shows the status of each above its form."""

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
from mcpcenter.calls.discovery.discover import discover_servers
from mcpcenter.console.actor import get_actor
from mcpcenter.console.admin_base.emergency_stop import EmergencyStopAdmin
from mcpcenter.console.admin_base.file_deletion import FileDeletionAdmin
from mcpcenter.console.admins.checks import run_check_and_report
from mcpcenter.console.display.server_status import build_server_status
from mcpcenter.console.display.template_filters import format_badge
from mcpcenter.console.forms.credential_verdicts import ConnectionForm, ServerForm, VerdictsField
from mcpcenter.console.forms.fields import CommandField
from mcpcenter.console.links import get_page_url
from mcpcenter.models import Check, Server
from mcpcenter.models.servers import (
    ADDRESS_FIELDS,
    AUTH_FIELDS,
    GUARD_FIELDS,
    LIMIT_FIELDS,
    NETWORK_FIELDS,
    OAUTH_FIELDS,
    SANDBOX_FIELDS,
)
from mcpcenter.queries.auth.permissions import Verb, can_set_field, has_permission, require_permission
from mcpcenter.queries.checks import select_server_checks
from mcpcenter.queries.servers.status import annotate_status
from mcpcenter.queries.servers.tool_review import select_needing_review
from mcpcenter.upstream.diagnosis_steps import is_down

PERSONAL_DATA_LABELS = {
    "phone": _("phone numbers"),
    "id_card": _("ID-card numbers"),
    "bank_card": _("bank-card numbers"),
    "email": _("e-mail addresses"),
}
CONNECTION_HELP = _(
    "Give a URL or a command. Write ${secret:NAME} for a stored secret. "
    "A credential that you type here is moved to the secret store when you save."
)


class ServerAdmin(FileDeletionAdmin, EmergencyStopAdmin):
    """This admin discovers a server's tools after each save, and leads to their review if any are new."""

    form = ServerForm
    list_display = ["slug", "title", "owner", "highest_grade", "tool_count", "status"]
    search_fields = ["slug", "title"]
    ordering = ["slug"]
    autocomplete_fields = ["owner"]
    conditional_fields = {
        **dict.fromkeys(OAUTH_FIELDS, "auth == 'oauth' || auth == 'client_credentials'"),
        "oauth_authorize_url": "auth == 'oauth'",
    }
    change_form_outer_before_template = "console/server_status.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Server]:
        return annotate_status(super().get_queryset(request))

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        general = (None, {"fields": ["slug", "title", "description", "docs", "owner"]})
        if obj and not has_permission(get_actor(request), Verb.INSPECT, obj):
            return [general]
        return [
            general,
            (_("Connection"), {"fields": [*ADDRESS_FIELDS, "treat_as"], "description": CONNECTION_HELP}),
            (_("Credential"), {"fields": AUTH_FIELDS}),
            (_("Sandbox, for a command"), {"fields": SANDBOX_FIELDS}),
            (_("Network, for a URL"), {"fields": NETWORK_FIELDS, "classes": ["collapse"]}),
            (_("Sessions and limits"), {"fields": LIMIT_FIELDS, "classes": ["collapse"]}),
            (_("Result guards"), {"fields": GUARD_FIELDS, "classes": ["collapse"]}),
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        actor = get_actor(request)
        forbidden = [field.name for field in Server._meta.fields if obj and not can_set_field(actor, obj, field.name)]
        return [*super().get_readonly_fields(request, obj), *forbidden]

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "command":
            return CommandField(label=_("Command"))
        if db_field.name == "treat_as":
            return VerdictsField(label=capfirst(db_field.verbose_name))
        if db_field.name == "mask":
            return forms.MultipleChoiceField(
                label=_("Personal data to mask"),
                choices=PERSONAL_DATA_LABELS,
                required=False,
                widget=UnfoldAdminCheckboxSelectMultipleWidget,
            )
        field = super().formfield_for_dbfield(db_field, request, **kwargs)
        if db_field.name == "transport":
            field.choices = [("", _("By the URL or command")), *db_field.choices]
        elif db_field.name == "description":
            field.widget.attrs["rows"] = 2
        return field

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> Any:
        server = context["original"]
        actor = get_actor(request)
        if server and has_permission(actor, Verb.INSPECT, server):
            context["status"] = build_server_status(server, actor)
        return super().render_change_form(request, context, *args, **kwargs)

    def respond_after_save(self, request: HttpRequest, row: Server, response: HttpResponse) -> HttpResponse:
        actor = get_actor(request)
        if not has_permission(actor, Verb.DISCOVER, row):
            return response
        has_failed = any(health.is_down for health in discover_servers([row], by=actor))
        if not has_failed and select_needing_review(row.tools.all()).exists():
            return redirect("admin:review", row.slug)
        return redirect(get_page_url(row))

    def get_urls(self) -> list[Any]:
        verdicts_view = self.admin_site.admin_view(require_POST(self._render_verdicts))
        return [
            self.build_action_route("discover", self._discover),
            self.build_action_route("share", self._share_one_session),
            self.build_action_route("check", self._run_checks),
            path("verdicts/", verdicts_view, name="server_verdicts"),
            *super().get_urls(),
        ]

    def _render_verdicts(self, request: HttpRequest) -> HttpResponse:
        """Show how the values that are typed into the form so far would be stored."""
        require_permission(get_actor(request), Verb.ADD, Server)
        rows = ConnectionForm(request.POST).build_rows()
        return render(request, "console/verdicts.html", {"rows": rows, "may_choose": True})

    def _discover(self, request: HttpRequest, server: Server) -> HttpResponse:
        discover_servers([server], by=get_actor(request))
        return redirect(get_page_url(server))

    def _share_one_session(self, request: HttpRequest, server: Server) -> HttpResponse:
        server.shared = True
        edits.save(server, by=get_actor(request))
        return redirect(get_page_url(server))

    def _run_checks(self, request: HttpRequest, server: Server) -> HttpResponse:
        subjects: list[Check | Server] = [server, *select_server_checks(server)]
        for subject in subjects:
            run_check_and_report(request, subject)
        return redirect(get_page_url(server))

    @admin.display(description=_("grade"))
    def highest_grade(self, server: Any) -> str:
        return format_badge(server.grade)

    @admin.display(description=_("tools"))
    def tool_count(self, server: Any) -> str:
        link = f"{reverse('admin:mcpcenter_tool_changelist')}?server__id__exact={server.pk}"
        return format_html('<a class="mc-link" href="{}">{}</a>', link, server.offered)

    @admin.display(description=_("status"))
    def status(self, server: Any) -> str:
        if not server.enabled:
            return format_badge(str(_("stopped")))
        if is_down(server.last_cause):
            return format_badge("failed")
        return format_badge("unreviewed" if server.unreviewed else "ok")
