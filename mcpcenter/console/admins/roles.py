"""This module edits a role with its members, its grants and its rights to approve, all on one page."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Count, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from unfold.widgets import UnfoldAdminSelectWidget

from mcpcenter.console.actor import get_actor
from mcpcenter.console.admin_base.inlines import CenterInline
from mcpcenter.console.admin_base.model_admin import CenterAdmin
from mcpcenter.console.forms.fields import FastSelect
from mcpcenter.hosts.supported_hosts import HOSTS
from mcpcenter.hosts.types import MAX_ADVISED_TOOLS, ListSize
from mcpcenter.models import Approver, Grant, Membership, Role, Server
from mcpcenter.models.roles import ALL_SERVERS
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.hosts.tool_list_size import measure_tool_list
from mcpcenter.queries.policy.prefetching import prefetch_with_related


class ServerOrAllField(forms.TypedChoiceField):
    """This field picks one server or all. "All" must be picked, so a forgotten choice does not grant everything."""

    def __init__(self, servers: QuerySet[Server]) -> None:
        servers_by_id = {str(server.pk): server for server in servers}
        server_choices = [(server_id, server.slug) for server_id, server in servers_by_id.items()]
        choices = [("", "–"), *server_choices, (ALL_SERVERS, _("All servers"))]
        super().__init__(label=_("Server"), choices=choices, coerce=servers_by_id.get, widget=FastSelect)

    def has_changed(self, initial: Any, data: Any) -> bool:
        return str(initial or "") != (data or "")


class ServerOrAllForm(forms.ModelForm[Any]):
    """This form shows a stored row that has no server as being for all servers."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk and self.instance.server_id is None:
            self.initial["server"] = ALL_SERVERS


class ServerOrAllInline(CenterInline):
    """This is the base of the inlines whose rows apply to one server or to all."""

    form = ServerOrAllForm

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "server":
            return ServerOrAllField(select_visible(get_actor(request), Server))
        return super().formfield_for_dbfield(db_field, request, **kwargs)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).select_related("role", "server")


class GrantInline(ServerOrAllInline):
    """This inline edits what a role is granted or denied."""

    model = Grant
    prefill_field = "server"
    fields = ["server", "up_to", "tools", "resources", "prompts", "skills", "deny", "approvals"]


class ApproverInline(ServerOrAllInline):
    """This inline edits which calls a role's members approve."""

    model = Approver
    fields = ["server", "tools"]


class MembershipForm(forms.ModelForm[Membership]):
    """This form offers a stored membership no other role or member: it can be removed, but not turned into another."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.instance.pk:
            return
        for name in self.fields.keys() & {"role", "member"}:
            field = self.fields[name]
            row = getattr(self.instance, name)
            field.widget = UnfoldAdminSelectWidget({"aria-label": field.label}, [(row.pk, str(row))])


class MembershipInline(CenterInline):
    """This is the base of the inlines for a role's members and for a user's roles."""

    model = Membership
    form = MembershipForm
    per_page = 25

    def get_queryset(self, request: HttpRequest) -> QuerySet[Membership]:
        return super().get_queryset(request).select_related("role", "member").order_by("member__username", "role__name")


class MemberInline(MembershipInline):
    """This inline edits who is in a role."""

    prefill_field = "member"
    fields = ["member"]
    autocomplete_fields = ["member"]


class RoleAdmin(CenterAdmin):
    """This admin edits a role, and shows whether its tool list fits each host's limits."""

    list_display = ["name", "description", "member_count", "grant_summary"]
    search_fields = ["name"]
    ordering = ["name"]
    fields = ["name", "description", "search", "pinned"]
    conditional_fields = {"pinned": "search == true"}
    previews_changes = True
    change_form_outer_before_template = "console/role_size.html"
    inlines = [MemberInline, GrantInline, ApproverInline]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Role]:
        roles: QuerySet[Role] = super().get_queryset(request)
        grants = prefetch_with_related(Grant, "grants", "server")
        return roles.annotate(members=Count("memberships")).prefetch_related(grants)

    def get_formset_kwargs(self, request: HttpRequest, obj: Any, inline: Any, prefix: str) -> dict[str, Any]:
        initial = [row | {"up_to": "low"} for row in inline.list_prefilled_rows(request)]
        return {**super().get_formset_kwargs(request, obj, inline, prefix), "initial": initial}

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> Any:
        if role := context["original"]:
            size = measure_tool_list(role.name)
            limited_hosts = [host for host in HOSTS.values() if host.list_limit != ListSize()]
            host_limits = [(host.title, host.list_limit, size.exceeds(host.list_limit)) for host in limited_hosts]
            context |= {"size": size, "advised": MAX_ADVISED_TOOLS, "host_limits": host_limits}
        return super().render_change_form(request, context, *args, **kwargs)

    @admin.display(description=_("members"))
    def member_count(self, role: Any) -> int:
        return int(role.members)

    @admin.display(description=_("grants"))
    def grant_summary(self, role: Role) -> str:
        return "; ".join(grant.extent for grant in role.grants.all())[:200]
