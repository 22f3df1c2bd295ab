"""Taking new events into the figures, the sessions and the search index. It is worked out before the head is locked."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from django.db import connection
from django.db.models import Model

from audit import bloom
from audit.log import recording
from audit.models import Event, Head
from mcpcenter.models import Block, Call, Progress, Session, Tally
from mcpcenter.models.insight import DAY, HOUR, MINUTES_5, SPANS
from mcpcenter.policy.figures import Figures, of_call
from mcpcenter.queries import recorded
from mcpcenter.queries.figures import decode, start_of
from mcpcenter.queries.recorded import Recorded
from mcpcenter.queries.search import BLOCK_EVENTS

IDLE_SECONDS = 30 * 60
EVENTS_AT_ONCE = 1024
KEPT_SECONDS = {MINUTES_5: HOUR, HOUR: 2 * DAY, DAY: 400 * DAY}
Scope = tuple[str, str]


def catch_up() -> None:
    head = Head.objects.get().seq
    while (done := Progress.of("figures")) < head:
        _tally(done, min(done + EVENTS_AT_ONCE, head))
    while (done := Progress.of("search")) + BLOCK_EVENTS <= head:
        _index(done, done + BLOCK_EVENTS)


def forget_old() -> None:
    oldest = Event.oldest_seq() or 0
    outdated = [Tally.objects.filter(span=span, start__lt=time.time() - kept) for span, kept in KEPT_SECONDS.items()]
    for rows in (
        *outdated,
        Block.objects.filter(last__lt=oldest),
        Session.objects.filter(id__lt=oldest, last__lt=oldest),
    ):
        while some := list(rows.values_list("pk", flat=True)[:200]):
            rows.filter(pk__in=some).delete()
            time.sleep(0.01)


def _calls(after: int, last: int) -> Iterator[Recorded]:
    for text in reversed(recorded.reader(Call.objects.all())(after + 1, last)):
        with suppress(ValueError):  # Verification reports an edited event. It must not stop all figures.
            yield recorded.decode(text)


def _advance(name: str, done: int, last: int) -> bool:
    """False if another worker has got there first."""
    Progress.objects.get_or_create(name=name)
    return bool(Progress.objects.filter(name=name, seq=done).update(seq=last))


def _index(done: int, last: int) -> None:
    calls = list(_calls(done, last))
    terms = {term for call in calls for term in call.terms()}
    for text in {call.text for call in calls}:
        if len(terms) > bloom.LARGEST * 4:
            break
        terms |= recorded.grams(text)
    bits = b"\xff" if len(terms) > bloom.LARGEST * 4 else bloom.made_of(terms)  # Too full to rule anything out.
    times = [call.at.timestamp() for call in calls] or [0]
    its_hash = Event.objects.filter(seq=last).values_list("hash", flat=True).first() or ""
    with recording():
        if _advance("search", done, last):
            Block(last, done + 1, min(times), max(times), its_hash, bits).save(force_insert=True)


class _Sessions:
    def __init__(self) -> None:
        self._open: dict[str, Session | None] = {}
        self.scopes: dict[Session, set[Scope]] = {}

    def first_uses(self, call: Recorded, at: float, scopes: set[Scope]) -> set[Scope]:
        if call.actor_id is None or call.repeats > 1:
            return set()
        if (key := Session.key_of(call.actor_id, call.token_id, call.session)) not in self._open:
            self._open[key] = Session.objects.filter(key=key).order_by("-id").first()
        session = self._open[key]
        if session is None or (call.session is None and at - session.ended > IDLE_SECONDS):
            who = {"actor": call.actor or "", "actor_id": call.actor_id, "token_id": call.token_id}
            host = (call.host or "").replace("\0", "")
            session = Session(id=call.seq, key=key, session=call.session, host=host, began=at, calls=0, tokens=0, **who)
            self._open[key] = session
        session.ended, session.last = at, call.seq
        session.calls, session.tokens = session.calls + 1, session.tokens + call.result_tokens
        if session not in self.scopes:
            self.scopes[session] = msgspec.json.decode(session.scopes or "[]", type=set[Scope])
        new = scopes - self.scopes[session]
        self.scopes[session] |= new
        return new


def _tally(done: int, last: int) -> None:
    sessions, finest = _Sessions(), defaultdict[tuple[int, Scope], Figures](Figures)
    for call in _calls(done, last):
        at, server = call.at.timestamp(), call.server or ""
        scopes = {("", ""), (server, ""), (server, call.tool or "")}
        new = sessions.first_uses(call, at, scopes)
        one = of_call(call.outcome, call.cause, call.duration_ms, call.result_tokens, call.repeats)
        for scope in scopes:
            one.sessions = int(scope in new)
            finest[start_of(at, MINUTES_5), scope].add(one)
    added = defaultdict[tuple[int, int, str, str], Figures](Figures)
    for (start, (server, tool)), figures in finest.items():
        for span in SPANS[1:] if tool else SPANS:
            added[span, start_of(start, span), server, tool].add(figures)
    places = {Tally.key(*place): place for place in added}
    for key, row in Tally.objects.in_bulk(places).items():
        added[places[key]].add(decode(row.figures))
    tallies = [(key, *place, msgspec.json.encode(added[place]).decode()) for key, place in places.items()]
    for session, scopes in sessions.scopes.items():
        session.scopes = msgspec.json.encode(scopes).decode()
    visits = [tuple(getattr(session, field.name) for field in Session._meta.fields) for session in sessions.scopes]
    with recording():
        if _advance("figures", done, last):
            _upsert(Tally, tallies)
            _upsert(Session, visits)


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
