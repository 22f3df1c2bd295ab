"""This module groups the calls in the audit log into the sessions that the console shows."""

from bisect import bisect
from operator import attrgetter
from typing import Any

import msgspec

from mcpcenter.models import Session
from mcpcenter.queries.audit_log.stored_calls import CallRecord, StoredCall

SESSION_IDLE_SECONDS = 30 * 60
MAX_RECENT_SESSIONS = 8  # A call that ends late is compared with this many of its token's sessions.

Scope = tuple[str, str]  # Statistics are kept for each server and tool. An empty name stands for all of them.
CENTER_SCOPE: Scope = ("", "")
_get_first_place = attrgetter("first_place")


def list_scopes(call: CallRecord) -> set[Scope]:
    """Return the scopes in which a call counts: the center, its server and its tool."""
    server = call.server or ""
    return {CENTER_SCOPE, (server, ""), (server, call.tool or "")}


class SessionGrouper:
    """A grouper assigns calls to sessions by when they were made, though they arrive in the order of their ends."""

    def __init__(self) -> None:
        self._recent: dict[str, list[Session]] = {}
        self._scopes: dict[Session, set[Scope]] = {}

    def add(self, call: StoredCall) -> set[Scope]:
        """Add a call to its session. Return the scopes that the session had not used before."""
        record = call.record
        if record.actor_id is None or (record.repeats and record.trace_id is None):  # Such a count names no session.
            return set()
        began = call.started_at.timestamp()
        # A call that was closed after a crash has no duration, and may have been closed days later.
        ended = began if record.duration_ms is None else record.at.timestamp()
        session = self._find_or_start_session(record, began, ended)
        session.began = min(session.began, began)
        session.ended = max(session.ended, ended)
        session.first_place = min(session.first_place, record.place)
        session.last_place = max(session.last_place, record.place)
        session.last = record.seq
        session.calls += not record.repeats
        session.tokens += record.result_tokens
        if session not in self._scopes:
            self._scopes[session] = msgspec.json.decode(session.scopes or "[]", type=set[Scope])
        new_scopes = list_scopes(record) - self._scopes[session]
        self._scopes[session] |= new_scopes
        return new_scopes

    def build_rows(self) -> list[tuple[Any, ...]]:
        """Return the sessions that have changed, as rows of their table."""
        rows = []
        for session, scopes in self._scopes.items():
            session.scopes = msgspec.json.encode(scopes).decode()
            rows.append(tuple(getattr(session, field.name) for field in Session._meta.fields))
        return rows

    def _find_or_start_session(self, record: CallRecord, began: float, ended: float) -> Session:
        key = Session.build_key(record.actor_id, record.token_id, record.session)
        if key not in self._recent:
            stored = Session.objects.filter(key=key).order_by("-id")[:MAX_RECENT_SESSIONS]
            self._recent[key] = sorted(stored, key=_get_first_place)
        recent = self._recent[key]
        # Only the two sessions around the call's place can take it, so the places of two sessions never overlap.
        index = bisect(recent, record.place, key=_get_first_place)
        for session in recent[max(index - 1, 0) : index + 1]:
            gap_seconds = max(began - session.ended, session.began - ended)
            if record.session is not None or gap_seconds <= SESSION_IDLE_SECONDS:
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
