"""This module writes changes to the audit log, with each row's state before and after."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from audit.log import Entry, join_log_transaction, log_transaction
from mcpcenter.models import AuditedModel
from mcpcenter.queries.auth.actor import Actor, Interface
from mcpcenter.queries.auth.stopped_members import require_not_stopped

RowState = dict[str, Any]


def format_subject(row: AuditedModel) -> str:
    """Return the key by which a row's events are found, such as `server:3`."""
    return f"{row.audit_name}:{row.pk}"


def build_subject_fields(row: AuditedModel) -> RowState:
    """Return the fields by which an event names its row."""
    return {"subject": format_subject(row), "title": str(row), "server": row.server_slug}


def record_event(kind: str, *, by: Actor, **fields: Any) -> None:
    """Append an event, in the open log transaction if there is one."""
    entry = Entry(kind, by.build_event_fields() | fields)
    with join_log_transaction() as log:
        log.append(entry)


def list_changed_fields(before: RowState, after: RowState) -> list[str]:
    return [field for field in before | after if before.get(field) != after.get(field)]


def record_change(
    verb: str, row: AuditedModel, before: RowState | None, after: RowState | None, *, by: Actor, **extra_fields: Any
) -> None:
    """Log that a row was added, edited or deleted, and raise the policy's version if that affects the policy.

    The event of an edit holds only the fields that differ.
    """
    if before is not None and after is not None:
        changed = list_changed_fields(before, after)
        before = {field: before[field] for field in changed}
        after = {field: after[field] for field in changed}
    with join_log_transaction() as log:
        is_web_request = by.interface in (Interface.CONSOLE, Interface.API)
        if is_web_request and row != by.user:  # An administrator may stop themselves.
            require_not_stopped(by)
        if _affects_policy(row, after or before or ()):
            log.changed_parts.add(row.policy_part)
        kind = f"{row.audit_name}.{verb}"
        record_event(kind, by=by, **build_subject_fields(row), before=before, after=after, **extra_fields)


def _affects_policy(row: AuditedModel, fields: Iterable[str]) -> bool:
    return "*" not in row.non_policy_fields and not row.non_policy_fields.issuperset(fields)


def delete_rows(rows: Iterable[AuditedModel], *, by: Actor, verb: str = "deleted") -> None:
    """Delete and log each row without checking permissions. The caller holds a log transaction."""
    for row in rows:
        record_change(verb, row, row.get_recorded_state(), None, by=by)
        row.delete()


@contextmanager
def recorded_change(verb: str, row: AuditedModel, *, by: Actor, **extra_fields: Any) -> Iterator[None]:
    """Read the row again under the log's lock, let the block change it, then save it and log the change as `verb`."""
    with log_transaction():
        row.refresh_from_db()
        before = row.get_recorded_state()
        yield
        row.revision += 1
        row.save()
        record_change(verb, row, before, row.get_recorded_state(), by=by, **extra_fields)
