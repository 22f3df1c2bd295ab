"""These views edit users and the providers with which they sign in, and make sign-in links."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from mcpcenter.actions.people.sign_in_links import create_sign_in_link
from mcpcenter.api import filters
from mcpcenter.api.file_deletion import FileDeletionViewSet
from mcpcenter.api.serializers.users import LinkSerializer, ProviderSerializer, UserSerializer
from mcpcenter.api.viewsets import EditViewSet
from mcpcenter.models import Provider, User


class UserViewSet(FileDeletionViewSet):
    """A user is a person or a service account."""

    model = User
    serializer_class = UserSerializer
    filterset_class = filters.UserFilter
    lookup_field = "username"
    lookup_value_regex = r"[\w.@+-]+"
    search_fields = ["username", "name", "email"]

    def prefetch_details(self, rows: QuerySet[User]) -> QuerySet[User]:
        return rows.select_related("owner")

    @extend_schema(request=None, responses=LinkSerializer)
    @action(["post"], detail=True)
    def link(self, request: Request, username: str) -> Response:
        """Make a one-time link with which the user chooses a password."""
        return Response({"link": create_sign_in_link(self.get_object(), by=self.actor)})


class ProviderViewSet(EditViewSet):
    """A provider lets people sign in by OpenID Connect, Feishu or DingTalk."""

    model = Provider
    serializer_class = ProviderSerializer
    filterset_class = filters.ProviderFilter
    search_fields = ["name", "title"]
    lookup_field = "name"
    lookup_value_regex = r"[\w-]+"
