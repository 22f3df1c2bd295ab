"""This module writes rows: it checks the actor's permission, validates, saves what differs, and logs the change."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from typing import TypeVar

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import IntegrityError
from django.utils.translation import gettext as _

from audit.log import log_transaction
from mcpcenter.actions.change_events import list_changed_fields, record_change
from mcpcenter.models import AuditedModel
from mcpcenter.models.base import format_edit_conflict, validate_field_shapes
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, can_set_field, require_permission

R = TypeVar("R", bound=AuditedModel)
ErrorContext = Callable[[], AbstractContextManager[None]]


class Conflict(ValidationError):
    """The row has changed since the editor read it."""


def write_row(row: AuditedModel, *, by: Actor) -> list[str]:
    """Add or change one row without running its edit hooks. Return the names of the fields that changed."""
    try:
        return _write_row(row, by)
    except IntegrityError:
        # This names the broken constraint. Checking beforehand would take most of the time of every write.
        row.validate_unique()
        row.validate_constraints()
        raise


def _write_row(row: AuditedModel, by: Actor) -> list[str]:
    with log_transaction() as log:
        stored = None if row._state.adding else load_same_revision(row)
        require_permission(by, Verb.CHANGE if stored else Verb.ADD, stored or row)
        _validate(row)
        before = stored.get_recorded_state() if stored else None
        after = row.get_recorded_state()
        changed = list_changed_fields(before or {}, after)
        if stored is None:
            row.save()
        elif changed:
            _require_editable(stored, changed, by)
            if stored.policy_part != row.policy_part:  # It has moved, as a grant to another role.
                log.changed_parts.add(stored.policy_part)
            row.revision += 1
            # Only these, so that an edit never undoes what happened beside it, such as a new password.
            row.save(update_fields=[*changed, *row.always_saved_fields, "revision"])
        if changed:
            record_change("changed" if stored else "added", row, before, after, by=by)
        return changed


def add_rows(rows: Sequence[tuple[AuditedModel, ErrorContext]], *, by: Actor) -> None:
    """Add rows to one table with one statement. An error about a row is raised inside the context that comes with it.

    Foreign keys are not validated, so the caller must know under the log's lock that their targets exist.
    """
    if not rows:
        return
    model = type(rows[0][0])
    foreign_keys = [field.name for field in model._meta.fields if field.is_relation]
    for row, error_context in rows:
        with error_context():
            require_permission(by, Verb.ADD, row)
            _validate(row, exclude=foreign_keys)
    try:
        with log_transaction():
            for row in model._default_manager.bulk_create(row for row, _context in rows):
                record_change("added", row, None, row.get_recorded_state(), by=by)
    except IntegrityError:  # Add them one by one, to find which row breaks a constraint.
        for row, error_context in rows:
            with error_context():
                write_row(row, by=by)


def load_same_revision(row: R) -> R:
    """Return the stored version of a row. Raise Conflict if it was changed or deleted since `row` was read."""
    stored = type(row)._default_manager.filter(pk=row.pk).first()
    if stored is None or stored.revision != row.revision:
        raise Conflict(format_edit_conflict(row))
    return stored


def _validate(row: AuditedModel, exclude: Collection[str] = ()) -> None:
    validate_field_shapes(row)
    row.full_clean(exclude, validate_unique=False, validate_constraints=False)


def _require_editable(stored: AuditedModel, changed: list[str], by: Actor) -> None:
    for field in changed:
        if field in stored.immutable_fields:
            raise ValidationError({field: _("This cannot be changed.")})
        if not can_set_field(by, stored, field):
            raise PermissionDenied(_('Only an administrator may set "%(field)s".') % {"field": field})
