"""Hosts' sessions. The id carries the session, signed for its token, so any process can take it up."""

import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from cachetools import TTLCache
from django.core import signing

from mcpcenter.calls.call import Line
from mcpcenter.gateway.request import Rejection
from mcpcenter.policy.words import Json

LONGEST_LABEL = 60
MOST_REMEMBERED = 100_000


def host_fields(info: Any) -> Json:
    """What a host says of itself, as fields of its events."""
    if not isinstance(info, dict):
        return {}
    return {"host": str(info.get("name"))[:LONGEST_LABEL], "host_version": str(info.get("version"))[:LONGEST_LABEL]}


@dataclass(slots=True)
class Session:
    version: str
    origin: Json
    requests: dict[int | str, Line] = field(default_factory=dict)
    ended: bool = False


class Sessions:
    def __init__(self) -> None:
        self._known: TTLCache[tuple[int, str], Session] = TTLCache(MOST_REMEMBERED, ttl=24 * 3600)

    def open(self, token_id: int, version: str, host_info: Any) -> str:
        origin = host_fields(host_info) | {"session": secrets.token_hex(8)}
        return signing.Signer(salt=f"session of {token_id}").sign_object([version, origin])

    def find(self, token_id: int, session_id: str | None) -> Session:
        if not session_id:
            raise Rejection(400, "The Mcp-Session-Id header is missing. Send initialize first.")
        session = self._known.get((token_id, session_id))
        if session is None:
            with suppress(signing.BadSignature):
                version, origin = signing.Signer(salt=f"session of {token_id}").unsign_object(session_id)
                session = self._known[token_id, session_id] = Session(version, origin)
        if session is None or session.ended:
            raise Rejection(404, "Session not found")
        return session
