"""Recording a change, with what was before and after."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from audit.log import Entry, join_log_transaction, log_transaction
from mcpcenter.models import AuditedModel
from mcpcenter.queries.auth.actor import Actor, Interface
from mcpcenter.queries.auth.stopped_members import require_not_stopped

RowState = dict[str, Any]


def format_subject(row: AuditedModel) -> str:
    return f"{row.audit_name}:{row.pk}"


def build_subject_fields(row: AuditedModel) -> RowState:
    """The fields by which an event names its row."""
    return {"subject": format_subject(row), "title": str(row), "server": row.server_slug}


def record_event(kind: str, *, by: Actor, **fields: Any) -> None:
    with join_log_transaction() as log:
        log.append(Entry(kind, by.build_event_fields() | fields))


def list_changed_fields(before: RowState, after: RowState) -> list[str]:
    return [field for field in before | after if before.get(field) != after.get(field)]


def record_change(
    verb: str, row: AuditedModel, before: RowState | None, after: RowState | None, *, by: Actor, **more: Any
) -> None:
    """An edit keeps only the fields that differ."""
    if before is not None and after is not None:
        changed = list_changed_fields(before, after)
        before, after = ({field: state[field] for field in changed} for state in (before, after))
    with join_log_transaction() as log:
        if (
            by.interface in (Interface.CONSOLE, Interface.API) and row != by.user
        ):  # An administrator may stop themselves.
            require_not_stopped(by)
        if "*" not in row.non_policy_fields and not row.non_policy_fields.issuperset(after or before or ()):
            log.changed_parts.add(row.policy_part)
        record_event(f"{row.audit_name}.{verb}", by=by, **build_subject_fields(row), before=before, after=after, **more)


def delete_rows(rows: Iterable[AuditedModel], *, by: Actor, verb: str = "deleted") -> None:
    for row in rows:
        record_change(verb, row, row.get_recorded_state(), None, by=by)
        row.delete()


@contextmanager
def recorded_change(verb: str, row: AuditedModel, *, by: Actor, **more: Any) -> Iterator[None]:
    """For a named action. The row is read afresh under the head's lock, and saved when the block ends."""
    with log_transaction():
        row.refresh_from_db()
        before = row.get_recorded_state()
        yield
        row.revision += 1
        row.save()
        record_change(verb, row, before, row.get_recorded_state(), by=by, **more)
