"""This module defines the base class of tables whose changes are recorded, and the JSON fields that they share."""

from typing import Any, ClassVar, cast

from django.core.exceptions import ValidationError
from django.db import models
from django.utils.translation import gettext_lazy as _

from mcpcenter.policy.types import Grade

WHOLE_POLICY = "everything"
GRADES = [
    (Grade.LOW.value, _("low")),
    (Grade.MEDIUM.value, _("medium")),
    (Grade.HIGH.value, _("high")),
    (Grade.CRITICAL.value, _("critical")),
]


class AuditedModel(models.Model):
    """This is the base of every table whose changes are written to the audit log."""

    # It grows with each change, so that an edit of an outdated copy can be refused.
    revision = models.PositiveIntegerField(default=0, editable=False)

    # The model's name in event kinds and subjects, as in `server.created` and `server:7`. The log stores it, so it
    # must not change when the class is renamed.
    audit_name: ClassVar[str]
    unrecorded_fields: ClassVar[tuple[str, ...]] = ()  # These are left out of events.
    always_saved_fields: ClassVar[tuple[str, ...]] = ()  # These are saved along with any recorded change.
    immutable_fields: ClassVar[tuple[str, ...]] = ()  # These cannot be changed once the row exists.
    # Each of these is a credential as a whole, and is moved to the secret store.
    credential_fields: ClassVar[tuple[str, ...]] = ()
    # Changing these fields leaves the snapshot as it is; "*" stands for all.
    non_policy_fields: ClassVar[frozenset[str]] = frozenset()

    # The relations, or "self", with which the snapshot reloads this row. The first one that is set counts.
    policy_part_owners: ClassVar[tuple[str, ...]] = ()

    class Meta:
        abstract = True

    @property
    def policy_part(self) -> str:
        """Return the part of the snapshot to reload when this row changes, such as "server 7"."""
        for name in self.policy_part_owners:
            key = self.pk if name == "self" else getattr(self, f"{name}_id")
            if key:
                table = type(self) if name == "self" else self._meta.get_field(name).related_model
                return f"{cast(AuditedModel, table).audit_name} {key}"
        return WHOLE_POLICY

    def get_recorded_state(self) -> dict[str, Any]:
        """Return what the log keeps of this row. Related rows appear by name, so that the event outlives them."""
        state = {}
        for field in self._meta.fields:
            if field.name not in ("id", "revision", *self.unrecorded_fields):
                value = getattr(self, field.name)
                state[field.name] = str(value) if isinstance(value, models.Model) else value
        return state

    @property
    def server_slug(self) -> str | None:
        """Return the name of the server that events about this row belong to, if any."""
        server = getattr(self, "server", None)
        return server.slug if server else None


def format_edit_conflict(row: AuditedModel) -> str:
    """Return what an editor is told when someone else has changed the row since they read it."""
    return _("Someone else changed %(name)s meanwhile. Look at it again before you save.") % {"name": row}


def is_storable(text: object) -> bool:
    """Return whether this is a string that PostgreSQL can store, which rules out NUL and lone surrogates."""
    return isinstance(text, str) and not any(char == "\0" or "\ud800" <= char <= "\udfff" for char in text)


class TextsField(models.JSONField[Any, Any]):
    """This field holds a list of strings."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.update(default=list, blank=True)
        super().__init__(*args, **kwargs)

    def validate_shape(self, value: Any) -> None:
        if not isinstance(value, list) or not all(map(is_storable, value)):
            raise ValidationError(_("This must be a list of texts."))


class PairsField(models.JSONField[Any, Any]):
    """This field holds a mapping of strings to strings."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.update(default=dict, blank=True)
        super().__init__(*args, **kwargs)

    def validate_shape(self, value: Any) -> None:
        if not isinstance(value, dict) or not all(map(is_storable, [*value, *value.values()])):
            raise ValidationError(_("This must be a set of names, each with a text."))


def validate_field_shapes(row: models.Model) -> None:
    """Raise ValidationError if a text cannot be stored, or a list or mapping field holds something else.

    Validators cannot do this: Django skips them for any empty value, so it would take `{}` for an empty list.
    """
    for field in row._meta.fields:
        value = getattr(row, field.attname)
        if isinstance(value, str) and not is_storable(value):
            raise ValidationError({field.name: _("This holds a character that cannot be stored, such as NUL.")})
        if isinstance(field, TextsField | PairsField):
            try:
                field.validate_shape(value)
            except ValidationError as error:
                raise ValidationError({field.name: error}) from None
