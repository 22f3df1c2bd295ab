"""Users, roles and tokens."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from mcpcenter.actions.people import tokens, users
from mcpcenter.actions.rows import Conflict
from mcpcenter.actions.servers import name_confirmation
from mcpcenter.api import filters
from mcpcenter.api.file_deletion import DeletesFiles
from mcpcenter.api.serializers import users as shapes
from mcpcenter.api.viewsets import Creatable, Editable, WhollyTriable
from mcpcenter.models import Approver, Grant, Membership, Provider, Role, Token, User
from mcpcenter.models.base import format_edit_conflict
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.policy.prefetching import prefetch_role_details


class Users(DeletesFiles):
    model = User
    serializer_class = shapes.UserSerializer
    filterset_class = filters.UserFilter
    lookup_field = "username"
    lookup_value_regex = r"[\w.@+-]+"
    search_fields = ["username", "name", "email"]

    def enrich(self, rows: QuerySet[User]) -> QuerySet[User]:
        return rows.select_related("owner")

    @extend_schema(request=None, responses=shapes.LinkSerializer)
    @action(["post"], detail=True)
    def link(self, request: Request, username: str) -> Response:
        """Make a one-time link with which the user chooses a password."""
        return Response({"link": users.create_sign_in_link(self.get_object(), by=self.actor)})


class Providers(Editable):
    model = Provider
    serializer_class = shapes.ProviderSerializer
    filterset_class = filters.ProviderFilter
    search_fields = ["name", "title"]
    lookup_field = "name"
    lookup_value_regex = r"[\w-]+"


class Roles(Editable):
    model = Role
    serializer_class = shapes.RoleSerializer
    filterset_class = filters.RoleFilter
    lookup_field = "name"
    lookup_value_regex = r"[\w.-]+"
    search_fields = ["name", "description"]

    def enrich(self, rows: QuerySet[Role]) -> QuerySet[Role]:
        return prefetch_role_details(rows)


class Memberships(WhollyTriable, Editable):
    model = Membership
    serializer_class = shapes.MembershipSerializer
    filterset_class = filters.MembershipFilter
    search_fields = ["role__name", "member__username"]

    def enrich(self, rows: QuerySet[Membership]) -> QuerySet[Membership]:
        return rows.select_related("role", "member")


class Grants(WhollyTriable, Editable):
    model = Grant
    serializer_class = shapes.GrantSerializer
    filterset_class = filters.GrantFilter
    search_fields = ["role__name", "member__username", "server__slug", "tools", "resources", "prompts", "skills"]

    def enrich(self, rows: QuerySet[Grant]) -> QuerySet[Grant]:
        return rows.select_related("role", "member", "server")


class Approvers(Editable):
    model = Approver
    serializer_class = shapes.ApproverSerializer
    filterset_class = filters.ApproverFilter
    search_fields = ["role__name", "server__slug", "tools"]

    def enrich(self, rows: QuerySet[Approver]) -> QuerySet[Approver]:
        return rows.select_related("role", "server")


class Tokens(Creatable):
    model = Token
    serializer_class = shapes.TokenSerializer
    filterset_class = filters.TokenFilter
    order = "-pk"
    search_fields = ["name", "member__username", "hint"]

    def enrich(self, rows: QuerySet[Token]) -> QuerySet[Token]:
        return rows.select_related("member")

    def perform_create(self, serializer: BaseSerializer[Any]) -> None:
        token: Any = Token(**{"member": self.actor.user} | serializer.validated_data)
        token.token = tokens.issue_token(token, by=self.actor)
        serializer.instance = token

    @extend_schema(request=shapes.ConfirmationSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        """Confirm the names that wait for an administrator. Nothing else of a token can be changed."""
        token = self.get_object()
        require_permission(self.actor, Verb.CONFIRM_NAMES, token)
        context = self.get_serializer_context()
        given = shapes.TokenConfirmationSerializer(token, request.data, partial=True, context=context)
        given.is_valid(raise_exception=True)
        if given.validated_data.get("revision", token.revision) != token.revision:
            raise Conflict(format_edit_conflict(token))
        if given.validated_data.get("confirm_names"):
            name_confirmation.confirm_names(token, by=self.actor)
        return self.present(token)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def revoke(self, request: Request, pk: str) -> Response:
        token = self.get_object()
        tokens.revoke_token(token, by=self.actor)
        return self.present(token)

    def destroy(self, request: Request, pk: str) -> Response:
        """The same as revoking: the token stays in the list, for the record."""
        tokens.revoke_token(self.get_object(), by=self.actor)
        return Response(status=204)
