"""What all shapes share. They parse and present; the tables validate."""

from collections.abc import Mapping
from typing import Any

from django.db.models import Model
from django.utils.translation import gettext_lazy as _
from rest_framework import serializers
from rest_framework.fields import CharField, IntegerField
from rest_framework.relations import SlugRelatedField
from rest_framework.request import Request

from mcpcenter.api.authentication import actor_of
from mcpcenter.models.base import PairsField, TextsField
from mcpcenter.models.naming import NamesTools, load_directory
from mcpcenter.queries.access import visible


class Strict(serializers.Serializer[Any]):
    """A misspelt key is an error: ignoring `denny` would turn a deny into an allow."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping) and (unknown := [key for key in data if key not in self.fields]):
            raise serializers.ValidationError({key: [_("There is no such field.")] for key in unknown})
        return super().to_internal_value(data)


class Named(SlugRelatedField[Any]):
    """Another row by its name, among those that the caller may see."""

    def __init__(self, model: type[Model], slug_field: str, **options: Any) -> None:
        super().__init__(slug_field, queryset=model._default_manager.none(), **options)
        self._model = model

    def get_queryset(self) -> Any:
        return visible(actor_of(self.context["request"]), self._model)


class Row(Strict, serializers.ModelSerializer[Any]):
    revision = IntegerField(required=False, help_text="Send it back with an edit to be refused if the row has changed.")

    def build_standard_field(self, field_name: str, model_field: Any) -> Any:
        if isinstance(model_field, TextsField | PairsField):
            kind = serializers.ListField if isinstance(model_field, TextsField) else serializers.DictField
            return kind, {"child": CharField(allow_blank=True, trim_whitespace=False), "required": False}
        return super().build_standard_field(field_name, model_field)

    def get_validators(self) -> list[Any]:
        return []


class NamingRow(Row):
    """A row that names tools."""

    flags = serializers.SerializerMethodField(help_text="Its names that have no effect, and why.")

    def get_flags(self, row: NamesTools) -> list[str]:
        # They tell of tools that a member may not know of.
        return self._flags(row) if actor_of(self.context["request"]).sees_all else []

    def _flags(self, row: NamesTools) -> list[str]:
        if not row.named_fields:
            return []
        if "directory" not in self.context:
            self.context["directory"] = load_directory()  # type: ignore[index]
        return [flag.text for flag in row.flags(self.context["directory"])]


class ConfirmableRow(NamingRow):
    confirm_names = serializers.BooleanField(
        write_only=True, required=False, help_text="Let the names take effect that wait for an administrator."
    )


def parsed(shape: type[Strict], request: Request) -> dict[str, Any]:
    given = shape(data=request.data, context={"request": request})
    given.is_valid(raise_exception=True)
    return dict(given.validated_data)
