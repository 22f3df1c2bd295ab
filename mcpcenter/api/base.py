"""View sets that read through `visible` and write through the actions."""

from typing import Any

from django.db.models import Model, QuerySet
from rest_framework import mixins, viewsets
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from mcpcenter.actions import edits
from mcpcenter.api.authentication import actor_of
from mcpcenter.queries.access import require, visible
from mcpcenter.queries.actor import Actor


class Readable(viewsets.ReadOnlyModelViewSet[Any]):
    model: type[Model]
    order = "pk"
    lookup_value_regex = r"\d{1,18}"
    http_method_names = ["get", "post", "patch", "delete", "head"]

    @property
    def actor(self) -> Actor:
        return actor_of(self.request)

    def get_queryset(self) -> QuerySet[Any]:
        if getattr(self, "swagger_fake_view", False):
            return self.model._default_manager.none()
        require(self.actor, "list", self.model)
        return self.enrich(visible(self.actor, self.model))

    def enrich(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        return rows

    def present(self, row: Model) -> Response:
        return Response(self.get_serializer(self.reread(row)).data)

    def reread(self, row: Model) -> Any:
        return self.enrich(self.model._default_manager.filter(pk=row.pk)).get()


class Creatable(mixins.CreateModelMixin, Readable):
    def create(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        require(self.actor, "add", self.model)
        return super().create(request, *args, **kwargs)


class Editable(mixins.UpdateModelMixin, mixins.DestroyModelMixin, Creatable):
    def perform_create(self, serializer: BaseSerializer[Any]) -> None:
        self._save(self.model(), serializer)

    def perform_update(self, serializer: BaseSerializer[Any]) -> None:
        self._save(serializer.instance, serializer)

    def perform_destroy(self, instance: Any) -> None:
        edits.delete(instance, by=self.actor)

    def saved(self, row: Any) -> None:
        """For slow work that follows a save, outside its transaction."""

    def _save(self, row: Any, serializer: BaseSerializer[Any]) -> None:
        for field, value in serializer.validated_data.items():
            setattr(row, field, value)
        edits.save(row, by=self.actor)
        self.saved(row)
        serializer.instance = self.reread(row)
