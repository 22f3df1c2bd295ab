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
from mcpcenter.calls.discovery.discover import discover_servers
from mcpcenter.console.admin_base.file_deletion import DeletesFiles
from mcpcenter.console.admin_base.model_admin import get_actor, get_page_url
from mcpcenter.console.admins.center_settings import StoppableAdmin
from mcpcenter.console.admins.skills import run_and_tell
from mcpcenter.console.display.template_filters import badge
from mcpcenter.console.forms.credential_verdicts import ConnectionForm, ServerForm, VerdictsField
from mcpcenter.console.forms.fields import CommandField
from mcpcenter.console.pages.my_credentials import callback_of
from mcpcenter.models import Check, Server
from mcpcenter.models.servers import (
    ADDRESS_FIELDS,
    AUTH_FIELDS,
    GUARD_FIELDS,
    LIMIT_FIELDS,
    NETWORK_FIELDS,
    OAUTH_FIELDS,
    SANDBOX_FIELDS,
    ServerAuth,
)
from mcpcenter.queries.auth.permissions import Verb, can_set_field, has_permission, require_permission
from mcpcenter.queries.checks import format_check_result, list_check_histories, select_server_checks
from mcpcenter.queries.credentials.exposures import format_rotation_advice, select_open_exposures
from mcpcenter.queries.credentials.member_credentials import iter_refused_credentials
from mcpcenter.queries.servers.health import list_step_results
from mcpcenter.queries.servers.status import annotate_status
from mcpcenter.queries.servers.tool_review import select_needing_review
from mcpcenter.upstream.diagnosis_steps import is_down
from mcpcenter.upstream.errors import is_expired_credential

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
        return annotate_status(super().get_queryset(request))

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        about = (None, {"fields": ["slug", "title", "description", "docs", "owner"]})
        if obj and not has_permission(get_actor(request), Verb.INSPECT, obj):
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
        kept = [
            field.name
            for field in Server._meta.fields
            if obj and not can_set_field(get_actor(request), obj, field.name)
        ]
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
        if (server := context["original"]) and has_permission(get_actor(request), Verb.INSPECT, server):
            history = list(server.checks.order_by("-pk")[:SHOWN_CHECKS])[::-1]
            sessions = server.activity.sessions if hasattr(server, "activity") else 0
            context["status"] = {
                "health": history and history[-1],
                "steps": history and list(list_step_results(history[-1])),
                "history": history,
                "checks": [
                    (subject, results[::-1], results and format_check_result(results[0], get_actor(request)))
                    for subject, results in (() if server.local else list_check_histories(server))
                ],
                "is_expired": history and is_expired_credential(history[-1].cause, history[-1].detail),
                "expired_members": [
                    name for _server, name in iter_refused_credentials(Server.objects.filter(pk=server.pk))
                ],
                "callback": server.auth == ServerAuth.OAUTH and callback_of(server),
                "is_near_cap": not server.shared and sessions >= 0.75 * server.session_cap,
                "to_rotate": list(
                    map(
                        format_rotation_advice,
                        select_open_exposures(get_actor(request)).filter(server_name=server.slug),
                    )
                ),
                "may_review": has_permission(get_actor(request), Verb.REVIEW, server),
            }
        return super().render_change_form(request, context, *args, **kwargs)

    def get_urls(self) -> list[Any]:
        return [
            self.build_action_route("discover", self._discover),
            self.build_action_route("share", self._share),
            self.build_action_route("check", self._check),
            path("verdicts/", self.admin_site.admin_view(require_POST(self._verdicts)), name="server_verdicts"),
            *super().get_urls(),
        ]

    def _verdicts(self, request: HttpRequest) -> HttpResponse:
        """Show how the values that are typed into the form so far would be stored."""
        require_permission(get_actor(request), Verb.ADD, Server)
        rows = ConnectionForm(request.POST).rows()
        return render(request, "console/verdicts.html", {"rows": rows, "may_choose": True})

    def _check(self, request: HttpRequest, server: Server) -> HttpResponse:
        subjects: list[Check | Server] = [server, *select_server_checks(server)]
        for subject in subjects:
            run_and_tell(request, subject)
        return redirect(get_page_url(server))

    def _share(self, request: HttpRequest, server: Server) -> HttpResponse:
        server.shared = True
        edits.save(server, by=get_actor(request))
        return redirect(get_page_url(server))

    def respond_after_save(self, request: HttpRequest, row: Server, response: HttpResponse) -> HttpResponse:
        if not has_permission(get_actor(request), Verb.DISCOVER, row):
            return response
        failed = any(health.is_down for health in discover_servers([row], by=get_actor(request)))
        if not failed and select_needing_review(row.tools.all()).exists():
            return redirect("admin:review", row.slug)
        return redirect(get_page_url(row))

    def _discover(self, request: HttpRequest, server: Server) -> HttpResponse:
        discover_servers([server], by=get_actor(request))
        return redirect(get_page_url(server))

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
