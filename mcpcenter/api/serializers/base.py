"""This module holds the base serializers. They only parse and format, because the models do the validation."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from django.db.models import Model
from django.utils.translation import gettext_lazy as _
from rest_framework import serializers
from rest_framework.fields import BooleanField, CharField, IntegerField
from rest_framework.relations import SlugRelatedField
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request

from mcpcenter.api.authentication import get_actor
from mcpcenter.models.base import PairsField, TextsField
from mcpcenter.models.tool_directory import load_tool_directory
from mcpcenter.models.tool_name_checks import ToolNamingModel
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.visibility import select_visible


class StrictSerializer(serializers.Serializer[Any]):
    """This serializer refuses a key that it does not know, since ignoring `denny` would turn a deny into an allow.

    It also refuses a read-only field with a value other than the stored one. A row may be sent back as it was read.
    """

    # These tell the sender of a read-only field how to get what they want, by field and for all others.
    read_only_advice: Mapping[str, Any] = {}
    default_read_only_advice: Any = _("The center sets it. Leave it out.")
    # The read-only fields that can differ from one reading to the next while the row's revision stays the same.
    volatile_fields: Collection[str] = ()
    # The read-only fields that hold other rows, which a copy of this one would not have.
    nested_fields: Collection[str] = ()

    @property
    def actor(self) -> Actor:
        return get_actor(self.context["request"])

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping):
            self._refuse_unknown_fields(data)
            self._refuse_ignored_fields(data)
        return super().to_internal_value(data)

    def _refuse_unknown_fields(self, data: Mapping[str, Any]) -> None:
        if unknown := [key for key in data if key not in self.fields]:
            raise serializers.ValidationError({key: [_("There is no such field.")] for key in unknown})

    def _refuse_ignored_fields(self, data: Mapping[str, Any]) -> None:
        text = _("This differs from what is stored, and cannot be changed here. %(advice)s")
        errors = {
            name: [text % {"advice": self.read_only_advice.get(name, self.default_read_only_advice)}]
            for name in self._find_ignored_fields(data)
        }
        if errors:
            raise serializers.ValidationError(errors)

    def _find_ignored_fields(self, data: Mapping[str, Any]) -> list[str]:
        """Return the read-only fields whose sender expects a value that they would not get."""
        sent = [name for name in data if self.fields[name].read_only]
        if not sent:
            return []
        readable = {name for name, field in self.fields.items() if not field.write_only}
        # A program may leave out a few fields of a row that it sends back, such as the id.
        is_sent_back = len(readable.intersection(data)) * 2 > len(readable)
        if self.instance is None:
            return [name for name in sent if data[name] and (name in self.nested_fields or not is_sent_back)]
        stored = json.loads(JSONRenderer().render(self.to_representation(self.instance)))
        revision = data.get("revision")
        if isinstance(revision, int) and revision != stored.get("revision"):  # The answer is 409.
            return []
        compared = [name for name in sent if not (is_sent_back and name in self.volatile_fields)]
        return [
            name
            for name in compared
            if self._drop_volatile_fields(name, data[name]) != self._drop_volatile_fields(name, stored.get(name))
        ]

    def _drop_volatile_fields(self, name: str, value: Any) -> Any:
        """Return a field's value without the volatile fields of the rows in it."""
        child = getattr(self.fields[name], "child", None)
        holds_rows = isinstance(value, list) and all(isinstance(row, dict) for row in value)
        if not (isinstance(child, StrictSerializer) and holds_rows):
            return value
        return [{key: row[key] for key in row if key not in child.volatile_fields} for row in value]


class NamedRowField(SlugRelatedField[Any]):
    """This field refers to another row by its name, among those that the caller may see."""

    def __init__(self, model: type[Model], slug_field: str, **options: Any) -> None:
        super().__init__(slug_field, queryset=model._default_manager.none(), **options)
        self._model = model

    def get_queryset(self) -> Any:
        return select_visible(get_actor(self.context["request"]), self._model)


class RowSerializer(StrictSerializer, serializers.ModelSerializer[Any]):
    """This is the base for the rows that can be edited. Each carries the revision that guards against lost updates."""

    revision = IntegerField(required=False, help_text="Send it back with an edit to be refused if the row has changed.")

    def build_standard_field(self, field_name: str, model_field: Any) -> Any:
        if isinstance(model_field, TextsField | PairsField):
            field_class = serializers.ListField if isinstance(model_field, TextsField) else serializers.DictField
            return field_class, {"child": CharField(allow_blank=True, trim_whitespace=False), "required": False}
        return super().build_standard_field(field_name, model_field)

    def get_validators(self) -> list[Any]:
        return []  # The model's constraints are checked when the row is written.


class ToolNamesSerializer(RowSerializer):
    """This is the base for the rows that name tools. It reports the names that have no effect."""

    volatile_fields: Collection[str] = ("flags",)

    flags = serializers.SerializerMethodField(help_text="Its names that have no effect, and why.")

    def get_flags(self, row: ToolNamingModel) -> list[str]:
        # They tell of tools that a member may not know of.
        return self.list_flag_texts(row) if self.actor.sees_all else []

    def list_flag_texts(self, row: ToolNamingModel) -> list[str]:
        """Return what is wrong with each of the row's names that has no effect, whoever is asking."""
        if not row.filled_name_fields:
            return []
        if "directory" not in self.context:  # All rows of a list share one.
            self.context["directory"] = load_tool_directory()  # type: ignore[index]
        return [flag.text for flag in row.list_flags(self.context["directory"])]


class ConfirmNamesMixin(StrictSerializer):
    """This mixin adds the field with which an administrator confirms a row's tool names."""

    confirm_names = BooleanField(
        write_only=True, required=False, help_text="Let the names take effect that wait for an administrator."
    )


def parse_body(serializer_class: type[StrictSerializer], request: Request) -> dict[str, Any]:
    """Return the request's validated body, or raise the error that is answered with 400."""
    serializer = serializer_class(data=request.data, context={"request": request})
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)
