"""This view makes, lists and revokes tokens."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from mcpcenter.actions.people.tokens import issue_token, revoke_token
from mcpcenter.actions.row_writes import Conflict
from mcpcenter.actions.servers.name_confirmation import confirm_names
from mcpcenter.api import filters
from mcpcenter.api.serializers.tokens import ConfirmationSerializer, TokenConfirmationSerializer, TokenSerializer
from mcpcenter.api.viewsets import CreateViewSet
from mcpcenter.models import Token
from mcpcenter.models.base import format_edit_conflict
from mcpcenter.queries.auth.permissions import Verb, require_permission


class TokenViewSet(CreateViewSet):
    """A token signs a host or a program in as its member. Its text is shown only in the reply that makes it."""

    model = Token
    serializer_class = TokenSerializer
    filterset_class = filters.TokenFilter
    ordering = "-pk"
    search_fields = ["name", "member__username", "hint"]

    def prefetch_details(self, rows: QuerySet[Token]) -> QuerySet[Token]:
        return rows.select_related("member")

    def perform_create(self, serializer: BaseSerializer[Any]) -> None:
        values = {"member": self.actor.user} | serializer.validated_data
        token: Any = Token(**values)
        token.token = issue_token(token, by=self.actor)
        serializer.instance = token

    @extend_schema(request=ConfirmationSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        """Confirm the names that wait for an administrator. Nothing else of a token can be changed."""
        token = self.get_object()
        require_permission(self.actor, Verb.CONFIRM_NAMES, token)
        context = self.get_serializer_context()
        serializer = TokenConfirmationSerializer(token, request.data, partial=True, context=context)
        serializer.is_valid(raise_exception=True)
        if serializer.validated_data.get("revision", token.revision) != token.revision:
            raise Conflict(format_edit_conflict(token))
        if serializer.validated_data.get("confirm_names"):
            confirm_names(token, by=self.actor)
        return self.respond_with_row(token)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def revoke(self, request: Request, pk: str) -> Response:
        """Revoke the token, and withdraw the requests that were made with it."""
        token = self.get_object()
        revoke_token(token, by=self.actor)
        return self.respond_with_row(token)

    def destroy(self, request: Request, pk: str) -> Response:
        """Revoke the token. It stays in the list, for the record."""
        revoke_token(self.get_object(), by=self.actor)
        return Response(status=204)
