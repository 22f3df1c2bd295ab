"""These views set and delete secrets, and list the credentials that need rotating."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from mcpcenter.actions import edits
from mcpcenter.actions.credentials.exposures import dismiss_exposure
from mcpcenter.actions.credentials.secrets import put_secret
from mcpcenter.api import filters
from mcpcenter.api.serializers.secrets import ExposureSerializer, SecretSerializer
from mcpcenter.api.viewsets import CreateViewSet, ReadViewSet
from mcpcenter.models import Exposure, Secret


class SecretViewSet(mixins.DestroyModelMixin, CreateViewSet):
    """A secret's value is never shown. Posting a name that exists replaces its value."""

    model = Secret
    serializer_class = SecretSerializer
    filterset_class = filters.SecretFilter
    search_fields = ["name"]
    lookup_field = "name"
    lookup_value_regex = r"[\w.-]+"

    def perform_create(self, serializer: BaseSerializer[Any]) -> None:
        serializer.instance = put_secret(**serializer.validated_data, by=self.actor)

    def perform_destroy(self, instance: Secret) -> None:
        edits.delete(instance, by=self.actor)


class ExposureViewSet(ReadViewSet):
    """An exposure is a credential that was once stored in plain text. No value is ever shown.

    Those whose `state` is `open` still need rotating.
    """

    model = Exposure
    serializer_class = ExposureSerializer
    filterset_class = filters.ExposureFilter

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def dismiss(self, request: Request, pk: str) -> Response:
        """Stop asking for this credential to be rotated."""
        exposure = self.get_object()
        dismiss_exposure(exposure, by=self.actor)
        return self.respond_with_row(exposure)
