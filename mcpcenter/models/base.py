"""What all tables whose changes are recorded have in common."""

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
    revision = models.PositiveIntegerField(default=0, editable=False)

    # The model's name in event kinds and subjects, as in `server.created` and `server:7`. The log stores it, so it
    # must not change when the class is renamed.
    audit_name: ClassVar[str]
    unrecorded_fields: ClassVar[tuple[str, ...]] = ()
    always_saved_fields: ClassVar[tuple[str, ...]] = ()
    fixed: ClassVar[tuple[str, ...]] = ()
    credential_fields: ClassVar[
        tuple[str, ...]
    ] = ()  # Each is a credential as a whole, and is moved to the secret store.
    # Changing these fields leaves the snapshot as it is; "*" stands for all.
    non_policy_fields: ClassVar[frozenset[str]] = frozenset()

    # The part of the snapshot that holds it: that of the first of these rows that it has, or else everything.
    policy_part_owners: ClassVar[tuple[str, ...]] = ()

    class Meta:
        abstract = True

    @property
    def policy_part(self) -> str:
        for name in self.policy_part_owners:
            if key := self.pk if name == "self" else getattr(self, f"{name}_id"):
                table = type(self) if name == "self" else self._meta.get_field(name).related_model
                return f"{cast(AuditedModel, table).audit_name} {key}"
        return WHOLE_POLICY

    def get_recorded_state(self) -> dict[str, Any]:
        """What the log keeps of this row. Other rows stand by name, which outlives them."""
        state = {}
        for field in self._meta.fields:
            if field.name not in ("id", "revision", *self.unrecorded_fields):
                value = getattr(self, field.name)
                state[field.name] = str(value) if isinstance(value, models.Model) else value
        return state

    @property
    def server_slug(self) -> str | None:
        server = getattr(self, "server", None)
        return server.slug if server else None


def format_edit_conflict(row: AuditedModel) -> str:
    """Return what an editor is told when someone else has changed the row since they read it."""
    return _("Someone else changed %(name)s meanwhile. Look at it again before you save.") % {"name": row}


def is_storable(text: object) -> bool:
    """PostgreSQL holds neither NUL nor half a surrogate pair."""
    return isinstance(text, str) and not any(char == "\0" or "\ud800" <= char <= "\udfff" for char in text)


class TextsField(models.JSONField[Any, Any]):
    """A list of texts."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.update(default=list, blank=True)
        super().__init__(*args, **kwargs)

    def check_form(self, value: Any) -> None:
        if not isinstance(value, list) or not all(map(is_storable, value)):
            raise ValidationError(_("This must be a list of texts."))


class PairsField(models.JSONField[Any, Any]):
    """Names, each with a text."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.update(default=dict, blank=True)
        super().__init__(*args, **kwargs)

    def check_form(self, value: Any) -> None:
        if not isinstance(value, dict) or not all(map(is_storable, [*value, *value.values()])):
            raise ValidationError(_("This must be a set of names, each with a text."))


def validate_field_shapes(row: models.Model) -> None:
    """Django skips a field's validators for any empty value, so it would take `{}` for an empty list."""
    for field in row._meta.fields:
        if isinstance(text := getattr(row, field.attname), str) and not is_storable(text):
            raise ValidationError({field.name: _("This holds a character that cannot be stored, such as NUL.")})
        if isinstance(field, TextsField | PairsField):
            try:
                field.check_form(getattr(row, field.name))
            except ValidationError as error:
                raise ValidationError({field.name: error}) from None
