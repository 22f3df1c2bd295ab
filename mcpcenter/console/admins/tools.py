"""This module lists the tools and edits their settings. Their grades are set on the server's review page."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from mcpcenter.console.actor import get_actor
from mcpcenter.console.admin_base.model_admin import CenterAdmin
from mcpcenter.console.display.template_filters import format_badge
from mcpcenter.models import Tool
from mcpcenter.queries.auth.permissions import Verb, can_set_field, has_permission
from mcpcenter.queries.messages.tool_review import format_suggestion
from mcpcenter.queries.servers.tool_review import is_turned_down


class ToolAdmin(CenterAdmin):
    """This admin shows a tool's definition to all who may see it, and its settings to those who may inspect it."""

    list_display = ["exposed_name", "server", "kind", "grade_badge", "state", "summary"]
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
        actor = get_actor(request)
        forbidden = [field for field in Tool.editable_fields if obj and not can_set_field(actor, obj, field)]
        return [*super().get_readonly_fields(request, obj), *forbidden]

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> Any:
        tool: Tool = context["original"]
        context |= {"why": format_suggestion(tool.suggestion), "definition": tool.shown.body}
        return super().render_change_form(request, context, *args, **kwargs)

    @admin.display(description=_("grade"))
    def grade_badge(self, tool: Tool) -> str:
        return format_badge(tool.grade)

    @admin.display(description=_("state"))
    def state(self, tool: Tool) -> str:
        return format_badge(str(_("turned down")) if is_turned_down(tool) else tool.state)

    @admin.display(description=_("description"))
    def summary(self, tool: Tool) -> str:
        return Truncator(tool.summary[:200]).chars(80)
