"""Servers, their tools and their secrets."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from audit.log import log_transaction
from mcpcenter.actions import edits
from mcpcenter.actions.credentials import secrets
from mcpcenter.actions.servers import tool_review
from mcpcenter.api import filters
from mcpcenter.api.file_deletion import DeletesFiles
from mcpcenter.api.serializers import servers as shapes
from mcpcenter.api.viewsets import Creatable, Triable
from mcpcenter.calls.discovery.discover import discover_servers
from mcpcenter.models import Secret, Server, Tool
from mcpcenter.queries.servers.status import annotate_status


class Servers(DeletesFiles):
    """Saving a server discovers its tools."""

    model = Server
    serializer_class = shapes.ServerSerializer
    filterset_class = filters.ServerFilter
    lookup_field = "slug"
    lookup_value_regex = r"[\w-]+"
    search_fields = ["slug", "title"]

    def enrich(self, rows: QuerySet[Server]) -> QuerySet[Server]:
        return annotate_status(rows)

    def saved(self, row: Server) -> None:
        discover_servers([row], by=self.actor)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def discover(self, request: Request, slug: str) -> Response:
        """Ask the server again what it offers."""
        server = self.get_object()
        discover_servers([server], by=self.actor)
        return self.present(server)


class Tools(Triable, mixins.UpdateModelMixin):
    model = Tool
    serializer_class = shapes.ToolSerializer
    filterset_class = filters.ToolFilter
    search_fields = ["exposed_name", "name"]

    def enrich(self, rows: QuerySet[Tool]) -> QuerySet[Tool]:
        return rows.select_related("server", "reviewed", "seen")

    def perform_update(self, serializer: BaseSerializer[Any]) -> None:
        tool, given = self.get_object(), serializer.validated_data
        judgement = tool_review.ToolReview(
            tool.pk, given.get("grade", tool.grade) or "", given.get("seen_id"), not given.get("refuse")
        )
        vars(tool).update({field: given[field] for field in (*Tool.editable_fields, "revision") if field in given})
        with log_transaction():
            edits.save(tool, by=self.actor)
            tool_review.review_tools(tool.server, [judgement], by=self.actor)
        serializer.instance = self.reread(tool)


class Secrets(mixins.DestroyModelMixin, Creatable):
    """Posting a name that exists replaces its value. No value is ever shown."""

    model = Secret
    serializer_class = shapes.SecretSerializer
    filterset_class = filters.SecretFilter
    search_fields = ["name"]
    lookup_field = "name"
    lookup_value_regex = r"[\w.-]+"

    def perform_create(self, serializer: BaseSerializer[Any]) -> None:
        serializer.instance = secrets.put_secret(**serializer.validated_data, by=self.actor)

    def perform_destroy(self, instance: Secret) -> None:
        edits.delete(instance, by=self.actor)
