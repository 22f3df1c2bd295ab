"""Writing one row: authorise, compare with what is stored, validate, write and record."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import IntegrityError
from django.utils.translation import gettext as _

from audit.log import log_transaction
from mcpcenter.actions.changes import list_changed_fields, record_change
from mcpcenter.models import AuditedModel
from mcpcenter.models.base import validate_field_shapes
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, can_set_field, require_permission


class Conflict(ValidationError):
    """The row has changed since the editor read it."""


def write_row(row: AuditedModel, *, by: Actor) -> list[str]:
    """Returns the names of the fields that changed."""
    try:
        return _write(row, by)
    except IntegrityError:  # The database has found it. Asking beforehand would cost most of every write.
        row.validate_unique()
        row.validate_constraints()
        raise


def _write(row: AuditedModel, by: Actor) -> list[str]:
    with log_transaction() as log:
        stored = None if row._state.adding else _stored(row)
        require_permission(by, Verb.CHANGE if stored else Verb.ADD, stored or row)
        _validate(row)
        before, after = (stored.get_recorded_state() if stored else None), row.get_recorded_state()
        changed = list_changed_fields(before or {}, after)
        if stored is None:
            row.save()
        elif changed:
            _check_editable(stored, changed, by)
            if stored.policy_part != row.policy_part:  # It has moved, as a grant to another role.
                log.changed_parts.add(stored.policy_part)
            row.revision += 1
            # Only these, so that an edit never undoes what happened beside it, such as a new password.
            row.save(update_fields=[*changed, *row.always_saved_fields, "revision"])
        if changed:
            record_change("changed" if stored else "added", row, before, after, by=by)
        return changed


def add_rows(rows: Sequence[tuple[AuditedModel, Callable[[], AbstractContextManager[None]]]], *, by: Actor) -> None:
    """New rows of one table, each validated in its context. They refer to rows read in this recording."""
    for row, context in rows:
        with context():
            require_permission(by, Verb.ADD, row)
            _validate(row, [field.name for field in row._meta.fields if field.is_relation])
    if not rows:
        return
    try:
        with log_transaction():
            for row in type(rows[0][0])._default_manager.bulk_create(row for row, _context in rows):
                record_change("added", row, None, row.get_recorded_state(), by=by)
    except IntegrityError:  # One by one, to find which it is.
        for row, context in rows:
            with context():
                write_row(row, by=by)


def _validate(row: AuditedModel, exclude: Collection[str] = ()) -> None:
    validate_field_shapes(row)
    row.full_clean(exclude, validate_unique=False, validate_constraints=False)


def _stored(row: AuditedModel) -> AuditedModel:
    stored = type(row)._default_manager.filter(pk=row.pk).first()
    if stored is None or stored.revision != row.revision:
        raise Conflict(_("Someone else changed %(name)s meanwhile. Look at it again before you save.") % {"name": row})
    return stored


def _check_editable(stored: AuditedModel, changed: list[str], by: Actor) -> None:
    for field in changed:
        if field in stored.fixed:
            raise ValidationError({field: _("This cannot be changed.")})
        if not can_set_field(by, stored, field):
            raise PermissionDenied(_('Only an administrator may set "%(field)s".') % {"field": field})
