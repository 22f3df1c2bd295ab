"""These views register, edit and discover servers, and grade and edit their tools."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from audit.log import log_transaction
from mcpcenter.actions import edits
from mcpcenter.actions.servers.tool_review import ToolReview, review_tools
from mcpcenter.api import filters
from mcpcenter.api.file_deletion import FileDeletionViewSet
from mcpcenter.api.serializers.servers import ServerSerializer
from mcpcenter.api.serializers.tools import ToolSerializer
from mcpcenter.api.viewsets import DryRunUpdateViewSet
from mcpcenter.calls.discovery.discover import discover_servers
from mcpcenter.models import Server, Tool
from mcpcenter.queries.servers.status import annotate_status


class ServerViewSet(FileDeletionViewSet):
    """A server is an MCP server that is registered with the center. Saving one discovers its tools."""

    model = Server
    serializer_class = ServerSerializer
    filterset_class = filters.ServerFilter
    lookup_field = "slug"
    lookup_value_regex = r"[\w-]+"
    search_fields = ["slug", "title"]

    def prefetch_details(self, rows: QuerySet[Server]) -> QuerySet[Server]:
        return annotate_status(rows)

    def run_after_save(self, row: Server) -> None:
        discover_servers([row], by=self.actor)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def discover(self, request: Request, slug: str) -> Response:
        """Ask the server again what it offers."""
        server = self.get_object()
        discover_servers([server], by=self.actor)
        return self.respond_with_row(server)


class ToolViewSet(DryRunUpdateViewSet):
    """A tool is a tool, resource or prompt that a server offers. Nobody can use it until it has a grade."""

    model = Tool
    serializer_class = ToolSerializer
    filterset_class = filters.ToolFilter
    search_fields = ["exposed_name", "name"]

    def prefetch_details(self, rows: QuerySet[Tool]) -> QuerySet[Tool]:
        return rows.select_related("server", "reviewed", "seen")

    def save_row(self, row: Tool, values: dict[str, Any]) -> None:
        grade = values.get("grade", row.grade) or ""
        review = ToolReview(row.pk, grade, fingerprint=values.get("seen_id"), accepts=not values.get("refuse"))
        for field in values.keys() & {*Tool.editable_fields, "revision"}:
            setattr(row, field, values[field])
        with log_transaction():
            edits.save(row, by=self.actor)
            review_tools(row.server, [review], by=self.actor)
