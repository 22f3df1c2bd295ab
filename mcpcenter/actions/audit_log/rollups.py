"""This module folds new events of the audit log into the statistics, the sessions and the search index.

It records nothing, so it does not take the log's lock. Each batch is worked out first, and then stored in a short
transaction that also moves a `Progress` row. That row settles a race between two workers.
"""

import time
from collections.abc import Sequence
from typing import Any

from django.db import connection, transaction
from django.db.models import Model, QuerySet

from audit.database import quote_columns
from audit.models import Event, Head
from mcpcenter.actions.audit_log.call_statistics import TallyBuilder
from mcpcenter.actions.audit_log.search_index import build_block
from mcpcenter.actions.audit_log.session_grouping import CENTER_SCOPE, SessionGrouper, list_scopes
from mcpcenter.actions.name_references import delete_stats_of_reused_names
from mcpcenter.models import Block, Call, Progress, Session, Tally
from mcpcenter.models.rollups import DAY_SECONDS, FIVE_MINUTES_SECONDS, HOUR_SECONDS
from mcpcenter.queries.audit_log import stored_calls
from mcpcenter.queries.audit_log.search_index import BLOCK_EVENTS
from mcpcenter.queries.audit_log.stored_calls import StoredCall
from mcpcenter.queries.servers.reused_names import find_deleted_server_calls

EVENTS_PER_BATCH = 1024
ROWS_PER_DELETE = 200
DELETE_PAUSE_SECONDS = 0.01  # Back-to-back deletes would starve SQLite's other writers.
TALLY_RETENTION_SECONDS = {
    FIVE_MINUTES_SECONDS: HOUR_SECONDS,
    HOUR_SECONDS: 2 * DAY_SECONDS,
    DAY_SECONDS: 400 * DAY_SECONDS,
}


def roll_up_new_events() -> None:
    """Bring the statistics, the sessions and the search index up to the log's current head."""
    head = Head.objects.get().seq
    unindexed = _UnindexedCalls(after=Progress.get_position("figures"))
    while (done := Progress.get_position("figures")) < head:
        last = min(done + EVENTS_PER_BATCH, head)
        calls = read_calls_between(done, last)
        _update_statistics(done, last, calls)
        unindexed.extend(done, last, calls)
        _extend_index(last, unindexed)
    _extend_index(head, unindexed)


def delete_old_rollups() -> None:
    """Delete the statistics that are past their retention, and the blocks and sessions of archived events."""
    for span, retention in TALLY_RETENTION_SECONDS.items():
        _delete_gradually(Tally.objects.filter(span=span, start__lt=time.time() - retention))
    oldest = Event.find_oldest_seq() or 0
    _delete_gradually(Block.objects.filter(last__lt=oldest))
    _delete_gradually(Session.objects.filter(id__lt=oldest, last__lt=oldest))


def rebuild_sessions() -> None:
    """Make the sessions anew from the events that the statistics already cover."""
    Session.objects.all().delete()
    end = Progress.get_position("figures")
    for done in range((Event.find_oldest_seq() or 1) - 1, end, EVENTS_PER_BATCH):
        sessions = SessionGrouper()
        for call in read_calls_between(done, min(done + EVENTS_PER_BATCH, end)):
            sessions.add(call)
        with transaction.atomic():
            upsert_rows(Session, sessions.build_rows())


def read_calls_between(after: int, last: int) -> list[StoredCall]:
    """Return the calls that end after one event and up to another, in the order of their ends."""
    return stored_calls.build_range_reader(Call.objects.all())(after + 1, last)


class _UnindexedCalls:
    """This keeps the calls that were decoded for the statistics, so that the index need not decode them again."""

    def __init__(self, after: int) -> None:
        self._after = after
        self._last = after
        self._calls: list[StoredCall] = []

    def extend(self, after: int, last: int, calls: list[StoredCall]) -> None:
        if after != self._last:  # Another worker has done the events in between.
            self._after = after
            self._calls = []
        self._last = last
        self._calls += calls

    def take(self, after: int, last: int) -> list[StoredCall]:
        """Return the calls that end in a range, reading those that are not kept, and forget all up to its end."""
        if last <= self._after or last > self._last:
            return read_calls_between(after, last)
        earlier = read_calls_between(after, self._after) if after < self._after else []
        kept = [call for call in self._calls if after < call.record.seq <= last]
        self._calls = [call for call in self._calls if call.record.seq > last]
        self._after = last
        return earlier + kept


def _update_statistics(done: int, last: int, calls: list[StoredCall]) -> None:
    """Add the calls that end after event `done` and up to `last` to the tallies and the sessions."""
    sessions = SessionGrouper()
    tallies = TallyBuilder()
    to_deleted_servers = find_deleted_server_calls(done, last)
    for call in calls:
        new_scopes = sessions.add(call)
        scopes = {CENTER_SCOPE} if call.record.seq in to_deleted_servers else list_scopes(call.record)
        tallies.add(call.record, scopes, new_scopes)
    tally_rows = tallies.build_rows()
    session_rows = sessions.build_rows()
    with transaction.atomic():
        if _advance_progress("figures", done, last):
            upsert_rows(Tally, tally_rows)
            delete_stats_of_reused_names(after=last)
            upsert_rows(Session, session_rows)


def _extend_index(up_to: int, unindexed: _UnindexedCalls) -> None:
    """Add a block to the search index for each complete range of events up to `up_to`."""
    while True:
        done = Progress.get_position("search")
        last = done + BLOCK_EVENTS
        if last > up_to:
            return
        block = build_block(done + 1, last, unindexed.take(done, last))
        with transaction.atomic():
            if _advance_progress("search", done, last):
                block.save(force_insert=True)


def _advance_progress(name: str, done: int, last: int) -> bool:
    """Move a `Progress` row from `done` to `last`, which locks it. Return False if another worker has moved it."""
    Progress.objects.get_or_create(name=name)
    return bool(Progress.objects.filter(name=name, seq=done).update(seq=last))


def _delete_gradually(rows: QuerySet[Any]) -> None:
    while keys := list(rows.values_list("pk", flat=True)[:ROWS_PER_DELETE]):
        rows.filter(pk__in=keys).delete()
        time.sleep(DELETE_PAUSE_SECONDS)


def upsert_rows(model: type[Model], rows: Sequence[tuple[Any, ...]]) -> None:
    """Insert or replace plain rows. `bulk_create` would hold SQLite's write lock several times as long."""
    columns = [str(field.column) for field in model._meta.fields]
    placeholders = ", ".join(["%s"] * len(columns))
    updates = ", ".join(f'"{column}" = excluded."{column}"' for column in columns[1:])
    with connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {model._meta.db_table} ({quote_columns(columns)}) VALUES ({placeholders}) "
            f"ON CONFLICT (id) DO UPDATE SET {updates}",
            rows,
        )
