"""This module holds the base view sets, which list only the rows that the caller may see and write through actions.

Every tool call waits for the audit log's lock, so a request is parsed, validated and answered outside it. Only
`save_row` and `perform_destroy` take the lock, in a dry run too.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.db.models import Model, QuerySet
from django.utils.functional import SimpleLazyObject
from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins, viewsets
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from mcpcenter.actions import edits
from mcpcenter.actions.dry_run import preview_change
from mcpcenter.actions.servers.name_confirmation import confirm_names
from mcpcenter.api.authentication import get_actor
from mcpcenter.api.filters import OptionalSearchFilter
from mcpcenter.api.strict_query_view import DRY_RUN_PARAMETER, StrictQueryView, is_flag_set
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.policy_snapshot import snapshot


class ReadViewSet(StrictQueryView, viewsets.ReadOnlyModelViewSet[Any]):
    """This view set lists and retrieves the rows of `model` that the caller may see."""

    model: type[Model]
    ordering = "pk"
    filter_backends = [DjangoFilterBackend, OptionalSearchFilter]
    filterset_class: Any = None
    search_fields: list[str] = []
    lookup_value_regex = r"\d{1,18}"
    http_method_names = ["get", "post", "patch", "delete", "head"]

    @property
    def actor(self) -> Actor:
        return get_actor(self.request)

    def list_default_parameters(self) -> list[OpenApiParameter]:
        parameters = super().list_default_parameters()
        if self.action != "list":
            return parameters
        parameters += [OpenApiParameter("limit", int), OpenApiParameter("cursor")]
        if self.search_fields:
            parameters.append(OpenApiParameter("search"))
        if self.filterset_class:
            for name in self.filterset_class.base_filters:
                parameters.append(OpenApiParameter(name, allow_blank=name in self.filterset_class.may_be_blank))
        return parameters

    def get_queryset(self) -> QuerySet[Any]:
        if getattr(self, "swagger_fake_view", False):  # The schema is being generated, and there is no caller.
            return self.model._default_manager.none()
        require_permission(self.actor, Verb.LIST, self.model)
        return self.prefetch_details(select_visible(self.actor, self.model))

    def get_serializer_context(self) -> dict[str, Any]:
        return {**super().get_serializer_context(), "policy": SimpleLazyObject(snapshot.get_snapshot)}

    def prefetch_details(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        """Add the related rows and the annotations that the serializer reads."""
        return rows

    def reload_row(self, row: Model) -> Any:
        """Return the row as it is stored now, with its details."""
        return self.prefetch_details(self.model._default_manager.filter(pk=row.pk)).get()

    def respond_with_row(self, row: Model) -> Response:
        """Answer with the row as it is stored now."""
        return Response(self.get_serializer(self.reload_row(row)).data)


class CreateViewSet(mixins.CreateModelMixin, ReadViewSet):
    """This view set also takes new rows. A subclass saves them in `perform_create`."""

    def create(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        require_permission(self.actor, Verb.ADD, self.model)
        return super().create(request, *args, **kwargs)


class UpdateViewSet(mixins.UpdateModelMixin, ReadViewSet):
    """This view set also changes rows."""

    def save_row(self, row: Any, values: dict[str, Any]) -> None:
        """Save a new or a stored row with these validated values, and record the change."""
        confirms_names = values.pop("confirm_names", False)
        for field, value in values.items():
            setattr(row, field, value)
        with edits.saving(row, by=self.actor):
            edits.save(row, by=self.actor)
            if confirms_names:
                confirm_names(row, by=self.actor)

    def run_after_save(self, row: Any) -> None:
        """Do the slow work that follows a committed save, when the log's lock is released."""

    def perform_update(self, serializer: BaseSerializer[Any]) -> None:
        self._save_and_reload(serializer.instance, serializer)

    def _save_and_reload(self, row: Any, serializer: BaseSerializer[Any]) -> None:
        self.save_row(row, serializer.validated_data)
        self.run_after_save(row)
        serializer.instance = self.reload_row(row)


class EditViewSet(UpdateViewSet, mixins.DestroyModelMixin, CreateViewSet):
    """This view set adds, changes and deletes rows."""

    def perform_create(self, serializer: BaseSerializer[Any]) -> None:
        self._save_and_reload(self.model(), serializer)

    def perform_destroy(self, instance: Any) -> None:
        edits.delete(instance, by=self.actor)


class DryRunUpdateViewSet(UpdateViewSet):
    """With `?dry_run=true`, this view set answers a change with its effect, and does not make it."""

    @extend_schema(parameters=[DRY_RUN_PARAMETER])
    def partial_update(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        if not is_flag_set(request, DRY_RUN_PARAMETER):
            return super().partial_update(request, *args, **kwargs)
        row = self.get_object()
        return self._preview_save(row, self.get_serializer(row, data=request.data, partial=True))

    def _preview_save(self, row: Any, serializer: BaseSerializer[Any]) -> Response:
        serializer.is_valid(raise_exception=True)
        return self._respond_with_effect(partial(self.save_row, row, serializer.validated_data))

    def _respond_with_effect(self, change: Callable[[], None]) -> Response:
        return Response(preview_change(change, by=self.actor).to_json())


class DryRunEditViewSet(DryRunUpdateViewSet, EditViewSet):
    """This view set takes `?dry_run=true` for adding and deleting rows too."""

    @extend_schema(parameters=[DRY_RUN_PARAMETER])
    def create(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        if not is_flag_set(request, DRY_RUN_PARAMETER):
            return super().create(request, *args, **kwargs)
        require_permission(self.actor, Verb.ADD, self.model)
        return self._preview_save(self.model(), self.get_serializer(data=request.data))

    @extend_schema(parameters=[DRY_RUN_PARAMETER])
    def destroy(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        if not is_flag_set(request, DRY_RUN_PARAMETER):
            return super().destroy(request, *args, **kwargs)
        return self._respond_with_effect(partial(self.perform_destroy, self.get_object()))
