"""View sets that read through `visible` and write through the actions."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.db.models import Model, QuerySet
from django.utils.functional import SimpleLazyObject
from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins, viewsets
from rest_framework.fields import BooleanField
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from audit.log import log_transaction
from mcpcenter.actions import edits
from mcpcenter.actions.dry_run import preview_change
from mcpcenter.actions.servers import name_confirmation
from mcpcenter.api.authentication import get_actor
from mcpcenter.api.filters import OptionalSearch
from mcpcenter.api.query_parameters import StrictQueryView
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.policy_snapshot import snapshot

DRY_RUN = OpenApiParameter("dry_run", bool, description="Answer with the change's effect, and do not make it.")


def is_dry_run(request: Request) -> bool:
    return bool(BooleanField().run_validation(request.query_params.get("dry_run", False)))


class Readable(StrictQueryView, viewsets.ReadOnlyModelViewSet[Any]):
    model: type[Model]
    order = "pk"
    filter_backends = [DjangoFilterBackend, OptionalSearch]
    filterset_class: Any = None
    search_fields: list[str] = []
    lookup_value_regex = r"\d{1,18}"
    http_method_names = ["get", "post", "patch", "delete", "head"]

    @property
    def actor(self) -> Actor:
        return get_actor(self.request)

    def default_parameters(self) -> list[OpenApiParameter]:
        parameters = super().default_parameters()
        if self.action != "list":
            return parameters
        parameters += [OpenApiParameter("limit", int), OpenApiParameter("cursor")]
        if self.search_fields:
            parameters.append(OpenApiParameter("search"))
        filters = self.filterset_class.base_filters if self.filterset_class else ()
        return parameters + [
            OpenApiParameter(name, allow_blank=name in self.filterset_class.may_be_blank) for name in filters
        ]

    def get_queryset(self) -> QuerySet[Any]:
        if getattr(self, "swagger_fake_view", False):
            return self.model._default_manager.none()
        require_permission(self.actor, Verb.LIST, self.model)
        return self.enrich(select_visible(self.actor, self.model))

    def get_serializer_context(self) -> dict[str, Any]:
        return {**super().get_serializer_context(), "policy": SimpleLazyObject(snapshot.get_snapshot)}

    def enrich(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        return rows

    def present(self, row: Model) -> Response:
        return Response(self.get_serializer(self.reread(row)).data)

    def reread(self, row: Model) -> Any:
        return self.enrich(self.model._default_manager.filter(pk=row.pk)).get()


class Creatable(mixins.CreateModelMixin, Readable):
    def create(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        require_permission(self.actor, Verb.ADD, self.model)
        return super().create(request, *args, **kwargs)


class Triable(Readable):
    """With `?dry_run=true`, a change answers with its effect, and is not made."""

    def _or_its_effect(self, verb: str, request: Request, *args: Any, **kwargs: Any) -> Response:
        change: Callable[[], Response] = partial(getattr(super(), verb), request, *args, **kwargs)
        if is_dry_run(request):
            return Response(preview_change(change, by=self.actor).to_json())
        return change()

    @extend_schema(parameters=[DRY_RUN])
    def partial_update(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        return self._or_its_effect("partial_update", request, *args, **kwargs)


class WhollyTriable(Triable):
    @extend_schema(parameters=[DRY_RUN])
    def create(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        return self._or_its_effect("create", request, *args, **kwargs)

    @extend_schema(parameters=[DRY_RUN])
    def destroy(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        return self._or_its_effect("destroy", request, *args, **kwargs)


class Changeable(mixins.UpdateModelMixin, Readable):
    def perform_update(self, serializer: BaseSerializer[Any]) -> None:
        self._save(serializer.instance, serializer)

    def saved(self, row: Any) -> None:
        """For slow work that follows a save, outside its transaction."""

    def _save(self, row: Any, serializer: BaseSerializer[Any]) -> None:
        confirms_names = serializer.validated_data.pop("confirm_names", False)
        for field, value in serializer.validated_data.items():
            setattr(row, field, value)
        with log_transaction():
            edits.save(row, by=self.actor)
            if confirms_names:
                name_confirmation.confirm_names(row, by=self.actor)
        self.saved(row)
        serializer.instance = self.reread(row)


class Editable(Changeable, mixins.DestroyModelMixin, Creatable):
    def perform_create(self, serializer: BaseSerializer[Any]) -> None:
        self._save(self.model(), serializer)

    def perform_destroy(self, instance: Any) -> None:
        edits.delete(instance, by=self.actor)
