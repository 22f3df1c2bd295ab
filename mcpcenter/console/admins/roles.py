"""Roles, with their members, grants and rights to approve on one page."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Count, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from unfold.widgets import UnfoldAdminSelectWidget

from mcpcenter.console.admin_base.model_admin import CenterAdmin, Inline, get_actor
from mcpcenter.console.forms.fields import LongSelect
from mcpcenter.hosts.size_limits import MAX_ADVISED_TOOLS, ListSize
from mcpcenter.hosts.supported_hosts import HOSTS
from mcpcenter.models import Approver, Grant, Membership, Role, Server
from mcpcenter.models.roles import ALL_SERVERS
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.hosts.tool_list_size import measure_tool_list
from mcpcenter.queries.policy.prefetching import prefetch_with_related


class ServerOrAllField(forms.TypedChoiceField):
    """All servers must be chosen: a forgotten choice must not grant everything."""

    def __init__(self, servers: QuerySet[Server]) -> None:
        by_id = {str(server.pk): server for server in servers}
        choices = [("", "–"), *((pk, server.slug) for pk, server in by_id.items()), (ALL_SERVERS, _("All servers"))]
        super().__init__(label=_("Server"), choices=choices, coerce=by_id.get, widget=LongSelect)

    def has_changed(self, initial: Any, data: Any) -> bool:
        return str(initial or "") != (data or "")


class ServerOrAllForm(forms.ModelForm[Any]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk and self.instance.server_id is None:
            self.initial["server"] = ALL_SERVERS


class ServerInline(Inline):
    form = ServerOrAllForm

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "server":
            return ServerOrAllField(select_visible(get_actor(request), Server))
        return super().formfield_for_dbfield(db_field, request, **kwargs)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).select_related("role", "server")


class GrantInline(ServerInline):
    model = Grant
    offered_by = "server"
    fields = ["server", "up_to", "tools", "resources", "prompts", "skills", "deny", "approvals"]


class ApproverInline(ServerInline):
    model = Approver
    fields = ["server", "tools"]


class MembershipForm(forms.ModelForm[Membership]):
    """A stored membership is removed, and never turned into another, so it offers no others to choose from."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name, field in self.fields.items() if self.instance.pk else ():
            if name in ("role", "member"):
                row = getattr(self.instance, name)
                field.widget = UnfoldAdminSelectWidget({"aria-label": field.label}, [(row.pk, str(row))])


class MembershipInline(Inline):
    model = Membership
    form = MembershipForm
    per_page = 25

    def get_queryset(self, request: HttpRequest) -> QuerySet[Membership]:
        return super().get_queryset(request).select_related("role", "member").order_by("member__username", "role__name")


class MemberInline(MembershipInline):
    offered_by = "member"
    fields = ["member"]
    autocomplete_fields = ["member"]


class RoleAdmin(CenterAdmin):
    list_display = ["name", "description", "member_count", "granted"]
    search_fields = ["name"]
    ordering = ["name"]
    fields = ["name", "description", "search", "pinned"]
    conditional_fields = {"pinned": "search == true"}
    previews_changes = True
    change_form_outer_before_template = "console/role_size.html"
    inlines = [MemberInline, GrantInline, ApproverInline]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Role]:
        roles: QuerySet[Role] = super().get_queryset(request)
        return roles.annotate(members=Count("memberships")).prefetch_related(
            prefetch_with_related(Grant, "grants", "server")
        )

    def get_formset_kwargs(self, request: HttpRequest, obj: Any, inline: Any, prefix: str) -> dict[str, Any]:
        offered = {"initial": [row | {"up_to": "low"} for row in inline.offered_rows(request)]}
        return {**super().get_formset_kwargs(request, obj, inline, prefix), **offered}

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> Any:
        if role := context["original"]:
            size = measure_tool_list(role.name)
            limits = [
                (each.title, each.list_limit, size.exceeds(each.list_limit))
                for each in HOSTS.values()
                if each.list_limit != ListSize()
            ]
            context |= {"size": size, "advised": MAX_ADVISED_TOOLS, "host_limits": limits}
        return super().render_change_form(request, context, *args, **kwargs)

    @admin.display(description=_("members"))
    def member_count(self, role: Any) -> int:
        return int(role.members)

    @admin.display(description=_("grants"))
    def granted(self, role: Role) -> str:
        return "; ".join(grant.extent for grant in role.grants.all())[:200]
