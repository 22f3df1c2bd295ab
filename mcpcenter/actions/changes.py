"""Recording a change, with what was before and after."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from audit.log import Entry, appending, recording
from mcpcenter.models import Recorded
from mcpcenter.queries.actor import Actor, Door
from mcpcenter.queries.stops import require_not_stopped

State = dict[str, Any]


def subject_of(row: Recorded) -> str:
    return f"{row.audit_name}:{row.pk}"


def about(row: Recorded) -> State:
    """The fields by which an event names its row."""
    return {"subject": subject_of(row), "title": str(row), "server": row.server_slug}


def record(kind: str, *, by: Actor, **fields: Any) -> None:
    with appending() as log:
        log.append(Entry(kind, by.event_fields() | fields))


def differing(before: State, after: State) -> list[str]:
    return [field for field in before | after if before.get(field) != after.get(field)]


def record_change(
    verb: str, row: Recorded, before: State | None, after: State | None, *, by: Actor, **more: Any
) -> None:
    """An edit keeps only the fields that differ."""
    if before is not None and after is not None:
        changed = differing(before, after)
        before, after = ({field: state[field] for field in changed} for state in (before, after))
    with appending() as log:
        if by.door in (Door.CONSOLE, Door.API) and row != by.user:  # An administrator may stop themselves.
            require_not_stopped(by)
        if "*" not in row.outside_policy and not row.outside_policy.issuperset(after or before or ()):
            log.changed_parts.add(row.policy_part)
        record(f"{row.audit_name}.{verb}", by=by, **about(row), before=before, after=after, **more)


def remove(rows: Iterable[Recorded], *, by: Actor, verb: str = "deleted") -> None:
    for row in rows:
        record_change(verb, row, row.recorded_state(), None, by=by)
        row.delete()


@contextmanager
def recorded_change(verb: str, row: Recorded, *, by: Actor, **more: Any) -> Iterator[None]:
    """For a named action. The row is read afresh under the head's lock, and saved when the block ends."""
    with recording():
        row.refresh_from_db()
        before = row.recorded_state()
        yield
        row.revision += 1
        row.save()
        record_change(verb, row, before, row.recorded_state(), by=by, **more)
