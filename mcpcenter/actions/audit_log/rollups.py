"""Taking new events into the figures, the sessions and the search index. It is worked out before the head is locked."""

import time
from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
from django.db import connection
from django.db.models import Model

from audit import bloom
from audit.log import log_transaction
from audit.models import Event, Head
from mcpcenter.actions.name_references import delete_stats_of_reused_names
from mcpcenter.models import Block, Call, Progress, Session, Tally
from mcpcenter.models.rollups import DAY_SECONDS, FIVE_MINUTES_SECONDS, HOUR_SECONDS, TALLY_SPANS
from mcpcenter.policy.call_stats import CallStats, build_call_stats
from mcpcenter.queries.audit_log import stored_calls
from mcpcenter.queries.audit_log.call_stats import decode_stats, get_period_start
from mcpcenter.queries.audit_log.search_index import BLOCK_EVENTS
from mcpcenter.queries.audit_log.stored_calls import StoredCall
from mcpcenter.queries.servers.reused_names import find_deleted_server_calls

SESSION_IDLE_SECONDS = 30 * 60
EVENTS_PER_BATCH = 1024
RECENT_SESSIONS = 8  # How many of a token's sessions a call that ends late is compared with.
TALLY_RETENTION_SECONDS = {
    FIVE_MINUTES_SECONDS: HOUR_SECONDS,
    HOUR_SECONDS: 2 * DAY_SECONDS,
    DAY_SECONDS: 400 * DAY_SECONDS,
}
Scope = tuple[str, str]


def roll_up_new_events() -> None:
    head = Head.objects.get().seq
    while (done := Progress.get_position("figures")) < head:
        _tally(done, min(done + EVENTS_PER_BATCH, head))
    while (done := Progress.get_position("search")) + BLOCK_EVENTS <= head:
        _index(done, done + BLOCK_EVENTS)


def delete_old_rollups() -> None:
    oldest = Event.find_oldest_seq() or 0
    outdated = [
        Tally.objects.filter(span=span, start__lt=time.time() - kept) for span, kept in TALLY_RETENTION_SECONDS.items()
    ]
    for rows in (
        *outdated,
        Block.objects.filter(last__lt=oldest),
        Session.objects.filter(id__lt=oldest, last__lt=oldest),
    ):
        while some := list(rows.values_list("pk", flat=True)[:200]):
            rows.filter(pk__in=some).delete()
            time.sleep(0.01)


def read_calls_between(after: int, last: int) -> list[StoredCall]:
    """Return the calls that end after one event and up to another, in the order of their ends."""
    return stored_calls.build_range_reader(Call.objects.all())(after + 1, last)


def _advance(name: str, done: int, last: int) -> bool:
    """False if another worker has got there first."""
    Progress.objects.get_or_create(name=name)
    return bool(Progress.objects.filter(name=name, seq=done).update(seq=last))


def _index(done: int, last: int) -> None:
    calls = read_calls_between(done, last)
    terms = {term for call in calls for term in call.record.iter_index_terms()}
    for text in {call.record.searchable_text for call in calls}:
        if len(terms) > bloom.MAX_FILTER_BYTES * 4:
            break
        terms |= stored_calls.split_ngrams(text)
    bits = (
        b"\xff" if len(terms) > bloom.MAX_FILTER_BYTES * 4 else bloom.build_filter(terms)
    )  # Too full to rule anything out.
    its_hash = Event.objects.filter(seq=last).values_list("hash", flat=True).first() or ""
    block = Block(last=last, first=done + 1, hash=its_hash, bits=bits)
    set_block_bounds(block, calls)
    with log_transaction():
        if _advance("search", done, last):
            block.save(force_insert=True)


def set_block_bounds(block: Block, calls: list[StoredCall]) -> None:
    """Note in a block when and where in the log the calls that end in it were made."""
    times = [call.started_at.timestamp() for call in calls] or [0]
    block.earliest = min(times)
    block.latest = max(times)
    block.first_place = min([block.first, *(stored_calls.rank_to_place(call.rank) for call in calls)])


def _scopes(call: StoredCall) -> set[Scope]:
    server = call.record.server or ""
    return {("", ""), (server, ""), (server, call.record.tool or "")}


class _Sessions:
    """Groups calls into sessions by when they were made, though they arrive in the order of their ends."""

    def __init__(self) -> None:
        self._recent: dict[str, list[Session]] = {}
        self._scopes: dict[Session, set[Scope]] = {}

    def add(self, call: StoredCall) -> set[Scope]:
        """Take a call into its session. Return the scopes that the session had not used before."""
        record = call.record
        if record.actor_id is None or (record.repeats and record.trace_id is None):  # Such a count names no session.
            return set()
        began = call.started_at.timestamp()
        # A call that was closed after a crash has no duration, and may have been closed days later.
        ended = began if record.duration_ms is None else record.at.timestamp()
        session = self._session_for(call, began, ended)
        session.began = min(session.began, began)
        session.ended = max(session.ended, ended)
        session.first_place = min(session.first_place, record.place)
        session.last_place = max(session.last_place, record.place)
        session.last = record.seq
        session.calls += not record.repeats
        session.tokens += record.result_tokens
        if session not in self._scopes:
            self._scopes[session] = msgspec.json.decode(session.scopes or "[]", type=set[Scope])
        new = _scopes(call) - self._scopes[session]
        self._scopes[session] |= new
        return new

    def rows(self) -> list[tuple[Any, ...]]:
        """Return the sessions that have changed, as rows of their table."""
        for session, scopes in self._scopes.items():
            session.scopes = msgspec.json.encode(scopes).decode()
        return [tuple(getattr(session, field.name) for field in Session._meta.fields) for session in self._scopes]

    def _session_for(self, call: StoredCall, began: float, ended: float) -> Session:
        record = call.record
        key = Session.build_key(record.actor_id, record.token_id, record.session)
        if key not in self._recent:
            stored = Session.objects.filter(key=key).order_by("-id")[:RECENT_SESSIONS]
            self._recent[key] = sorted(stored, key=_first_place)
        recent = self._recent[key]
        # Only the two sessions around the call's place can take it, so the places of two sessions never overlap.
        index = bisect(recent, record.place, key=_first_place)
        for session in recent[max(index - 1, 0) : index + 1]:
            if record.session is not None or max(began - session.ended, session.began - ended) <= SESSION_IDLE_SECONDS:
                return session
        session = Session(
            id=record.seq,
            key=key,
            actor=record.actor or "",
            actor_id=record.actor_id or 0,
            token_id=record.token_id,
            session=record.session,
            host=(record.host or "").replace("\0", ""),
            began=began,
            ended=ended,
            first_place=record.place,
            calls=0,
            tokens=0,
        )
        recent.insert(index, session)
        return session


def _first_place(session: Session) -> int:
    return session.first_place


def _tally(done: int, last: int) -> None:
    sessions, finest = _Sessions(), defaultdict[tuple[int, Scope], CallStats](CallStats)
    former = find_deleted_server_calls(done, last)  # These count only for the center as a whole.
    for stored in read_calls_between(done, last):
        call = stored.record
        at = call.at.timestamp()
        new = sessions.add(stored)
        one = build_call_stats(call.outcome, call.cause, call.duration_ms, call.result_tokens, call.repeats or 1)
        for scope in {("", "")} if call.seq in former else _scopes(stored):
            one.sessions = int(scope in new)
            finest[get_period_start(at, FIVE_MINUTES_SECONDS), scope].add(one)
    added = defaultdict[tuple[int, int, str, str], CallStats](CallStats)
    for (start, (server, tool)), figures in finest.items():
        for span in TALLY_SPANS[1:] if tool else TALLY_SPANS:
            added[span, get_period_start(start, span), server, tool].add(figures)
    places = {Tally.build_key(*place): place for place in added}
    for key, row in Tally.objects.in_bulk(places).items():
        added[places[key]].add(decode_stats(row.figures))
    tallies = [(key, *place, msgspec.json.encode(added[place]).decode()) for key, place in places.items()]
    visits = sessions.rows()
    with log_transaction():
        if _advance("figures", done, last):
            _upsert(Tally, tallies)
            delete_stats_of_reused_names(after=last)
            _upsert(Session, visits)


def rebuild_sessions() -> None:
    """Make the sessions anew from the events that the figures have taken in."""
    Session.objects.all().delete()
    end = Progress.get_position("figures")
    for done in range((Event.find_oldest_seq() or 1) - 1, end, EVENTS_PER_BATCH):
        sessions = _Sessions()
        for call in read_calls_between(done, min(done + EVENTS_PER_BATCH, end)):
            sessions.add(call)
        with log_transaction():
            _upsert(Session, sessions.rows())


def _upsert(model: type[Model], rows: Sequence[tuple[Any, ...]]) -> None:
    """As plain rows, since `bulk_create` would spend most of its time under the head's lock."""
    columns = [f'"{field.column}"' for field in model._meta.fields]
    updates = ", ".join(f"{column} = excluded.{column}" for column in columns[1:])
    with connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {model._meta.db_table} ({', '.join(columns)}) VALUES ({', '.join(['%s'] * len(columns))}) "
            f"ON CONFLICT (id) DO UPDATE SET {updates}",
            rows,
        )
