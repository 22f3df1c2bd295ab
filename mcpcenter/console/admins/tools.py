"""Tools. They are graded on their server's review page."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from mcpcenter.console.admin_base.model_admin import CenterAdmin, get_actor
from mcpcenter.console.display.template_filters import badge
from mcpcenter.models import Tool
from mcpcenter.queries.auth.permissions import Verb, can_set_field, has_permission
from mcpcenter.queries.messages import format_suggestion
from mcpcenter.queries.servers.tool_review import is_turned_down


class ToolAdmin(CenterAdmin):
    list_display = ["exposed_name", "server", "kind", "graded", "state", "summary"]
    list_filter = [("server", admin.RelatedOnlyFieldListFilter), "grade", "kind"]
    search_fields = ["exposed_name", "name"]
    ordering = ["exposed_name"]
    readonly_fields = ["server"]
    change_form_outer_before_template = "console/tool.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Tool]:
        return super().get_queryset(request).select_related("server", "reviewed", "seen")

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return (
            ["server", *Tool.editable_fields] if has_permission(get_actor(request), Verb.INSPECT, obj) else ["server"]
        )

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        kept = [field for field in Tool.editable_fields if obj and not can_set_field(get_actor(request), obj, field)]
        return [*super().get_readonly_fields(request, obj), *kept]

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> Any:
        tool = context["original"]
        context |= {"why": format_suggestion(tool.suggestion), "definition": tool.shown.body}
        return super().render_change_form(request, context, *args, **kwargs)

    @admin.display(description=_("grade"))
    def graded(self, tool: Tool) -> str:
        return badge(tool.grade)

    @admin.display(description=_("state"))
    def state(self, tool: Tool) -> str:
        return badge(str(_("turned down")) if is_turned_down(tool) else tool.state)

    @admin.display(description=_("description"))
    def summary(self, tool: Tool) -> str:
        return Truncator(tool.summary[:200]).chars(80)
