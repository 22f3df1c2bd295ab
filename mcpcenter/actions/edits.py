"""This module saves and deletes rows for every interface. `edit_hooks` holds what each table does besides."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db.models import CASCADE

from audit.log import log_transaction
from mcpcenter.actions.change_events import record_change
from mcpcenter.actions.edit_hooks import get_hooks
from mcpcenter.actions.row_locks import lock_row
from mcpcenter.actions.row_writes import write_row
from mcpcenter.models import AuditedModel
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission


@contextmanager
def saving(row: AuditedModel, *, by: Actor) -> Iterator[None]:
    """Do the slow work of saving a row, and then open the transaction in which to save it and what belongs to it."""
    with get_hooks(row).prepare_save(row, by), log_transaction():
        yield


def save(row: AuditedModel, *, by: Actor) -> None:
    """Add or change a row, and make the changes that follow from that, all in one transaction."""
    hooks = get_hooks(row)
    with saving(row, by=by):
        hooks.before_save(row, by)
        is_new = row._state.adding
        changed = write_row(row, by=by)
        if is_new:
            hooks.after_add(row, by)
        hooks.after_save(row, set(changed), by)


def delete(row: AuditedModel, *, by: Actor) -> None:
    """Delete a row and its dependents, and log each of them."""
    with log_transaction():
        row.refresh_from_db()
        require_permission(by, Verb.DELETE, row)
        get_hooks(row).before_delete(row, by)
        for deleted in [*list_dependents(row), row]:
            if get_hooks(deleted).needs_row_lock:
                lock_row(deleted)
            record_change("deleted", deleted, deleted.get_recorded_state(), None, by=by)
        row.delete()


def list_dependents(row: AuditedModel) -> list[AuditedModel]:
    """Return the rows that are deleted together with this one."""
    dependents: list[AuditedModel] = []
    for relation in row._meta.related_objects:
        model = relation.related_model
        if relation.on_delete is CASCADE and isinstance(model, type) and issubclass(model, AuditedModel):
            foreign_keys = [field.name for field in model._meta.fields if field.is_relation]
            dependents += model._default_manager.filter(**{relation.field.name: row}).select_related(*foreign_keys)
    return list(dict.fromkeys(dependents))
