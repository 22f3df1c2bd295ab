"""Tools. They are graded on their server's review page."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from mcpcenter.console.base import ShownAdmin, actor_of
from mcpcenter.console.tags import badge
from mcpcenter.models import Tool
from mcpcenter.queries.access import may
from mcpcenter.queries.wording import suggestion_text


class ToolAdmin(ShownAdmin):
    list_display = ["exposed_name", "server", "kind", "graded", "state", "summary"]
    list_filter = [("server", admin.RelatedOnlyFieldListFilter), "grade", "kind"]
    search_fields = ["exposed_name", "name"]
    ordering = ["exposed_name"]
    page_template = "console/tool.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Tool]:
        return super().get_queryset(request).select_related("server", "reviewed", "seen")

    def page_context(self, request: HttpRequest, row: Tool) -> dict[str, Any]:
        return {"may_review": may(actor_of(request), "review", row.server), "why": suggestion_text(row.suggestion)}

    @admin.display(description=_("grade"))
    def graded(self, tool: Tool) -> str:
        return badge(tool.grade)

    @admin.display(description=_("state"))
    def state(self, tool: Tool) -> str:
        return badge(tool.state)

    @admin.display(description=_("description"))
    def summary(self, tool: Tool) -> str:
        return Truncator(tool.shown.description[:200]).chars(80)
